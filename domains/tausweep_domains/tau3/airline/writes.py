"""The airline tools that change something. What one changed before failing stays, and is scored."""

from typing import Any

from tausweep import Database, ToolError, tool
from tausweep_domains.common import flights as steps
from tausweep_domains.common.tools import Json
from tausweep_domains.tau1.airline import writes as writes_2024
from tausweep_domains.tau3.airline.reads import get_reservation_details, get_user_details
from tausweep_domains.tau3.airline.records import (
    Certificate,
    FlightInfo,
    Passenger,
    Payment,
    Reservation,
    as_records,
)
from tausweep_domains.tau3.toolkit import no_attribute


@tool(writes=True)
def book_reservation(
    db: Database, user_id: Any, flights: Any, passengers: Any, payment_methods: Any, **details: Any
) -> Json:
    flights = as_records(FlightInfo, flights)
    passengers = as_records(Passenger, passengers)
    payments = as_records(Payment, payment_methods)
    methods = get_user_details(db, user_id)["payment_methods"]
    reservation = _blank_reservation(db, user_id, passengers, payments, details)
    cabin, party = reservation["cabin"], len(passengers)
    segments = [_segment(f, steps.fare(db, f, cabin, passengers)) for f in _usable(flights)]
    total = sum(segment["price"] for segment in segments) * party
    if reservation["insurance"] == "yes":
        total += steps.INSURANCE_FEE * party
    # The fee is worked out from the raw count, not from the one that is stored.
    total += steps.BAG_FEE * details["nonfree_baggages"]
    steps.check_payments(methods, payments, total)

    user = db.users.edit(user_id)
    steps.spend(user["payment_methods"], payments)
    for segment in segments:
        day = db.flights.edit(segment["flight_number"])["dates"][segment["date"]]
        day["available_seats"][cabin] -= party
    reservation["flights"] = segments
    db.reservations[reservation["reservation_id"]] = reservation
    user["reservations"].append(reservation["reservation_id"])
    return reservation


def _blank_reservation(
    db: Database, user_id: str, passengers: Any, payments: Any, details: Json
) -> Json:
    unused = [
        each for each in map(db.disguised, steps.RESERVATION_IDS) if each not in db.reservations
    ]
    if not unused:
        raise ToolError("Too many reservations")
    fixed = {"reservation_id": unused[0], "user_id": user_id, "created_at": steps.NOW}
    lists = {"flights": [], "passengers": passengers, "payment_history": payments}
    return Reservation.checked(details | fixed | lists)


@tool(writes=True)
def cancel_reservation(db: Database, reservation_id: Any) -> Any:
    get_reservation_details(db, reservation_id)
    return writes_2024.cancel_reservation(db, reservation_id)


@tool(writes=True)
def update_reservation_passengers(db: Database, reservation_id: Any, passengers: Any) -> Any:
    passengers = as_records(Passenger, passengers)
    get_reservation_details(db, reservation_id)
    return writes_2024.update_reservation_passengers(db, reservation_id, passengers)


@tool(writes=True)
def update_reservation_baggages(
    db: Database, reservation_id: Any, total_baggages: Any, nonfree_baggages: Any, payment_id: Any
) -> Json:
    reservation = get_reservation_details(db, reservation_id)
    charge = steps.BAG_FEE * max(0, nonfree_baggages - reservation["nonfree_baggages"])
    counts = {"total_baggages": total_baggages, "nonfree_baggages": nonfree_baggages}
    return _update(db, reservation, counts, charge, payment_id)


@tool(writes=True)
def update_reservation_flights(
    db: Database, reservation_id: Any, cabin: Any, flights: Any, payment_id: Any
) -> Json:
    flights = as_records(FlightInfo, flights)
    reservation = get_reservation_details(db, reservation_id)
    passengers = reservation["passengers"]
    segments = [
        _segment(f, steps.kept_fare(reservation, f, cabin) or steps.fare(db, f, cabin, passengers))
        for f in _usable(flights)
    ]
    rise = sum(s["price"] for s in segments) - sum(s["price"] for s in reservation["flights"])
    fields = {"flights": segments, "cabin": cabin}
    return _update(db, reservation, fields, rise * len(passengers), payment_id)


@tool(writes=True)
def send_certificate(db: Database, user_id: Any, amount: Any) -> str:
    held = get_user_details(db, user_id)["payment_methods"]
    unused = [each for each in map(db.disguised, steps.CERTIFICATE_IDS) if each not in held]
    if not unused:
        raise ToolError("Too many certificates")
    certificate = Certificate.checked({"id": unused[0], "amount": amount})
    db.users.edit(user_id)["payment_methods"][unused[0]] = certificate
    return f"Certificate {unused[0]} added to user {user_id} with amount {amount}."


def _usable(flights: Any) -> Any:
    """One item that is no object left them all raw, and the first then fails."""
    if not all(isinstance(flight, dict) for flight in flights):
        raise no_attribute(next(iter(flights)), "flight_number")
    return flights


def _segment(flight: Json, fare: Json) -> Json:
    return {
        "flight_number": flight["flight_number"],
        "origin": fare["origin"],
        "destination": fare["destination"],
        "date": flight["date"],
        "price": fare["price"],
    }


def _update(db: Database, reservation: Json, fields: Json, charge: float, method_id: Any) -> Json:
    steps.charge_for_update(db, reservation["user_id"], method_id, charge)
    # A fractional charge fails here, when a gift card has already paid it.
    paid = [Payment.checked({"payment_id": method_id, "amount": charge})] if charge != 0 else []
    edited: Json = db.reservations.edit(reservation["reservation_id"])
    edited["payment_history"] += paid
    edited.update(fields)
    return edited


TOOLS = (
    book_reservation,
    cancel_reservation,
    send_certificate,
    update_reservation_baggages,
    update_reservation_flights,
    update_reservation_passengers,
)
