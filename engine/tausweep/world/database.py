"""A copy-on-write database: one shared base, and an overlay per episode."""

import copy
import json
from collections.abc import Callable, Hashable, Iterator, Mapping, MutableMapping
from contextlib import suppress
from functools import cached_property
from operator import attrgetter
from typing import Any

from pydantic_core import to_jsonable_python
from xxhash import xxh3_128_intdigest

from tausweep.errors import UsageError

Tables = Mapping[str, Mapping[str, Any]]
Canonical = Callable[[Any], bytes]
KeyOf = Callable[[Any], Hashable]

_MODULUS = 1 << 128
_MOST_INDEXES = 32
_DELETED: Any = object()
_writes: Callable[["Table"], int] = attrgetter("_writes")
_ATOMS = frozenset({str, int, float, bool, type(None)})

to_json = json.JSONEncoder(default=to_jsonable_python).encode
"""`json.dumps` as the published tools call it, which also takes dataclasses, models and dates."""

_sorted_json = json.JSONEncoder(sort_keys=True, default=to_jsonable_python).encode


def canonical_json(record: Any) -> bytes:
    """The default test of equality: key order is ignored; list order and `2` against `2.0` not."""
    return _sorted_json(record).encode()


def clone(value: Any) -> Any:
    """Make a deep copy, several times faster than `copy.deepcopy` on JSON values."""
    kind = type(value)
    if kind is dict:
        return {k: v if type(v) in _ATOMS else clone(v) for k, v in value.items()}
    if kind is list:
        return [v if type(v) in _ATOMS else clone(v) for v in value]
    return value if kind in _ATOMS else copy.deepcopy(value)


class SharedRecordError(TypeError):
    """A domain's code changed the base. It is the domain's bug, and never shown to a model."""


class BaseTable:
    """One table of the base, with what is worked out about it once per process."""

    def __init__(self, name: str, records: Mapping[str, Any], canonical: Canonical) -> None:
        self.name, self.records, self.canonical = name, records, canonical
        self.readable: Any = records
        """The records as tools get them."""
        self.view = Table
        self.spoiled = False
        """Whether a change to a record has been refused, since `check` last asked."""
        self._hashes: dict[str, int] = {}
        self._indexes: dict[KeyOf, dict[Hashable, list[str]]] = {}

    def protect(self) -> None:
        """Give tools a copy of the records, so that a change to one can be seen and undone.

        Read-only subclasses would break correct tools, which may test `type(x)` or dump YAML.
        """
        with suppress(TypeError):  # Not every object can be copied.
            self.readable, self.view = clone(dict(self.records)), _WatchedTable

    def restore(self, key: str) -> bool:
        """Undo any change to a record, and say whether there was one."""
        record, original = self.readable[key], self.records[key]
        if record == original:
            return False
        fresh = clone(original)
        # Objects of a class with no `__eq__` are never equal to their copies.
        if fresh != original and self.canonical(record) == self.canonical(original):
            return False
        self.readable[key] = fresh
        return True

    @cached_property
    def positions(self) -> dict[str, int]:
        return {key: position for position, key in enumerate(self.records)}

    def index(self, key_of: KeyOf) -> dict[Hashable, list[str]]:
        index = self._indexes.get(key_of)
        if index is None:
            index = {}
            for key, record in self.readable.items():
                index.setdefault(key_of(record), []).append(key)
            if len(self._indexes) >= _MOST_INDEXES:
                # A lambda written inside a tool is a new function at every call.
                self._indexes.popitem()
            self._indexes[key_of] = index
        return index

    def hash_of(self, key: str, record: Any) -> int:
        if record is _DELETED:
            return 0
        return xxh3_128_intdigest(ascii((self.name, key)).encode() + self.canonical(record))

    def base_hash(self, key: str) -> int:
        if key not in self.records:
            return 0
        if key not in self._hashes:
            self._hashes[key] = self.hash_of(key, self.records[key])
        return self._hashes[key]


class Base:
    """A domain's data as loaded. It never changes."""

    def __init__(
        self,
        tables: Tables,
        canonical: Canonical = canonical_json,
        renamed: Mapping[str, str] | None = None,
    ) -> None:
        self.canonical, self.renamed = canonical, renamed or {}
        for name, rows in tables.items():
            if not isinstance(rows, Mapping) or not all(isinstance(key, str) for key in rows):
                raise UsageError(f"The table {name!r} must be a dict of records with string keys.")
        self.tables = {name: BaseTable(name, rows, canonical) for name, rows in tables.items()}

    def shown(self, value: Any) -> str:
        """Write a tool's result as JSON. Most are records of the base, whose text is cached."""
        texts = self._texts
        if id(value) not in texts:
            return to_json(value)
        text = texts[id(value)] = texts[id(value)] or to_json(value)
        return text

    @cached_property
    def _texts(self) -> dict[int, str]:
        # The base keeps its records alive, so no other object can come to have one of these ids.
        return {
            id(record): "" for table in self.tables.values() for record in table.records.values()
        }

    @cached_property
    def hash(self) -> int:
        return sum(t.base_hash(key) for t in self.tables.values() for key in t.records) % _MODULUS


class Table(MutableMapping[str, Any]):
    """An episode's view of one table.

    `table[key]` is for reading: the record may be the base's own, which every episode shares.
    To change one, ask for `table.edit(key)`. Assign to add or replace, and `del` to delete.
    """

    __slots__ = ("_base", "_overlay", "_records", "_writes")

    def __init__(self, base: BaseTable) -> None:
        self._base, self._records = base, base.readable
        self._overlay: dict[str, Any] = {}
        self._writes = 0

    def __getitem__(self, key: str) -> Any:
        if key not in self._overlay:
            return self._records[key]
        record = self._overlay[key]
        if record is _DELETED:
            raise KeyError(key)
        return record

    def __contains__(self, key: Any) -> bool:
        if key in self._overlay:
            return self._overlay[key] is not _DELETED
        return key in self._records

    def __iter__(self) -> Iterator[str]:
        added = [key for key in self._overlay if key not in self._records]
        return (key for key in (*self._records, *added) if self._overlay.get(key) is not _DELETED)

    def __len__(self) -> int:
        gained = sum((key in self) - (key in self._records) for key in self._overlay)
        return len(self._records) + gained

    def __setitem__(self, key: str, record: Any) -> None:
        # A copy, since the record may be built from parts of the base.
        self._overlay[key] = clone(record)
        self._writes += 1

    def __delitem__(self, key: str) -> None:
        if key not in self:
            raise KeyError(key)
        self._overlay[key] = _DELETED
        self._writes += 1

    # The inherited versions of these would hand out the base's own records, to be changed.

    def setdefault(self, key: str, default: Any = None) -> Any:
        if key not in self:
            self[key] = default
        return self.edit(key)

    def pop(self, key: str, default: Any = _DELETED) -> Any:
        if key not in self and default is not _DELETED:
            return default
        record = self.edit(key)
        del self[key]
        return record

    def popitem(self) -> tuple[str, Any]:
        if not (keys := list(self)):
            raise KeyError("the table is empty")
        return keys[-1], self.pop(keys[-1])

    def clear(self) -> None:
        for key in list(self):
            del self[key]

    def edit(self, key: str) -> Any:
        """Return this episode's own copy of a record, to change in place."""
        record = self[key]
        if key not in self._overlay:
            record = self._overlay[key] = clone(record)
        self._writes += 1
        return record

    def find(self, key_of: KeyOf, value: Hashable) -> list[str]:
        """The keys, in table order, of the records for which `key_of(record) == value`.

        The index is built once per function, so define `key_of` at the top of a module.
        """
        found = self._base.index(key_of).get(value, [])
        overlay = self._overlay
        if not overlay:
            return found.copy()
        keys = [key for key in found if key not in overlay]
        keys += (k for k, r in overlay.items() if r is not _DELETED and key_of(r) == value)
        positions = self._base.positions
        return sorted(keys, key=lambda key: positions.get(key, len(positions)))


class _WatchedTable(Table):
    """It notes which of the base's records it hands out, so that only those need comparing."""

    __slots__ = ("_read",)

    def __init__(self, base: BaseTable) -> None:
        super().__init__(base)
        self._read: set[str] = set()

    def __getitem__(self, key: str) -> Any:
        if key in self._overlay:
            return super().__getitem__(key)
        record = self._records[key]
        self._read.add(key)
        return record

    def __setitem__(self, key: str, record: Any) -> None:
        super().__setitem__(key, record)
        # `table[key] += …` changes the shared record before it stores it, and loses nothing.
        if key in self._read:
            self._base.restore(key)


class Database:
    """An episode's tables, as `db.orders` or `db["orders"]`.

    `db.scratch` is a dict for what tools remember within an episode. It is never scored or stored.
    """

    _base: Base
    _tables: dict[str, Table]
    _watched: list[_WatchedTable]
    _scratch: dict[str, Any]
    scratch: dict[str, Any]

    def __init__(self, base: Base) -> None:
        tables = {name: table.view(table) for name, table in base.tables.items()}
        scratch: dict[str, Any] = {}
        self.__dict__.update(_base=base, _tables=tables, _scratch=scratch, scratch=scratch)
        self.__dict__.update(
            tables, _watched=[t for t in tables.values() if type(t) is _WatchedTable]
        )

    def __getitem__(self, name: str) -> Table:
        return self._tables[name]

    def disguised(self, hard_coded: str) -> str:
        """An id from a tool's code, as a twin has it. Without `--disguise`, it stays as it is."""
        return self._base.renamed.get(hard_coded, hard_coded)

    def __setattr__(self, name: str, value: Any) -> None:
        if name in self.__dict__.get("_tables", ()):
            raise AttributeError(f"the table {name!r} cannot be replaced: use its clear and update")
        self.__dict__[name] = value

    def __getattr__(self, name: str) -> Table:
        tables = ", ".join(self.__dict__.get("_tables", ()))
        raise AttributeError(f"the database has no table {name!r}; it has {tables}")


# These are functions, not methods, so that no table's name is taken.


def fork(db: Database) -> Database:
    """Make an independent copy. Only the overlay is copied."""
    twin = Database(db._base)
    twin._scratch.update(clone(db._scratch))
    for name, table in db._tables.items():
        for key, record in table._overlay.items():
            twin[name]._overlay[key] = record if record is _DELETED else clone(record)
    return twin


def refuse_shared_changes(db: Database, who: str) -> None:
    """Undo what `who` did to the base's records, before another episode can read them."""
    if not (read := db._watched and [table for table in db._watched if table._read]):
        return
    # An edited record may now hold a list of the base's, which a later call would change.
    for table in db._tables.values():
        for key, record in table._overlay.items():
            if type(record) is dict:
                record.update(clone(record))
            elif record is not _DELETED:
                table._overlay[key] = clone(record)
    spoiled = None
    for table in read:
        keys, table._read = table._read, set()
        if sum(map(table._base.restore, keys)):
            table._base.spoiled, spoiled = True, table._base.name
    if spoiled:
        raise SharedRecordError(
            f"{who} changed a record of {spoiled}, which every episode shares: change what "
            f"db.{spoiled}.edit(key) returns, or a copy.deepcopy of it"
        )


def touched(db: Database) -> list[tuple[str, str]]:
    """List the table and key of every record in the overlay."""
    return [(name, key) for name, table in db._tables.items() for key in table._overlay]


def write_count(db: Database) -> int:
    """Count the times that any record has been edited, assigned or deleted."""
    return sum(map(_writes, db._tables.values()))


def overlay_hash(db: Database) -> int:
    """Return the state's hash minus the base's, which is enough to compare states of one domain."""
    total = 0
    for table in db._tables.values():
        for key, record in table._overlay.items():
            total += table._base.hash_of(key, record) - table._base.base_hash(key)
    return total % _MODULUS


def state_hash(db: Database) -> int:
    """The sum, modulo 2^128, of every record's xxh3-128 hash."""
    return (db._base.hash + overlay_hash(db)) % _MODULUS


def changes(db: Database) -> dict[str, dict[str, Any]]:
    """Copy the records whose JSON text differs from the base's. A deleted one is None."""
    changed: dict[str, dict[str, Any]] = {}
    for name, key in touched(db):
        record = db[name].get(key)
        if to_json(record) != to_json(db._base.tables[name].records.get(key)):
            changed.setdefault(name, {})[key] = clone(record)
    return changed
