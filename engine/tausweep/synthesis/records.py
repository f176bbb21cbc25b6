"""One customer's records, found by following the keys that a database's records mention."""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping
from random import Random
from typing import Any

from tausweep.messages import Json
from tausweep.world.database import Base, to_json

MOST_CHARACTERS = 16_000
_SMALL_TABLE, _ALL_SMALL_TABLES = 1500, 4000
_MOST_IN_A_SMALL_TABLE = 50
_SHORTEST_DISTINCT_NUMBER = 6
_PEOPLE = re.compile("customer|user|guest|member|client|patient|passenger|people|person", re.I)
_CONTACT = re.compile("mail|phone", re.I)

Place = tuple[str, str]
"""A table and a key."""


class Records:
    def __init__(self, base: Base) -> None:
        self._tables = {name: table.records for name, table in base.tables.items() if table.records}
        self._mentions: dict[Place, list[Place]] = {}
        self._mentioned_by: dict[Place, list[Place]] = defaultdict(list)
        for name, records in self._tables.items():
            for key, record in records.items():
                named = (place for pair in _values(record, "") for place in self._places(*pair))
                others = [place for place in dict.fromkeys(named) if place != (name, key)]
                self._mentions[name, key] = others
                for place in others:
                    self._mentioned_by[place].append((name, key))
        self._people = max(self._tables, key=self._likeness_to_people, default="")
        self._customers = [(self._people, key) for key in self._tables.get(self._people, ())]
        self._shared = self._small_tables()

    def sample(self, random: Random, writes: int) -> Json:
        """Return `{table: {key: record}}`. More writes get a customer with more records."""
        found = {name: dict(self._tables[name]) for name in self._shared}
        if not self._customers:
            return found
        candidates = random.choices(self._customers, k=1 + writes)
        customer = max(candidates, key=lambda place: len(self._neighbours(place)))
        own = self._neighbours(customer)
        random.shuffle(own)
        further = (place for each in own for place in self._mentions[each])
        room = MOST_CHARACTERS
        for table, key in dict.fromkeys([customer, *own, *further]):
            record = self._tables[table][key]
            if table not in self._shared and (size := len(to_json(record))) <= room:
                found.setdefault(table, {})[key] = record
                room -= size
        return found

    def _neighbours(self, place: Place) -> list[Place]:
        return list(dict.fromkeys([*self._mentions[place], *self._mentioned_by.get(place, ())]))

    def _places(self, field: str, value: str) -> Iterator[Place]:
        """A short number is a key only where its field is named after the table."""
        vague = value.isdigit() and len(value) < _SHORTEST_DISTINCT_NUMBER
        stem = re.sub(r"y?[ _-]?(id|number|no)s?$", "", field.lower())
        for name, records in self._tables.items():
            if value in records and (not vague or (stem and name.lower().startswith(stem))):
                yield name, value

    def _likeness_to_people(self, name: str) -> tuple[bool, bool, int]:
        records = self._tables[name]
        fields = (field for field, _ in _values(next(iter(records.values())), ""))
        mentioned = sum((name, key) in self._mentioned_by for key in records)
        return bool(_PEOPLE.search(name)), any(map(_CONTACT.search, fields)), mentioned

    def _small_tables(self) -> list[str]:
        """A price list or a phone's settings may bear on any task, so it is shown whole."""
        small, room = [], _ALL_SMALL_TABLES
        for name, records in self._tables.items():
            if name == self._people or len(records) > _MOST_IN_A_SMALL_TABLE:
                continue
            places = ((name, key) for key in records)
            owned = any(t == self._people for each in places for t, _ in self._neighbours(each))
            if not owned and (size := len(to_json(dict(records)))) <= min(room, _SMALL_TABLE):
                small.append(name)
                room -= size
        return small


def _values(value: Any, field: str) -> Iterator[tuple[str, str]]:
    """Yield each text or whole number in a record, with the name of its field."""
    if isinstance(value, str) or type(value) is int:
        yield field, str(value)
    elif isinstance(value, list | tuple):
        for item in value:
            yield from _values(item, field)
    elif isinstance(value, Mapping):
        for name, item in value.items():
            yield from _values(item, str(name))
    elif hasattr(value, "__dict__") and not isinstance(value, type):
        yield from _values({k: v for k, v in vars(value).items() if k[0] != "_"}, field)
