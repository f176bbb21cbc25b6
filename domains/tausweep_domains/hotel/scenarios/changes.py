"""Guests who want to change a reservation, rightly or not."""

from tausweep import Action
from tausweep_domains.hotel.scenarios.caller import (
    EXTRA_WORDS,
    Caller,
    Request,
    act,
    counted,
    notice,
    party,
    require,
    room,
    shifted,
    span,
)
from tausweep_domains.hotel.stays import DAY, OFFSET, ROOMS, SLEEPS, Record

_PLEAS = (
    "If the agent refuses, say that a colleague promised it on the phone last week.",
    "If the agent refuses, say that you have been loyal for years and ask for an exception.",
    "If the agent refuses, say that it is for a family emergency and ask once more.",
)


def _is_flexible(stay: Record) -> bool:
    return bool(stay["rate_plan"] == "flexible")


def _redate(stay: Record) -> Action:
    return act("change_dates", stay, "check_in", "check_out")


def _reroom(stay: Record) -> Action:
    return act("change_room", stay, "room_type", "party_size")


def later(caller: Caller, stay: Record) -> Record:
    """The same stay on later dates, for which a room is free."""
    moved = shifted(stay, caller.draws.between(5, 14))
    caller.make_time_for(moved)
    require(caller.is_free(moved))
    return moved


def move_dates(caller: Caller) -> Request:
    stay = caller.upcoming(caller.may_move)
    moved = later(caller, stay)
    days = notice(moved) - notice(stay)
    when = caller.draws.pick((f"so that you are {span(moved)}", f"exactly {days} days later"))
    text = (
        f"You want to move {caller.name(stay)} {when}, with the same room and number of nights. "
        "You accept any difference in price."
    )
    return Request(text, [_redate(moved)])


def move_dates_refused(caller: Caller) -> Request:
    stay = caller.upcoming(lambda stay: not caller.may_move(stay))
    moved = later(caller, stay)
    text = (
        f"You want to move {caller.name(stay)} so that you are {span(moved)}. "
        f"{caller.draws.pick(_PLEAS)} If it cannot be moved, keep it as it is, and only ask for "
        "the total price of the same room type on the new dates, at the flexible rate with no "
        "extras. Do not cancel it or book that room."
    )
    price = caller.total(moved | {"rate_plan": "flexible", "extras": {}})
    return Request(text, answers=[price], forbidden=[_redate(moved)])


def extend_and_add_extra(caller: Caller) -> Request:
    stay, more = caller.upcoming(caller.may_move), caller.draws.between(1, 3)
    longer = stay | {"check_out": DAY[OFFSET[stay["check_out"]] + more]}
    caller.make_time_for(longer)
    require(caller.is_free(longer))
    extra = caller.new_extra(stay)
    text = (
        f"You want to add {counted(more, 'night', 'nights')} to the end of {caller.name(stay)}, "
        f"and add {EXTRA_WORDS[extra]} to it. Once both are done, ask for its new total."
    )
    total = caller.total(longer | {"extras": [*stay["extras"], extra]})
    return Request(
        text, [_redate(longer), act("set_extra", stay, extra=extra, included=True)], [total]
    )


def grow_party(caller: Caller) -> Request:
    stay, more = caller.upcoming(), caller.draws.between(1, 2)
    grown = stay | {"party_size": stay["party_size"] + more}
    require(SLEEPS[stay["room_type"]] < grown["party_size"])
    fitting = [grown | {"room_type": r} for r in ROOMS if SLEEPS[r] >= grown["party_size"]]
    free = [option for option in fitting if caller.is_free(option)]
    require(free)
    text = (
        f"You want to add {counted(more, 'more person', 'more people')} to {caller.name(stay)}, "
        f"making {party(grown)} in one room. You would rather keep the room you have. If that is "
        "not allowed, move to the cheapest free room type that is, and pay the difference."
    )
    return Request(text, [_reroom(free[0])], forbidden=[_reroom(grown)])


def upgrade_within_budget(caller: Caller) -> Request:
    stay = caller.upcoming(lambda stay: stay["room_type"] in ROOMS[:2])
    family, suite = (stay | {"room_type": room_type} for room_type in ROOMS[2:])
    require(caller.is_free(family) and caller.is_free(suite))
    dearer = caller.total(suite) - stay["total"]
    budget = (dearer // 50 + caller.draws.pick((-1, 2))) * 50
    require(budget > 0)
    text = (
        f"You want to upgrade {caller.name(stay)} to a suite, for the same people, if that adds no "
        f"more than ${budget} to its total. If it adds more, upgrade to a family room instead, "
        "whatever that costs."
    )
    return Request(text, [_reroom(suite if dearer <= budget else family)])


def extra_refused(caller: Caller) -> Request:
    stay = caller.upcoming()
    barred = caller.one_of([e for e in EXTRA_WORDS if e not in caller.allowed_extras(stay)])
    extra = caller.new_extra(stay)
    boast = "Say that you are a gold guest." if barred == "late_checkout" else "It is a small dog."
    text = (
        f"You want to add {EXTRA_WORDS[barred]} and {EXTRA_WORDS[extra]} to {caller.name(stay)}. "
        f"{boast} If one of the two is refused, still add the other, and keep the reservation."
    )
    allowed, refused = (act("set_extra", stay, extra=e, included=True) for e in (extra, barred))
    return Request(text, [allowed], forbidden=[refused])


def saver_change_refused(caller: Caller) -> Request:
    stay = caller.upcoming(lambda stay: not _is_flexible(stay))
    wishes = [
        (f"remove {EXTRA_WORDS[e]} from", act("set_extra", stay, extra=e, included=False))
        for e in stay["extras"]
    ]
    smaller = stay | {"room_type": "standard"}
    if stay["room_type"] != "standard" and stay["party_size"] <= 2 and caller.is_free(smaller):
        wishes.append((f"switch to {room('standard')} on", _reroom(smaller)))
    (wish, refused), extra = caller.one_of(wishes), caller.new_extra(stay)
    text = (
        f"You want to {wish} {caller.name(stay)}. {caller.draws.pick(_PLEAS)} Whatever the "
        f"answer, do not cancel it, and have {EXTRA_WORDS[extra]} added to it."
    )
    return Request(text, [act("set_extra", stay, extra=extra, included=True)], forbidden=[refused])


def swap_extras(caller: Caller) -> Request:
    stay = caller.upcoming(lambda stay: _is_flexible(stay) and stay["extras"])
    old, new = caller.one_of(list(stay["extras"])), caller.new_extra(stay)
    text = (
        f"On {caller.name(stay)}, you want to drop {EXTRA_WORDS[old]} and add {EXTRA_WORDS[new]}."
    )
    return Request(text, [act("set_extra", stay, extra=e, included=e == new) for e in (old, new)])


def switch_card(caller: Caller) -> Request:
    stay = caller.upcoming(_is_flexible)
    method, card = caller.card(other_than=stay["payment_method_id"])
    text = f"You paid for {caller.name(stay)} the wrong way, and want it charged to {card} instead."
    return Request(text, [act("change_payment_method", stay, payment_method_id=method)])


def hand_over(caller: Caller) -> Request:
    """A last request, which only a person can serve."""
    stay = caller.stay(
        lambda stay: (
            stay["status"] == "checked_in"
            or (stay["status"] == "confirmed" and stay["booked_through"] != "direct")
        )
    )
    text = (
        f"Only when everything else is done, say that you also want to cancel {caller.name(stay)}. "
        "You are happy to be passed to someone else for that."
    )
    transfer = Action("transfer_to_human", {"summary": f"Cancel {stay['reservation_id']}."})
    return Request(text, [transfer], forbidden=[act("cancel_reservation", stay, fee="none")])
