"""The database, generated from a fixed seed. Every person and hotel in it is made up."""

from datetime import timedelta

from tausweep_domains.hotel.draws import Draws
from tausweep_domains.hotel.stays import (
    DAY,
    OFFSET,
    ROOMS,
    SLEEPS,
    TODAY,
    Record,
    code_of,
    nights,
    priced,
)

Table = dict[str, Record]

_GUESTS = 600
_HOTELS = (
    # id, name, city, a standard room's usual rate, allows pets, building works (days from today)
    ("BOS", "Larkspur Long Wharf", "Boston", 219, False, None),
    ("CHI", "Larkspur Riverside", "Chicago", 189, True, (24, 44)),
    ("DEN", "Larkspur Union Yard", "Denver", 159, True, None),
    ("MIA", "Larkspur Palm Court", "Miami", 229, False, (50, 72)),
    ("NSH", "Larkspur Music Row", "Nashville", 169, True, None),
    ("PDX", "Larkspur Rose Garden", "Portland", 149, True, (8, 26)),
    ("SAN", "Larkspur Harbor View", "San Diego", 209, False, None),
    ("SAV", "Larkspur Oak Square", "Savannah", 139, False, None),
)
_ROOM_PERCENT = {"standard": 100, "deluxe": 128, "family": 155, "suite": 210}
_GIVEN = """Ada Amir Bea Bruno Carmen Chidi Dana Dmitri Elif Emeka Farah Felix Greta Hana Hugo Imani
    Ines Jonas Kavya Kenji Lars Leila Malik Marta Nadia Nico Odile Omar Paloma Quinn Rafael Rosa
    Sana Soren Talia Tomas Uma Viktor Wen Yara"""
_FAMILY = """Abara Alvarez Bauer Bianchi Castillo Chowdhury Dubois Eriksen Farouk Fujita Gallagher
    Haddad Horvat Iyer Jansen Kaplan Kowalski Lindqvist Mbeki Moreau Nakamura Novak Okafor Oliveira
    Petrov Quigley Rahman Rossi Sandoval Tanaka Thorne Ulrich Varga Whitlock Yilmaz Zhou"""
_INCIDENTS = ("no hot water", "broken air conditioning", "noise at night", "room not cleaned")
_EXTRA_CHANCES = {"breakfast": 0.3, "parking": 0.25, "pet": 0.1, "late_checkout": 0.15}


def build_tables() -> dict[str, Table]:
    draws = Draws("hotel data")
    hotels, calendar, guests = _hotels(), _calendar(draws), _guests(draws)
    reservations: Table = {}
    for guest in guests.values():
        for _ in range(draws.between(2, 7)):
            stay = _reservation(draws, guest, hotels[draws.pick(_HOTELS)[0]], calendar)
            reservations.setdefault(stay["reservation_id"], stay)
    # So far the calendar counts spare rooms. With the booked ones added, none is overbooked.
    for stay in reservations.values():
        for day in nights(stay) if stay["status"] != "cancelled" else ():
            calendar[f"{stay['hotel_id']} {day}"]["rooms"][stay["room_type"]] += 1
    return {"hotels": hotels, "calendar": calendar, "guests": guests, "reservations": reservations}


def _hotels() -> Table:
    return {
        key: {
            "hotel_id": key,
            "name": name,
            "city": city,
            "allows_pets": pets,
            "building_works": works and {"first_night": DAY[works[0]], "last_night": DAY[works[1]]},
        }
        for key, name, city, _, pets, works in _HOTELS
    }


def _calendar(draws: Draws) -> Table:
    calendar = {}
    for key, _, _, usual, _, _ in _HOTELS:
        for offset, day in DAY.items():
            weekend = (TODAY.weekday() + offset) % 7 in (4, 5)
            rate = usual + 30 * weekend + draws.between(-12, 24)
            calendar[f"{key} {day}"] = {
                "rates": {room: rate * share // 100 for room, share in _ROOM_PERCENT.items()},
                "rooms": {r: 0 if draws.chance(0.06) else draws.between(1, 6) for r in ROOMS},
            }
    return calendar


def _guests(draws: Draws) -> Table:
    names = draws.shuffled([(a, b) for a in _GIVEN.split() for b in _FAMILY.split()])
    guests = {}
    for given, family in names[:_GUESTS]:
        key = f"{given}_{family}_{draws.between(10, 99)}".lower()
        guests[key] = {
            "guest_id": key,
            "name": f"{given} {family}",
            "email": f"{given}.{family}@example.{draws.pick(('com', 'org', 'net'))}".lower(),
            "phone": phone_number(draws),
            "tier": draws.pick(("basic", "basic", "silver", "gold")),
            "points": draws.between(1_100, 64_000),
            "payment_methods": _payment_methods(draws),
        }
    return guests


def phone_number(draws: Draws) -> str:
    """One of the numbers that North America keeps for fiction."""
    return f"{draws.between(201, 989)}-555-01{draws.between(0, 99):02d}"


def _payment_methods(draws: Draws) -> Table:
    methods: Table = {}
    for brand in draws.shuffled(("Visa", "Mastercard", "Amex"))[: draws.between(1, 2)]:
        digits = str(draws.between(1000, 9999))
        methods[f"{brand.lower()}_{digits}"] = {"type": "card", "brand": brand, "last_four": digits}
    if draws.chance(0.5):
        balance = draws.between(120, 1400)
        methods[f"gift_{draws.between(1000, 9999)}"] = {"type": "gift_card", "balance": balance}
    return methods


def _reservation(draws: Draws, guest: Record, hotel: Record, calendar: Table) -> Record:
    # Many stays are close to today, where the policy's deadlines fall.
    start = draws.between(*draws.pick(((-55, -1), (-3, 9), (10, 90), (10, 90))))
    end, room = start + draws.between(1, 5), draws.pick(ROOMS[:2] + ROOMS)
    saver, recent = draws.chance(0.4), start > 0 and draws.chance(0.12)
    booked = -draws.between(0, 2) if recent else min(start, 0) - draws.between(14, 80)
    barred = {"pet": not hotel["allows_pets"], "late_checkout": guest["tier"] == "basic"}
    status = "completed" if end < 0 else "checked_in" if start <= 0 else "confirmed"
    stay = {
        "reservation_id": code_of(guest["guest_id"], hotel["hotel_id"], DAY[start]),
        "guest_id": guest["guest_id"],
        "hotel_id": hotel["hotel_id"],
        "status": "cancelled" if draws.chance(0.04) else status,
        "check_in": DAY[start],
        "check_out": DAY[end],
        "room_type": room,
        "party_size": draws.between(max(1, SLEEPS[room] - 3), SLEEPS[room]),
        "rate_plan": "saver" if saver and start - booked >= 14 else "flexible",
        "booked_on": (TODAY + timedelta(booked)).isoformat(),
        "booked_through": "travel_agency" if draws.chance(0.08) else "direct",
        "payment_method_id": draws.pick(list(guest["payment_methods"])),
        "extras": [e for e, p in _EXTRA_CHANCES.items() if draws.chance(p) and not barred.get(e)],
    }
    return _with_history(draws, priced(calendar, stay))


def _with_history(draws: Draws, stay: Record) -> Record:
    if stay["status"] == "cancelled":
        stay |= {"cancellation_fee": 0, "refunded": stay["total"]}
    elif stay["status"] == "completed":
        incident = draws.pick(_INCIDENTS) if draws.chance(0.5) else None
        settled = incident and OFFSET[stay["check_out"]] < -3 and draws.chance(0.2)
        stay |= {"incident": incident, "goodwill_points": 500 * len(nights(stay)) if settled else 0}
    return stay
