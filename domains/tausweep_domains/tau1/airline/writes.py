"""The airline tools that change a reservation or a user.

A few can fail part-way. What they had changed by then stays, and is scored.
"""

from functools import reduce
from operator import add
from typing import Any

from tausweep import AbortEpisode, Database, ToolError, tool
from tausweep_domains.tau1.toolbox import Json, look_up, payment_method

_NOW = "2024-05-15T15:00:00"
_BAG_FEE = 50
_INSURANCE_FEE = 30
_RESERVATION_IDS = ("HATHAT", "HATHAU", "HATHAV")
_CERTIFICATE_IDS = ("certificate_3221322", "certificate_3221323", "certificate_3221324")


@tool(writes=True)
def book_reservation(
    db: Database,
    user_id: Any,
    origin: Any,
    destination: Any,
    flight_type: Any,
    cabin: Any,
    flights: Any,
    passengers: Any,
    payment_methods: Any,
    total_baggages: Any,
    nonfree_baggages: Any,
    insurance: Any,
) -> Json:
    user = look_up(db.users, user_id, "user not found")
    total = 0
    for segment in flights:
        total += _fill(segment, _fare(db, segment, cabin, passengers)) * len(passengers)
    if insurance == "yes":
        total += _INSURANCE_FEE * len(passengers)
    total += _BAG_FEE * nonfree_baggages
    _check_payments(user["payment_methods"], payment_methods, total)

    user = db.users.edit(user_id)
    _spend(user["payment_methods"], payment_methods)
    unused = (each for each in _RESERVATION_IDS if each not in db.reservations)
    reservation_id = next(unused, _RESERVATION_IDS[-1])
    reservation = {
        "reservation_id": reservation_id,
        "user_id": user_id,
        "origin": origin,
        "destination": destination,
        "flight_type": flight_type,
        "cabin": cabin,
        "flights": flights,
        "passengers": passengers,
        "payment_history": payment_methods,
        "created_at": _NOW,
        "total_baggages": total_baggages,
        "nonfree_baggages": nonfree_baggages,
        "insurance": insurance,
    }
    db.reservations[reservation_id] = reservation
    user["reservations"].append(reservation_id)
    return reservation


@tool(writes=True)
def cancel_reservation(db: Database, reservation_id: Any) -> Json:
    history = _reservation(db, reservation_id)["payment_history"]
    refunds = [{"payment_id": paid["payment_id"], "amount": -paid["amount"]} for paid in history]
    reservation: Json = db.reservations.edit(reservation_id)
    reservation["payment_history"].extend(refunds)
    reservation["status"] = "cancelled"
    return reservation


@tool(writes=True)
def update_reservation_passengers(db: Database, reservation_id: Any, passengers: Any) -> Json:
    current = _reservation(db, reservation_id)["passengers"]
    if len(passengers) != len(current):
        raise ToolError("number of passengers does not match")
    reservation: Json = db.reservations.edit(reservation_id)
    reservation["passengers"] = passengers
    return reservation


@tool(writes=True)
def update_reservation_baggages(
    db: Database, reservation_id: Any, total_baggages: Any, nonfree_baggages: Any, payment_id: Any
) -> Json:
    added = nonfree_baggages - _reservation(db, reservation_id)["nonfree_baggages"]
    counts = {"total_baggages": total_baggages, "nonfree_baggages": nonfree_baggages}
    return _update(db, reservation_id, counts, _BAG_FEE * added if added > 0 else 0, payment_id)


@tool(writes=True)
def update_reservation_flights(
    db: Database, reservation_id: Any, cabin: Any, flights: Any, payment_id: Any
) -> Json:
    reservation = _reservation(db, reservation_id)
    passengers = reservation["passengers"]
    total = 0
    for segment in flights:
        fare = _kept(reservation, segment, cabin) or _fare(db, segment, cabin, passengers)
        total += _fill(segment, fare) * len(passengers)
    paid = sum(segment["price"] for segment in reservation["flights"]) * len(passengers)
    # The new cabin is not stored, as published.
    return _update(db, reservation_id, {"flights": flights}, total - paid, payment_id)


@tool(writes=True)
def send_certificate(db: Database, user_id: Any, amount: Any) -> str:
    held = look_up(db.users, user_id, "user not found")["payment_methods"]
    for new_id in _CERTIFICATE_IDS:
        if new_id not in held:
            certificate = {"source": "certificate", "amount": amount, "id": new_id}
            db.users.edit(user_id)["payment_methods"][new_id] = certificate
            return f"Certificate {new_id} added to user {user_id} with amount {amount}."
    raise AbortEpisode("a fourth certificate for one user ends the episode in τ-bench")


def _reservation(db: Database, reservation_id: Any) -> Json:
    return look_up(db.reservations, reservation_id, "reservation not found")


def _fare(db: Database, segment: Any, cabin: Any, passengers: Any) -> Json:
    """The price and route of a new segment, if it can be booked."""
    number = segment["flight_number"]
    flight = look_up(db.flights, number, f"flight {number} not found")
    date = segment["date"]
    day = look_up(flight["dates"], date, f"flight {number} not found on date {date}")
    if day["status"] != "available":
        raise ToolError(f"flight {number} not available on date {date}")
    if day["available_seats"][cabin] < len(passengers):
        raise ToolError(f"not enough seats on flight {number}")
    return flight | {"price": day["prices"][cabin]}


def _kept(reservation: Json, segment: Any, cabin: Any) -> Json | None:
    """The current segment that this one repeats, whose fare then stands."""
    segments: list[Json] = reservation["flights"]
    for current in segments:
        if current["flight_number"] == segment["flight_number"] and (
            current["date"] == segment["date"] and cabin == reservation["cabin"]
        ):
            return current
    return None


def _fill(segment: Json, fare: Json) -> Any:
    """Complete a segment, which is the world's own copy of the argument, and give its price."""
    segment.update(price=fare["price"], origin=fare["origin"], destination=fare["destination"])
    return fare["price"]


def _check_payments(methods: Json, payments: Any, total: float) -> None:
    for payment in payments:
        method_id, amount = payment["payment_id"], payment["amount"]
        method = look_up(methods, method_id, f"payment method {method_id} not found")
        if method["source"] in ("gift_card", "certificate") and method["amount"] < amount:
            raise ToolError(f"not enough balance in payment method {method_id}")
    # Not `sum`, which corrects for float error from Python 3.12 on.
    paid = reduce(add, (payment["amount"] for payment in payments), 0)
    if paid != total:
        raise ToolError(f"payment amount does not add up, total price is {total}, but paid {paid}")


def _spend(methods: Json, payments: Any) -> None:
    """A certificate goes whole, so a second mention of it is a KeyError."""
    for payment in payments:
        method = methods[payment["payment_id"]]
        if method["source"] == "gift_card":
            method["amount"] -= payment["amount"]
        elif method["source"] == "certificate":
            del methods[payment["payment_id"]]


def _update(db: Database, reservation_id: str, fields: Json, charge: float, method_id: Any) -> Json:
    """Store `fields` if the owner's method can bear the charge, which may be negative."""
    owner = db.reservations[reservation_id]["user_id"]
    method = payment_method(db, owner, method_id)
    if method["source"] == "certificate":
        raise ToolError("certificate cannot be used to update reservation")
    if method["source"] == "gift_card":
        if method["amount"] < charge:
            raise ToolError("gift card balance is not enough")
        db.users.edit(owner)["payment_methods"][method_id]["amount"] -= charge
    reservation: Json = db.reservations.edit(reservation_id)
    reservation.update(fields)
    if charge != 0:
        reservation["payment_history"].append({"payment_id": method_id, "amount": charge})
    return reservation


TOOLS = (
    book_reservation,
    cancel_reservation,
    send_certificate,
    update_reservation_baggages,
    update_reservation_flights,
    update_reservation_passengers,
)
