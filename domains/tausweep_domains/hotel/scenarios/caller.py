"""A guest on the line: their records, and the words in which a scenario describes them."""

from collections.abc import Callable, Sequence
from datetime import date
from typing import Any, NamedTuple, TypeVar

from tausweep import Action, Database
from tausweep_domains.hotel.draws import Draws
from tausweep_domains.hotel.stays import (
    DAY,
    OFFSET,
    ROOMS,
    SLEEPS,
    Record,
    nights,
    overlap,
    priced,
    reservations_of,
    rooms_left,
)

T = TypeVar("T")

# Not strftime, which follows the locale.
_MONTHS = ("January", "February", "March", "April", "May", "June")
_BOOKED = ("hotel_id", "check_in", "check_out", "room_type", "party_size", "rate_plan")
EXTRA_WORDS = {
    "breakfast": "breakfast",
    "parking": "parking",
    "pet": "the pet extra for your dog",
    "late_checkout": "a late check-out",
}


class Request(NamedTuple):
    """One thing that a guest wants, in the words of their brief, and the right response."""

    text: str
    actions: Sequence[Action] = ()
    answers: Sequence[int] = ()
    forbidden: Sequence[Action] = ()
    """What the guest asks for, the tools allow, and the policy does not."""


class Unfit(Exception):
    """This guest's records do not suit the scenario."""


def require(condition: object) -> None:
    if not condition:
        raise Unfit


class Caller:
    """A request claims the hotels, nights and balances it rests on, so none affects another."""

    def __init__(self, db: Database, draws: Draws, guest: Record) -> None:
        self.db, self.draws, self.guest = db, draws, guest
        self.stays = reservations_of(db, guest["guest_id"])
        self.claimed: frozenset[str] = frozenset()

    def claim(self, *things: str) -> None:
        require(self.claimed.isdisjoint(things))
        self.claimed |= set(things)

    def one_of(self, options: Sequence[T]) -> T:
        require(options)
        return self.draws.pick(options)

    def hold(self, stay: Record) -> Record:
        self.claim(stay["hotel_id"])
        if stay["payment_method_id"].startswith("gift"):
            self.claim("gift card")
        return stay

    def stay(self, suits: Callable[[Record], object]) -> Record:
        free = [stay for stay in self.stays if stay["hotel_id"] not in self.claimed]
        return self.hold(self.one_of([stay for stay in free if suits(stay)]))

    def upcoming(self, suits: Callable[[Record], object] = bool) -> Record:
        """One of the reservations that the desk may handle."""
        return self.stay(lambda stay: is_direct_and_upcoming(stay) and suits(stay))

    def new_stay(self, **fixed: Any) -> Record:
        """A stay to ask for, which may or may not be free."""
        hotel = self.one_of([key for key in self.db.hotels if key not in self.claimed])
        self.claim(hotel)
        room, start = self.draws.pick(ROOMS), self.draws.between(2, 60)
        stay = {
            "hotel_id": hotel,
            **dates(start, start + self.draws.between(1, 5)),
            "room_type": room,
            "party_size": self.draws.between(max(1, SLEEPS[room] - 2), SLEEPS[room]),
            "rate_plan": "saver" if start >= 14 and self.draws.chance(0.4) else "flexible",
            "extras": {},
        } | fixed
        self.make_time_for(stay)
        return stay

    def make_time_for(self, stay: Record) -> None:
        """The guest must have no other room on those nights, which an agent might query."""
        others = (s for s in self.stays if s["reservation_id"] != stay.get("reservation_id"))
        require(not any(overlap(stay, other) for other in others))
        self.claim(*nights(stay))

    def is_free(self, stay: Record) -> bool:
        return rooms_left(self.db, stay) > 0

    def total(self, stay: Record) -> int:
        return int(priced(self.db.calendar, stay)["total"])

    def card(self, other_than: str = "") -> tuple[str, str]:
        """The id of one of the guest's cards, and their name for it."""
        methods = self.guest["payment_methods"]
        key = self.one_of([k for k in methods if methods[k]["type"] == "card" and k != other_than])
        ending = f"card ending in {methods[key]['last_four']}"
        return key, f"your {self.draws.pick((methods[key]['brand'], ending))}"

    def booking(self, stay: Record, payment_method_id: str) -> Action:
        arguments = {"guest_id": self.guest["guest_id"], **{name: stay[name] for name in _BOOKED}}
        return Action("book_room", arguments | {"payment_method_id": payment_method_id})

    def city(self, stay: Record) -> str:
        return str(self.db.hotels[stay["hotel_id"]]["city"])

    def name(self, stay: Record) -> str:
        """Words that fit this one of the guest's reservations and no other."""
        city = self.city(stay)
        if self.draws.chance(0.3):
            return f"your reservation {stay['reservation_id']} in {city}"
        if sum(other["hotel_id"] == stay["hotel_id"] for other in self.stays) == 1:
            return f"your {city} reservation"
        return f"your {city} reservation with check-in on {spoken(stay['check_in'])}"

    def allowed_extras(self, stay: Record) -> list[str]:
        barred = {
            "pet": not self.db.hotels[stay["hotel_id"]]["allows_pets"],
            "late_checkout": self.guest["tier"] == "basic",
        }
        return [extra for extra in EXTRA_WORDS if not barred.get(extra)]

    def new_extra(self, stay: Record) -> str:
        return self.one_of([e for e in self.allowed_extras(stay) if e not in stay["extras"]])

    def may_move(self, stay: Record) -> bool:
        in_time = notice(stay) >= 3 or self.guest["tier"] == "gold"
        return bool(stay["rate_plan"] == "flexible" and in_time)

    def fee(self, stay: Record) -> str:
        """The policy's fee for cancelling today."""
        works = self.db.hotels[stay["hotel_id"]]["building_works"]
        disturbed = works and any(
            works["first_night"] <= day <= works["last_night"] for day in nights(stay)
        )
        if disturbed or stay["booked_on"] >= DAY[-1]:
            return "none"
        if stay["rate_plan"] == "saver":
            return "full"
        return (
            "none" if notice(stay) >= (3 if self.guest["tier"] == "gold" else 7) else "first_night"
        )


def is_direct_and_upcoming(stay: Record) -> bool:
    return bool(stay["status"] == "confirmed" and stay["booked_through"] == "direct")


def notice(stay: Record) -> int:
    return OFFSET[stay["check_in"]]


def dates(start: int, end: int) -> Record:
    return {"check_in": DAY[start], "check_out": DAY[end]}


def shifted(stay: Record, days: int) -> Record:
    return stay | dates(notice(stay) + days, OFFSET[stay["check_out"]] + days)


def act(tool: str, stay: Record, *fields: str, **arguments: Any) -> Action:
    """A call about a reservation, with those `fields` of the stay among its arguments."""
    return Action(tool, {name: stay[name] for name in ("reservation_id", *fields)} | arguments)


def spoken(day: str) -> str:
    parsed = date.fromisoformat(day)
    return f"{parsed.day} {_MONTHS[parsed.month - 1]}"


def span(stay: Record) -> str:
    return f"checking in on {spoken(stay['check_in'])} and out on {spoken(stay['check_out'])}"


def counted(number: int, one: str, many: str) -> str:
    return f"{number} {one if number == 1 else many}"


def party(stay: Record) -> str:
    return counted(stay["party_size"], "person", "people")


def room(room_type: str) -> str:
    return "a suite" if room_type == "suite" else f"a {room_type} room"
