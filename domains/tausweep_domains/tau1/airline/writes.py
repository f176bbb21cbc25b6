"""The airline tools that change a reservation or a user.

A few can fail part-way. What they had changed by then stays, and is scored.
"""

from typing import Any

from tausweep import AbortEpisode, Database, ToolError, tool
from tausweep_domains.common import flights as steps
from tausweep_domains.common.tools import Json, look_up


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
        total += _fill(segment, steps.fare(db, segment, cabin, passengers)) * len(passengers)
    if insurance == "yes":
        total += steps.INSURANCE_FEE * len(passengers)
    total += steps.BAG_FEE * nonfree_baggages
    steps.check_payments(user["payment_methods"], payment_methods, total)

    user = db.users.edit(user_id)
    steps.spend(user["payment_methods"], payment_methods)
    ids = [*map(db.disguised, steps.RESERVATION_IDS)]
    reservation_id = next((each for each in ids if each not in db.reservations), ids[-1])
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
        "created_at": steps.NOW,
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
    charge = steps.BAG_FEE * added if added > 0 else 0
    return _update(db, reservation_id, counts, charge, payment_id)


@tool(writes=True)
def update_reservation_flights(
    db: Database, reservation_id: Any, cabin: Any, flights: Any, payment_id: Any
) -> Json:
    reservation = _reservation(db, reservation_id)
    passengers = reservation["passengers"]
    total = 0
    for segment in flights:
        kept = steps.kept_fare(reservation, segment, cabin)
        fare = kept or steps.fare(db, segment, cabin, passengers)
        total += _fill(segment, fare) * len(passengers)
    paid = sum(segment["price"] for segment in reservation["flights"]) * len(passengers)
    # The new cabin is not stored, as published.
    return _update(db, reservation_id, {"flights": flights}, total - paid, payment_id)


@tool(writes=True)
def send_certificate(db: Database, user_id: Any, amount: Any) -> str:
    held = look_up(db.users, user_id, "user not found")["payment_methods"]
    for new_id in map(db.disguised, steps.CERTIFICATE_IDS):
        if new_id not in held:
            certificate = {"source": "certificate", "amount": amount, "id": new_id}
            db.users.edit(user_id)["payment_methods"][new_id] = certificate
            return f"Certificate {new_id} added to user {user_id} with amount {amount}."
    raise AbortEpisode("a fourth certificate for one user ends the episode in τ-bench")


def _reservation(db: Database, reservation_id: Any) -> Json:
    return look_up(db.reservations, reservation_id, "reservation not found")


def _fill(segment: Json, fare: Json) -> Any:
    """Complete a segment, which is the world's own copy of the argument, and give its price."""
    segment.update(price=fare["price"], origin=fare["origin"], destination=fare["destination"])
    return fare["price"]


def _update(db: Database, reservation_id: str, fields: Json, charge: float, method_id: Any) -> Json:
    """Store `fields` if the owner's method can bear the charge, which may be negative."""
    owner = db.reservations[reservation_id]["user_id"]
    steps.charge_for_update(db, owner, method_id, charge)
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
