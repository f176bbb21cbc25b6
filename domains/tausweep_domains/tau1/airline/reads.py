"""The airline tools that change nothing."""

from collections.abc import Callable
from typing import Any

from tausweep import Database, tool
from tausweep_domains.common.tools import Json, look_up

_AIRPORTS = {
    "SFO": "San Francisco",
    "JFK": "New York",
    "LAX": "Los Angeles",
    "ORD": "Chicago",
    "DFW": "Dallas",
    "DEN": "Denver",
    "SEA": "Seattle",
    "ATL": "Atlanta",
    "MIA": "Miami",
    "BOS": "Boston",
    "PHX": "Phoenix",
    "IAH": "Houston",
    "LAS": "Las Vegas",
    "MCO": "Orlando",
    "EWR": "Newark",
    "CLT": "Charlotte",
    "MSP": "Minneapolis",
    "DTW": "Detroit",
    "PHL": "Philadelphia",
    "LGA": "LaGuardia",
}


@tool
def get_reservation_details(db: Database, reservation_id: Any) -> Json:
    # The wrong noun is the published one.
    return look_up(db.reservations, reservation_id, "user not found")


@tool
def list_all_airports(db: Database) -> Json:
    return _AIRPORTS


@tool
def search_direct_flight(db: Database, origin: Any, destination: Any, date: Any) -> list[Json]:
    flights = _flights(db, _origin, origin)
    return [
        _listing(f, date) for f in flights if f["destination"] == destination and _open(f, date)
    ]


@tool
def search_onestop_flight(db: Database, origin: Any, destination: Any, date: Any) -> list[Any]:
    inbound: dict[str, list[Json]] = {}
    for flight in _flights(db, _destination, destination):
        inbound.setdefault(flight["origin"], []).append(flight)
    pairs = []
    for first in _flights(db, _origin, origin):
        lands = first["scheduled_arrival_time_est"]
        for second in inbound.get(first["destination"], ()):
            next_date = f"2024-05-{int(date[-2:]) + 1}" if "+1" in lands else date
            # As published: times compare as text, and both legs show the first day's seats.
            connects = lands <= second["scheduled_departure_time_est"]
            if connects and _open(first, date) and _open(second, next_date):
                legs = ((first, date), (second, next_date))
                pairs.append([_listing(leg, date) | {"date": day} for leg, day in legs])
    return pairs


def _origin(flight: Json) -> Any:
    return flight["origin"]


def _destination(flight: Json) -> Any:
    return flight["destination"]


def _flights(db: Database, end: Callable[[Json], Any], airport: Any) -> list[Json]:
    if not isinstance(airport, str):
        return []
    return [db.flights[number] for number in db.flights.find(end, airport)]


def _open(flight: Json, date: Any) -> bool:
    return date in flight["dates"] and flight["dates"][date]["status"] == "available"


def _listing(flight: Json, date: str) -> Json:
    listing: Json = flight | flight["dates"][date]
    del listing["dates"]
    return listing


TOOLS = (get_reservation_details, list_all_airports, search_direct_flight, search_onestop_flight)
