"""The airline tools that change nothing."""

from typing import Any

from tausweep import Database, tool
from tausweep_domains.common.tools import Json, look_up
from tausweep_domains.tau1.airline.reads import list_all_airports as cities_by_airport
from tausweep_domains.tau1.toolbox import calculate, transfer_to_human_agents


@tool
def get_user_details(db: Database, user_id: Any) -> Json:
    return look_up(db.users, user_id, f"User {user_id} not found")


@tool
def get_reservation_details(db: Database, reservation_id: Any) -> Json:
    return look_up(db.reservations, reservation_id, f"Reservation {reservation_id} not found")


@tool
def get_flight_status(db: Database, flight_number: Any, date: Any) -> Any:
    missing = f"Flight {flight_number} not found"
    dates = look_up(db.flights, flight_number, missing)["dates"]
    return look_up(dates, date, f"{missing} on date {date}")["status"]


@tool
def list_all_airports(db: Database) -> list[Json]:
    return [{"iata": code, "city": city} for code, city in cities_by_airport(db).items()]


@tool
def search_direct_flight(db: Database, origin: Any, destination: Any, date: Any) -> list[Json]:
    return [_listing(f, date) | {"date": None} for f in _open(db, origin, destination, date)]


@tool
def search_onestop_flight(db: Database, origin: Any, destination: Any, date: Any) -> list[Any]:
    pairs = []
    for first in _open(db, origin, None, date):
        lands = first["scheduled_arrival_time_est"]
        next_date = f"2024-05-{int(date[-2:]) + 1}" if "+1" in lands else date
        for second in _open(db, first["destination"], destination, next_date):
            # As published, times compare as text, `+1` included.
            if second["scheduled_departure_time_est"] >= lands:
                pairs.append([_listing(first, date), _listing(second, next_date)])
    return pairs


def _origin(flight: Json) -> Any:
    return flight["origin"]


def _route(flight: Json) -> Any:
    return flight["origin"], flight["destination"]


def _open(db: Database, origin: Any, destination: Any, date: Any) -> list[Json]:
    """The flights that can be booked, in table order. A null airport matches any."""
    table = db.flights
    if isinstance(origin, str) and isinstance(destination, str):
        numbers = table.find(_route, (origin, destination))
    elif isinstance(origin, str):
        numbers = table.find(_origin, origin)
    else:
        numbers = list(table) if origin is None else []
    return [
        flight
        for flight in map(table.__getitem__, numbers)
        if destination in (None, flight["destination"])
        and date in flight["dates"]
        and flight["dates"][date]["status"] == "available"
    ]


def _listing(flight: Json, date: str) -> Json:
    day = flight["dates"][date]
    return {
        "flight_number": flight["flight_number"],
        "origin": flight["origin"],
        "destination": flight["destination"],
        "status": "available",
        "scheduled_departure_time_est": flight["scheduled_departure_time_est"],
        "scheduled_arrival_time_est": flight["scheduled_arrival_time_est"],
        "date": date,
        "available_seats": day["available_seats"],
        "prices": day["prices"],
    }


TOOLS = (
    calculate,
    transfer_to_human_agents,
    get_user_details,
    get_reservation_details,
    get_flight_status,
    list_all_airports,
    search_direct_flight,
    search_onestop_flight,
)
