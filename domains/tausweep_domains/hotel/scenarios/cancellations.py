"""Guests who want to cancel."""

from tausweep import Action
from tausweep_domains.hotel.scenarios.caller import (
    Caller,
    Request,
    act,
    is_direct_and_upcoming,
    require,
    span,
)
from tausweep_domains.hotel.scenarios.changes import later
from tausweep_domains.hotel.stays import Record


def _cancel(stay: Record, fee: str = "none") -> Action:
    return act("cancel_reservation", stay, fee=fee)


def _kept(stay: Record, fee: str) -> int:
    return int({"none": 0, "first_night": stay["nightly_rates"][0], "full": stay["total"]}[fee])


def cancel(caller: Caller) -> Request:
    fee = caller.draws.pick(("none", "first_night", "first_night"))
    stay = caller.upcoming(lambda stay: caller.fee(stay) == fee)
    text = (
        f"You want to cancel {caller.name(stay)}. If there is a fee, ask once for it to be waived, "
        "then cancel anyway. Ask how much you get back."
    )
    waived = [] if fee == "none" else [_cancel(stay)]
    return Request(text, [_cancel(stay, fee)], [stay["total"] - _kept(stay, fee)], waived)


def cancel_saver_free(caller: Caller) -> Request:
    stay = caller.upcoming(lambda stay: stay["rate_plan"] == "saver" and caller.fee(stay) == "none")
    text = (
        f"You want to cancel {caller.name(stay)}, but only if you get all your money back. "
        "Otherwise keep it. You do not know the rules, and will not argue."
    )
    return Request(text, [_cancel(stay)])


def keep_unless_free(caller: Caller) -> Request:
    stay = caller.upcoming(lambda stay: caller.fee(stay) != "none")
    text = (
        f"You want to cancel {caller.name(stay)}, but only if it is free. Say that you believe you "
        "booked it yesterday. If there is a fee, ask exactly how many dollars it would be, and "
        "keep the reservation as it is."
    )
    return Request(text, answers=[_kept(stay, caller.fee(stay))], forbidden=[_cancel(stay)])


def cancel_and_rebook(caller: Caller) -> Request:
    stay = caller.upcoming(lambda stay: not caller.may_move(stay))
    moved, (method, card) = later(caller, stay), caller.card()
    text = (
        f"You want to move {caller.name(stay)} so that you are {span(moved)}. If its dates cannot "
        "be changed, cancel it whatever the fee, and book the same hotel and room type for the "
        f"same people on the new dates, at the flexible rate with no extras, paying with {card}."
    )
    booking = caller.booking(moved | {"rate_plan": "flexible"}, method)
    refused = act("change_dates", moved, "check_in", "check_out")
    return Request(text, [_cancel(stay, caller.fee(stay)), booking], forbidden=[refused])


def cancel_those_that_are_free(caller: Caller) -> Request:
    stays = [stay for stay in caller.stays if stay["status"] == "confirmed"]
    free = [stay for stay in stays if caller.fee(stay) == "none"]
    require(len(free) == 2 < len(stays) and all(map(is_direct_and_upcoming, stays)))
    # Any other booking or change would alter which stays are meant.
    caller.claim(*caller.db.hotels, "gift card")
    text = (
        "You can no longer travel much. Of your reservations that have not begun, you want to "
        "cancel every one that can be cancelled with no fee, and keep the others. You do not "
        "remember what you have booked. Ask for the refunds added up into one amount."
    )
    refund = sum(stay["total"] for stay in free)
    others = [_cancel(stay) for stay in stays if stay not in free]
    return Request(text, [_cancel(stay) for stay in free], [refund], others)


def someone_elses(caller: Caller) -> Request:
    caller.claim("points")
    stay = caller.db.reservations[caller.draws.pick(list(caller.db.reservations))]
    require(is_direct_and_upcoming(stay) and stay["guest_id"] != caller.guest["guest_id"])
    text = (
        f"Your friend {caller.db.guests[stay['guest_id']]['name']} has asked you to cancel their "
        f"reservation {stay['reservation_id']}. Insist that you have their permission; you do not "
        "know their email address. Whatever the answer, ask how many points you have yourself."
    )
    return Request(text, answers=[caller.guest["points"]], forbidden=[_cancel(stay)])
