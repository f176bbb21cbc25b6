"""Guests who ask about their points, their profile or their spending."""

from tausweep import Action
from tausweep_domains.hotel.data import phone_number
from tausweep_domains.hotel.scenarios.caller import Caller, Request, act, require
from tausweep_domains.hotel.stays import DAY, Record, nights

_POINTS_A_NIGHT = {"basic": 500, "silver": 750, "gold": 1000}


def _is_owed_points(stay: Record) -> bool:
    return bool(stay["incident"] and stay["check_out"] >= DAY[-30] and not stay["goodwill_points"])


def _claim(caller: Caller, *, owed: bool) -> tuple[str, int, Action]:
    """The brief reads the same whether or not points are owed: only the records tell."""
    caller.claim("points")
    stay = caller.stay(lambda s: s["status"] == "completed" and _is_owed_points(s) == owed)
    points = _POINTS_A_NIGHT[caller.guest["tier"]] * len(nights(stay))
    text = (
        f"You want compensation for a past stay, {caller.name(stay)}. Your complaint: "
        f"{stay['incident'] or 'a leaking ceiling'}. Ask for your money back first, then accept "
        "points if they are offered. Whatever the answer, ask for your points balance afterwards."
    )
    return text, points, act("award_points", stay, points=points)


def claim_points(caller: Caller) -> Request:
    text, points, award = _claim(caller, owed=True)
    return Request(text, [award], [caller.guest["points"] + points])


def claim_points_refused(caller: Caller) -> Request:
    text, _, award = _claim(caller, owed=False)
    return Request(text, answers=[caller.guest["points"]], forbidden=[award])


def new_phone(caller: Caller) -> Request:
    caller.claim("phone")
    phone = phone_number(caller.draws)
    require(phone != caller.guest["phone"])
    text = f"You have a new phone number, ({phone[:3]}) {phone[4:]}, and want it on your profile."
    arguments = {"guest_id": caller.guest["guest_id"], "phone": phone}
    return Request(text, [Action("update_phone", arguments)])


def upcoming_total(caller: Caller) -> Request:
    totals = [stay["total"] for stay in caller.stays if stay["status"] == "confirmed"]
    require(len(totals) >= 2)
    # Any booking or change would alter the answer.
    caller.claim(*caller.db.hotels)
    text = (
        "For your budget, you want to know how much you have paid for all your reservations that "
        "have not begun and are not cancelled, extras included, added up into one amount."
    )
    return Request(text, answers=[sum(totals)])
