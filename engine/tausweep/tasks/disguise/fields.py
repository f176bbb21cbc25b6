"""Walking over records, and knowing at each value which declared field it is in."""

import copy
import dataclasses
import inspect
from collections.abc import Callable, Collection, Iterator, Set
from typing import Any, Literal, NamedTuple, get_args

from pydantic import BaseModel

from tausweep.errors import UsageError
from tausweep.text import suggest
from tausweep.world.disguise import Disguise
from tausweep.world.domain import Domain

Kind = Literal["ids", "names", "emails", "addresses", "phones"]


class Field(NamedTuple):
    kind: Kind
    name: str


Change = Callable[[str, Field | None], str]


def _entries(declared: Disguise) -> Iterator[tuple[Field, str, str]]:
    """Yield each declared field, with its table (empty for any) and its bare name."""
    for kind in get_args(Kind):
        for entry in getattr(declared, kind):
            table, _, name = entry.rpartition(".")
            yield Field(kind, entry), table, name


class Fields:
    """The declared fields of one table or, with no `table`, of arguments and results."""

    def __init__(self, declared: Disguise, table: str | None = None) -> None:
        self.by_name = {
            name: field for field, owner, name in _entries(declared) if owner in ("", table)
        }

    def changed(self, value: Any, change: Change, field: Field | None = None) -> Any:
        """Copy `value`, with each text and key put through `change`."""
        kind, declared = type(value), self.by_name.get
        if kind is str:
            return change(value, field)
        if kind is dict:
            # The keys of a dict of records are ids, but those of a single record are field names.
            keyed = field if field and field.kind == "ids" and _is_table(value) else None
            return {
                change(key, keyed) if type(key) is str else key: item
                if type(item) in (float, bool)
                else self.changed(item, change, declared(key))
                for key, item in value.items()
            }
        if kind in (list, tuple, set, frozenset):
            return kind(self.changed(item, change, field) for item in value)
        if kind is int:
            return int(change(str(value), field)) if field else value
        if isinstance(value, dict):  # such as a defaultdict, which must stay one
            other = copy.copy(value)
            other.clear()
            other.update(self.changed(dict(value), change, field))
            return other
        if isinstance(value, BaseModel):
            return value.model_copy(update=self.changed(dict(value), change))
        if dataclasses.is_dataclass(value) and not isinstance(value, type):
            own = {f.name: getattr(value, f.name) for f in dataclasses.fields(value) if f.init}
            return dataclasses.replace(value, **self.changed(own, change))
        return value


def _is_table(value: dict[Any, Any]) -> bool:
    """Ids may also lead to plain values, such as quantities, if each has a digit."""
    return all(
        any(map(str.isdigit, str(key))) or not isinstance(item, str | int | float | None)
        for key, item in value.items()
    )


def check_declaration(
    domain: Domain, declared: Disguise, found: Collection[Field], texts: Set[str]
) -> None:
    """A misspelt field would leave its values as they are. `texts` include the records' keys."""
    tables = domain.base.tables
    known = {*tables, *filter(str.isidentifier, texts)}
    for tool in (*domain.tools, *domain.user_tools):
        known.update(tool.parameters.get("properties", ()))
    for helper in domain.helpers.values():
        known.update(inspect.signature(helper).parameters)
    for field, table, name in _entries(declared):
        if table and table not in tables:
            fault = f"the table {table!r}, which it lacks: {suggest(table, tables)}"
        elif field not in found and name not in known:
            fault = f"{name!r}, which is no table or field: {suggest(name, sorted(known))}"
        else:
            continue
        raise UsageError(f"The Disguise of {domain.name} names {fault}.")
