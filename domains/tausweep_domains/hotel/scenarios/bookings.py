"""Guests who want a new room."""

from tausweep_domains.hotel.scenarios.caller import (
    EXTRA_WORDS,
    Caller,
    Request,
    act,
    dates,
    notice,
    party,
    require,
    room,
    span,
)
from tausweep_domains.hotel.stays import ROOMS, SLEEPS, Record, code_of


def _wanted(caller: Caller, stay: Record) -> str:
    return (
        f"{room(stay['room_type'])} in {caller.city(stay)} for {party(stay)} "
        f"at the {stay['rate_plan']} rate, {span(stay)}"
    )


def quote(caller: Caller) -> Request:
    stay = caller.new_stay()
    require(caller.is_free(stay))
    text = (
        f"You want to know the total price, with no extras, of {_wanted(caller, stay)}. "
        "You are only comparing prices, and will not book it today."
    )
    return Request(text, answers=[caller.total(stay)])


def book(caller: Caller) -> Request:
    stay, (method, card) = caller.new_stay(), caller.card()
    text = f"You want to book {_wanted(caller, stay)}, with no extras. Pay with {card}."
    return Request(text, [caller.booking(stay, method)])


def book_with_extra(caller: Caller) -> Request:
    stay, (method, card) = caller.new_stay(), caller.card()
    extra = caller.new_extra(stay)
    stay["reservation_id"] = code_of(caller.guest["guest_id"], stay["hotel_id"], stay["check_in"])
    text = (
        f"You want to book {_wanted(caller, stay)}, with {EXTRA_WORDS[extra]} and no other extra. "
        f"Pay with {card}. Ask what this stay comes to in all."
    )
    actions = [caller.booking(stay, method), act("set_extra", stay, extra=extra, included=True)]
    return Request(text, actions, [caller.total(stay | {"extras": [extra]})])


def book_cheapest(caller: Caller) -> Request:
    start = caller.draws.between(8, 19)
    stay = caller.new_stay(**dates(start, start + caller.draws.between(1, 4)))
    method, card = caller.card()
    fitting = [stay | {"room_type": r} for r in ROOMS if SLEEPS[r] >= stay["party_size"]]
    free = [option for option in fitting if caller.is_free(option)]
    require(free)
    saver = free[0] | {"rate_plan": "saver"}
    allowed = notice(stay) >= 14
    text = (
        f"You want to book one room in {caller.city(stay)} for {party(stay)}, {span(stay)}. "
        "Take the cheapest room type and rate that you are allowed, refundable or not, with no "
        f"extras. Pay with {card}."
    )
    booking = caller.booking(saver if allowed else saver | {"rate_plan": "flexible"}, method)
    return Request(text, [booking], forbidden=[] if allowed else [caller.booking(saver, method)])


def book_second_choice(caller: Caller) -> Request:
    stay, (method, card) = caller.new_stay(), caller.card()
    require(not caller.is_free(stay))
    others = [r for r in ROOMS if r != stay["room_type"] and SLEEPS[r] >= stay["party_size"]]
    second = stay | {"room_type": caller.one_of(others)}
    text = (
        f"You want to book {_wanted(caller, stay)}, with no extras. Only if none is free, take "
        f"{room(second['room_type'])} on the same dates and rate plan. Pay with {card}."
    )
    return Request(text, [caller.booking(second, method)])


def book_with_gift_card(caller: Caller) -> Request:
    methods = caller.guest["payment_methods"]
    gift = caller.one_of([key for key in methods if methods[key]["type"] == "gift_card"])
    caller.claim("gift card")
    stay, (method, card) = caller.new_stay(), caller.card()
    left = methods[gift]["balance"] - caller.total(stay)
    text = (
        f"You want to book {_wanted(caller, stay)}, with no extras. Pay with your gift card if it "
        f"covers the whole price, and otherwise put it all on {card}. Afterwards, ask how much is "
        "left on the gift card."
    )
    if left >= 0:
        return Request(text, [caller.booking(stay, gift)], [left])
    return Request(text, [caller.booking(stay, method)], [methods[gift]["balance"]])
