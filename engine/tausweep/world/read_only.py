"""Records that refuse to be changed, for a base that users' tools share between episodes.

They are read as fast as plain dicts and lists, and every copy of one is plain.
"""

from collections.abc import Iterable
from contextvars import ContextVar
from datetime import date, time, timedelta
from decimal import Decimal
from enum import Enum
from typing import Any, NoReturn
from uuid import UUID

ATOMS = frozenset({str, int, float, bool, type(None)})
_IMMUTABLE = (str, int, float, bytes, date, time, timedelta, Decimal, Enum, UUID, frozenset)


class SharedRecordError(TypeError):
    """A tool tried to change the base. It is the domain's bug, and never shown to a model."""

    table: str


def _refuse(self: Any, *arguments: Any, **keywords: Any) -> NoReturn:
    error = SharedRecordError(
        f"every episode shares this record of {self.table}, so it is read-only: change what "
        f"db.{self.table}.edit(key) returns, or a copy.deepcopy of it"
    )
    error.table = self.table
    raise error


class ReadOnlyDict(dict[Any, Any]):
    __slots__ = ("table",)
    table: str

    __setitem__ = __delitem__ = __ior__ = clear = pop = popitem = update = _refuse

    def setdefault(self, key: Any, default: Any = None, /) -> Any:
        return self[key] if key in self else _refuse(self)

    def __reduce__(self) -> tuple[Any, ...]:
        return dict, (dict(self),)


class ReadOnlyList(list[Any]):
    __slots__ = ("table",)
    table: str

    __setitem__ = __delitem__ = __iadd__ = __imul__ = _refuse
    append = clear = extend = insert = pop = remove = reverse = sort = _refuse

    def __reduce__(self) -> tuple[Any, ...]:
        return list, (list(self),)


# Python assigns the result of `db.table[key] += …` or `|= …` to the table, so a new record will do.
# On a variable, the change would be lost, so each new record is noted until a table stores it.
_unstored: ContextVar[tuple[tuple[Any, Any], ...]] = ContextVar("unstored", default=())


def _replacing(record: Any, new: Any) -> Any:
    _unstored.set((*_unstored.get(), (record, new)))
    return new


def note_stored(new: Any) -> None:
    if waiting := _unstored.get():
        _unstored.set(tuple(pair for pair in waiting if pair[1] is not new))


def refuse_unstored() -> None:
    if waiting := _unstored.get():
        _unstored.set(())
        _refuse(waiting[0][0])


class _DictRecord(ReadOnlyDict):
    __slots__ = ()

    def __ior__(self, other: Any) -> Any:  # type: ignore[misc]
        return _replacing(self, {**self, **dict(other)})


class _ListRecord(ReadOnlyList):
    __slots__ = ()

    def __iadd__(self, other: Iterable[Any]) -> Any:  # type: ignore[misc]
        return _replacing(self, [*self, *other])


DICTS = frozenset({dict, ReadOnlyDict, _DictRecord})
LISTS = frozenset({list, ReadOnlyList, _ListRecord})


def read_only(value: Any, table: str, *, is_record: bool = True) -> Any:
    """Make a read-only copy, or raise `TypeError` if it holds an object that could be changed."""
    kind = type(value)
    found: ReadOnlyDict | ReadOnlyList
    if kind in DICTS:
        found = (_DictRecord if is_record else ReadOnlyDict)(value)
        for key, item in value.items():
            if type(item) not in ATOMS:
                dict.__setitem__(found, key, read_only(item, table, is_record=False))
    elif kind in LISTS or kind is tuple:
        items = (v if type(v) in ATOMS else read_only(v, table, is_record=False) for v in value)
        if kind is tuple:
            return tuple(items)
        found = (_ListRecord if is_record else ReadOnlyList)(items)
    elif value is None or isinstance(value, _IMMUTABLE):
        return value
    else:
        raise TypeError(f"a {kind.__name__} cannot be made read-only")
    found.table = table
    return found
