"""The steps that the airline tools of every edition are made of, in the words of the first."""

from functools import reduce
from operator import add
from typing import Any

from tausweep import Database, Disguise, ToolError
from tausweep_domains.common.tools import Json, look_up, payment_method

NOW = "2024-05-15T15:00:00"
BAG_FEE = 50
INSURANCE_FEE = 30
RESERVATION_IDS = ("HATHAT", "HATHAU", "HATHAV")
CERTIFICATE_IDS = ("certificate_3221322", "certificate_3221323", "certificate_3221324")
DISGUISE = Disguise(
    ids=("users", "reservations", "flights", "payment_methods", "last_four"),
    names=("first_name", "last_name"),
    emails=("email",),
    addresses=("address1", "address2", "zip"),
    hard_coded=(*RESERVATION_IDS, *CERTIFICATE_IDS),
)


def fare(db: Database, segment: Any, cabin: Any, passengers: Any) -> Json:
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


def kept_fare(reservation: Json, segment: Any, cabin: Any) -> Json | None:
    """The current segment that this one repeats, whose fare then stands."""
    segments: list[Json] = reservation["flights"]
    for current in segments:
        if current["flight_number"] == segment["flight_number"] and (
            current["date"] == segment["date"] and cabin == reservation["cabin"]
        ):
            return current
    return None


def check_payments(methods: Json, payments: Any, total: float) -> None:
    for payment in payments:
        method_id, amount = payment["payment_id"], payment["amount"]
        method = look_up(methods, method_id, f"payment method {method_id} not found")
        if method["source"] in ("gift_card", "certificate") and method["amount"] < amount:
            raise ToolError(f"not enough balance in payment method {method_id}")
    # Not `sum`, which corrects for float error from Python 3.12 on.
    paid = reduce(add, (payment["amount"] for payment in payments), 0)
    if paid != total:
        raise ToolError(f"payment amount does not add up, total price is {total}, but paid {paid}")


def spend(methods: Json, payments: Any) -> None:
    """A certificate goes whole, so a second mention of it is a KeyError."""
    for payment in payments:
        method = methods[payment["payment_id"]]
        if method["source"] == "gift_card":
            method["amount"] -= payment["amount"]
        elif method["source"] == "certificate":
            del methods[payment["payment_id"]]


def charge_for_update(db: Database, user_id: str, method_id: Any, charge: float) -> None:
    """Refuse a method that cannot bear the charge, which may be negative, and debit a gift card."""
    method = payment_method(db, user_id, method_id)
    if method["source"] == "certificate":
        raise ToolError("certificate cannot be used to update reservation")
    if method["source"] == "gift_card":
        if method["amount"] < charge:
            raise ToolError("gift card balance is not enough")
        db.users.edit(user_id)["payment_methods"][method_id]["amount"] -= charge
