"""The desk's tools. They keep the records consistent, and leave the policy to the agent.

Each stores its arguments in one spelling and prices a stay afresh, so that a right outcome is one
state, however it was reached.
"""

import re
from datetime import date
from itertools import count
from typing import Annotated, Literal

from tausweep import Database, ToolError, tool
from tausweep_domains.hotel.stays import (
    DAY,
    LAST_DAY,
    SLEEPS,
    Record,
    code_of,
    nightly_rates,
    priced,
    reservations_of,
    rooms_left,
)

GuestId = Annotated[str, "The guest's id, as find_guest gives it."]
HotelId = Annotated[str, "The hotel's id, as list_hotels gives it."]
ReservationId = Annotated[str, "The reservation's seven-letter id."]
PaymentId = Annotated[str, "The id of a payment method on the guest's profile."]
CheckIn = Annotated[date, "The day of arrival, as YYYY-MM-DD."]
CheckOut = Annotated[date, "The day of departure, as YYYY-MM-DD."]
RoomType = Literal["standard", "deluxe", "family", "suite"]
PartySize = Annotated[int, "How many people will stay in the room."]

_SUMMARY = ("reservation_id", "hotel_id", "check_in", "check_out", "status")
_LARGEST_PARTY = 12
_LARGEST_AWARD = 100_000


@tool
def find_guest(db: Database, email: Annotated[str, "The address on the guest's profile."]) -> str:
    """Find a guest's id from their email address."""
    found = db.guests.find(_email, email.strip().lower())
    if not found:
        raise ToolError("no guest has that email address")
    return found[0]


@tool
def get_guest(db: Database, guest_id: GuestId) -> Record:
    """Get a guest's profile, with their tier, points, payment methods and reservations."""
    guest = _guest(db, guest_id)
    stays = reservations_of(db, guest["guest_id"])
    return guest | {"reservations": [{name: stay[name] for name in _SUMMARY} for stay in stays]}


@tool
def get_reservation(db: Database, reservation_id: ReservationId) -> Record:
    """Get all the details of a reservation. Its total is what was paid, extras included."""
    return _record(db, "reservations", reservation_id.strip().upper())


@tool
def list_hotels(db: Database) -> list[Record]:
    """List every hotel, with its city, whether it allows pets, and any building works."""
    return list(db.hotels.values())


@tool
def search_rooms(
    db: Database, hotel_id: HotelId, check_in: CheckIn, check_out: CheckOut
) -> list[Record]:
    """For each room type, get how many are free for a stay, and its price on each rate plan."""
    wanted = {"hotel_id": _hotel_id(db, hotel_id), **_dates(check_in, check_out)}
    offers = []
    for room, sleeps in SLEEPS.items():
        stay = wanted | {"room_type": room}
        offer: Record = {"room_type": room, "sleeps": sleeps, "rooms_left": rooms_left(db, stay)}
        for plan in ("flexible", "saver"):
            rates = nightly_rates(db.calendar, stay | {"rate_plan": plan})
            offer[plan] = {"nightly_rates": rates, "total": sum(rates)}
        offers.append(offer)
    return offers


@tool(writes=True)
def book_room(
    db: Database,
    guest_id: GuestId,
    hotel_id: HotelId,
    check_in: CheckIn,
    check_out: CheckOut,
    room_type: RoomType,
    party_size: PartySize,
    rate_plan: Literal["flexible", "saver"],
    payment_method_id: PaymentId,
) -> Record:
    """Book one room, with no extras, and charge its total."""
    guest_id, hotel_id = _guest(db, guest_id)["guest_id"], _hotel_id(db, hotel_id)
    codes = (code_of(guest_id, hotel_id, check_in.isoformat(), copy) for copy in count())
    stay = {
        "reservation_id": next(code for code in codes if code not in db.reservations),
        "guest_id": guest_id,
        "hotel_id": hotel_id,
        "status": "confirmed",
        **_dates(check_in, check_out),
        "room_type": room_type,
        "party_size": party_size,
        "rate_plan": rate_plan,
        "booked_on": DAY[0],
        "booked_through": "direct",
        "payment_method_id": payment_method_id.strip().lower(),
        "extras": {},
    }
    return _save(db, stay, paid=0)


@tool(writes=True)
def change_dates(
    db: Database, reservation_id: ReservationId, check_in: CheckIn, check_out: CheckOut
) -> Record:
    """Give a reservation new dates, and charge or refund the difference."""
    stay = _open(db, reservation_id)
    return _save(db, stay | _dates(check_in, check_out), paid=stay["total"])


@tool(writes=True)
def change_room(
    db: Database, reservation_id: ReservationId, room_type: RoomType, party_size: PartySize
) -> Record:
    """Set a reservation's room type and party size, and charge or refund the difference."""
    stay = _open(db, reservation_id)
    return _save(db, stay | {"room_type": room_type, "party_size": party_size}, paid=stay["total"])


@tool(writes=True)
def set_extra(
    db: Database,
    reservation_id: ReservationId,
    extra: Literal["breakfast", "parking", "pet", "late_checkout"],
    included: Annotated[bool, "True to add the extra, false to remove it."],
) -> Record:
    """Add an extra for the whole stay or remove it, and charge or refund its price."""
    stay = _open(db, reservation_id)
    if (extra in stay["extras"]) == included:
        raise ToolError(f"{extra} is {'already' if included else 'not'} on this reservation")
    return _save(db, stay | {"extras": set(stay["extras"]) ^ {extra}}, paid=stay["total"])


@tool(writes=True)
def change_payment_method(
    db: Database, reservation_id: ReservationId, payment_method_id: PaymentId
) -> Record:
    """Charge a reservation's total to another payment method, and refund the old one."""
    stay = _open(db, reservation_id)
    moved = stay | {"payment_method_id": payment_method_id.strip().lower()}
    if moved == stay:
        raise ToolError("the reservation is already paid with that method")
    _charge(db, moved, stay["total"])
    _charge(db, stay, -stay["total"])
    db.reservations[stay["reservation_id"]] = moved
    return moved


@tool(writes=True)
def cancel_reservation(
    db: Database,
    reservation_id: ReservationId,
    fee: Annotated[Literal["none", "first_night", "full"], "What the hotel keeps."],
) -> Record:
    """Cancel a reservation for good, and refund its total less the fee."""
    stay = _open(db, reservation_id)
    kept = {"none": 0, "first_night": stay["nightly_rates"][0], "full": stay["total"]}[fee]
    ended = {"status": "cancelled", "cancellation_fee": kept, "refunded": stay["total"] - kept}
    _charge(db, stay, -ended["refunded"])
    db.reservations[stay["reservation_id"]] = stay | ended
    return stay | ended


@tool(writes=True)
def award_points(
    db: Database,
    reservation_id: ReservationId,
    points: Annotated[int, "The whole award, for all nights together."],
) -> Record:
    """Give goodwill points for a stay to the guest who holds the reservation."""
    code = get_reservation(db, reservation_id)["reservation_id"]
    if not 0 < points <= _LARGEST_AWARD:
        raise ToolError(f"an award must be from 1 to {_LARGEST_AWARD} points")
    stay = db.reservations.edit(code)
    stay["goodwill_points"] = stay.get("goodwill_points", 0) + points
    guest = db.guests.edit(stay["guest_id"])
    guest["points"] += points
    return {"awarded": points, "balance": guest["points"]}


@tool(writes=True)
def update_phone(
    db: Database, guest_id: GuestId, phone: Annotated[str, "Ten digits, area code first."]
) -> Record:
    """Change the phone number on a guest's profile."""
    key = _guest(db, guest_id)["guest_id"]
    digits = re.sub("[^0-9]", "", phone).removeprefix("1")
    if len(digits) != 10:
        raise ToolError("a phone number has ten digits")
    db.guests.edit(key)["phone"] = number = f"{digits[:3]}-{digits[3:6]}-{digits[6:]}"
    return {"guest_id": key, "phone": number}


@tool(ends=True)
def transfer_to_human(
    db: Database, summary: Annotated[str, "What the guest needs, for the colleague."]
) -> str:
    """Hand the guest over to a colleague. This ends the conversation."""
    return "The guest has been transferred."


TOOLS = (
    find_guest,
    get_guest,
    get_reservation,
    list_hotels,
    search_rooms,
    book_room,
    change_dates,
    change_room,
    set_extra,
    change_payment_method,
    cancel_reservation,
    award_points,
    update_phone,
    transfer_to_human,
)


def _email(guest: Record) -> str:
    return str(guest["email"])


def _record(db: Database, table: str, key: str) -> Record:
    if key not in db[table]:
        raise ToolError(f"there is no {table.removesuffix('s')} {key}")
    record: Record = db[table][key]
    return record


def _guest(db: Database, guest_id: str) -> Record:
    return _record(db, "guests", guest_id.strip().lower())


def _hotel_id(db: Database, hotel_id: str) -> str:
    return str(_record(db, "hotels", hotel_id.strip().upper())["hotel_id"])


def _open(db: Database, reservation_id: str) -> Record:
    stay: Record = get_reservation(db, reservation_id)
    if stay["status"] in ("cancelled", "completed"):
        raise ToolError(f"reservation {stay['reservation_id']} is {stay['status']}")
    return stay


def _dates(check_in: date, check_out: date) -> Record:
    first, last = check_in.isoformat(), check_out.isoformat()
    if first >= last:
        raise ToolError("check-out must be after check-in")
    if first < DAY[0] or last > DAY[LAST_DAY]:
        raise ToolError(f"rooms are on sale from {DAY[0]} to {DAY[LAST_DAY]}")
    return {"check_in": first, "check_out": last}


def _save(db: Database, stay: Record, *, paid: int) -> Record:
    """Price a new or changed stay, settle the difference and store it, or change nothing."""
    if not 1 <= stay["party_size"] <= _LARGEST_PARTY:
        raise ToolError(f"a party is from 1 to {_LARGEST_PARTY} people")
    if rooms_left(db, stay, ignoring=stay["reservation_id"]) < 1:
        raise ToolError(f"no {stay['room_type']} room is free on all of those nights")
    stay = priced(db.calendar, stay)
    due = stay["total"] - paid
    _charge(db, stay, due)
    db.reservations[stay["reservation_id"]] = stay
    return stay | {"charged_now" if due >= 0 else "refunded_now": abs(due)}


def _charge(db: Database, stay: Record, amount: int) -> None:
    """A negative amount is a refund. Only a gift card keeps a balance."""
    guest_id, method_id = stay["guest_id"], stay["payment_method_id"]
    method = db.guests[guest_id]["payment_methods"].get(method_id)
    if method is None:
        raise ToolError(f"the guest has no payment method {method_id}")
    if method["type"] == "gift_card":
        if amount > method["balance"]:
            raise ToolError(f"the gift card holds ${method['balance']}, and ${amount} is due")
        db.guests.edit(guest_id)["payment_methods"][method_id]["balance"] -= amount
