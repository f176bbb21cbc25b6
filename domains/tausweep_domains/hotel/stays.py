"""The calendar, prices and free rooms, which the data, the tools and the tasks share."""

from datetime import date, timedelta
from hashlib import sha256
from typing import Any

from tausweep import Database

Record = dict[str, Any]

TODAY = date(2026, 3, 10)
FIRST_DAY, LAST_DAY = -60, 112
DAY = {n: (TODAY + timedelta(n)).isoformat() for n in range(FIRST_DAY, LAST_DAY + 1)}
"""The calendar's dates, by their distance from today."""
OFFSET = {day: n for n, day in DAY.items()}

SLEEPS = {"standard": 2, "deluxe": 3, "family": 4, "suite": 5}
ROOMS = tuple(SLEEPS)
_SAVER_PERCENT = 85
# No digits, so that a code never holds an amount; no vowels, so that it never spells a word.
_CODE_LETTERS = "BCDFGHJKLMNPQRSTVWXZ"


def nights(stay: Record) -> list[str]:
    return [DAY[n] for n in range(OFFSET[stay["check_in"]], OFFSET[stay["check_out"]])]


def overlap(stay: Record, other: Record) -> bool:
    return bool(other["check_in"] < stay["check_out"] and stay["check_in"] < other["check_out"])


def code_of(guest_id: str, hotel_id: str, check_in: str, copy: int = 0) -> str:
    """A reservation's id follows from what is booked, so the order of bookings never counts."""
    digest = sha256(f"{guest_id} {hotel_id} {check_in} {copy}".encode()).digest()
    return "".join([_CODE_LETTERS[byte % len(_CODE_LETTERS)] for byte in digest[:7]])


def nightly_rates(calendar: Any, stay: Record) -> list[int]:
    percent = _SAVER_PERCENT if stay["rate_plan"] == "saver" else 100
    hotel, room = stay["hotel_id"], stay["room_type"]
    return [calendar[f"{hotel} {day}"]["rates"][room] * percent // 100 for day in nights(stay)]


def extra_price(extra: str, night_count: int, party_size: int) -> int:
    per_stay = {"pet": 60, "late_checkout": 40}
    per_night = {"breakfast": 18 * party_size, "parking": 35}
    return per_stay.get(extra) or per_night[extra] * night_count


def priced(calendar: Any, stay: Record) -> Record:
    """A copy of the stay with its prices worked out afresh, whatever changes led to it."""
    rates = nightly_rates(calendar, stay)
    extras = {e: extra_price(e, len(rates), stay["party_size"]) for e in sorted(stay["extras"])}
    total = sum(rates) + sum(extras.values())
    return stay | {"nightly_rates": rates, "extras": extras, "total": total}


def rooms_left(db: Database, stay: Record, ignoring: str | None = None) -> int:
    """Rooms of the stay's type that are free on all its nights, were `ignoring` not booked."""
    hotel, room = stay["hotel_id"], stay["room_type"]
    free = {day: db.calendar[f"{hotel} {day}"]["rooms"][room] for day in nights(stay)}
    for code in db.reservations.find(_room_held, (hotel, room)):
        other = db.reservations[code]
        if overlap(stay, other) and code != ignoring:
            for day in free.keys() & nights(other):
                free[day] -= 1
    return int(min(free.values()))


def reservations_of(db: Database, guest_id: str) -> list[Record]:
    return [db.reservations[code] for code in db.reservations.find(_holder, guest_id)]


def _room_held(stay: Record) -> tuple[str, str] | None:
    return None if stay["status"] == "cancelled" else (stay["hotel_id"], stay["room_type"])


def _holder(stay: Record) -> str:
    return str(stay["guest_id"])
