"""The records that airline tools build from a model's arguments."""

from typing import Any, Literal

from tausweep_domains.tau3.toolkit import NewRecord


class FlightInfo(NewRecord):
    flight_number: str
    date: str


class Passenger(NewRecord):
    first_name: str
    last_name: str
    dob: str


class Payment(NewRecord):
    payment_id: str
    amount: int


class Certificate(NewRecord):
    source: str = "certificate"
    id: str
    amount: float


class Reservation(NewRecord):
    reservation_id: str
    user_id: str
    origin: str
    destination: str
    flight_type: Literal["round_trip", "one_way"]
    cabin: Literal["business", "economy", "basic_economy"]
    flights: list[Any]
    passengers: list[Passenger]
    payment_history: list[Payment]
    created_at: str
    total_baggages: int
    nonfree_baggages: int
    insurance: Literal["yes", "no"]
    status: str | None = None


def as_records(kind: type[NewRecord], items: Any) -> Any:
    """The items checked, if all are objects. Otherwise the argument stays as it came."""
    if all(isinstance(item, dict) for item in items):
        return [kind.checked(item) for item in items]
    return items
