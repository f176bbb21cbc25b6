"""JSON, JSON Lines and YAML, parsed without deciding what an unquoted value means.

Only a tool's schema knows whether `02134`, `1.10` or `no` is text, so those keep their spelling.
"""

import json
import re
from collections.abc import Iterable, Iterator
from typing import Any

import yaml

from tausweep.text import explain_bad_json

MAX_DEPTH = 32
MAX_ALIAS_GROWTH = 20
"""How many times its own size (plus 50 kB) a YAML file may grow through aliases."""

_Loader = getattr(yaml, "CSafeLoader", yaml.SafeLoader)
_NULLS = ("", "~", "null", "Null", "NULL")
_TEXT_TAG = "tag:yaml.org,2002:str"
_CONTENT = re.compile(r"\S")
_TOO_DEEP = f"values are nested more than {MAX_DEPTH} deep: flatten them"


class Number(str):
    """A JSON number, as it was written."""

    __slots__ = ()


class Verbatim(str):
    """Text whose surrounding spaces and line ends count."""

    __slots__ = ()


class Unquoted(str):
    """A YAML value with no quotes, as it was written."""

    __slots__ = ()


class Fields(dict[str, Any]):
    """An object, which remembers a key that it was given twice."""

    repeated: str | None = None

    @classmethod
    def of(cls, pairs: Iterable[tuple[str, Any]]) -> "Fields":
        fields = cls()
        for key, value in pairs:
            if key in fields:
                fields.repeated = key
            fields[key] = value
        return fields


class TaskFileError(Exception):
    """`problem` gives the cause and then the remedy. `where` is a line, or the path of a field."""

    def __init__(self, where: str, problem: str) -> None:
        super().__init__(f"{where}: {problem}")
        self.where, self.problem = where, problem

    def within(self, place: str) -> "TaskFileError":
        return TaskFileError(f"{place}, {self.where}" if self.where else place, self.problem)


def json_documents(text: str, *, keep_spelling: bool = True) -> list[Any]:
    """Parse every value in the text: one for JSON, and one a line for JSON Lines."""
    decoder = json.JSONDecoder()
    if keep_spelling:
        decoder = json.JSONDecoder(
            object_pairs_hook=Fields.of, parse_int=Number, parse_float=Number, parse_constant=Number
        )
    documents, end = [], 0
    while start := _CONTENT.search(text, end):
        try:
            document, end = decoder.raw_decode(text, start.start())
        except json.JSONDecodeError as error:
            raise TaskFileError(
                f"line {error.lineno}, column {error.colno}", explain_bad_json(error)
            ) from None
        except RecursionError:
            raise TaskFileError("", _TOO_DEEP) from None
        except ValueError:
            raise TaskFileError("", "a number has too many digits: put it in quotes") from None
        documents.append(document)
    return documents


def yaml_documents(text: str) -> list[Any]:
    try:
        return list(_Yaml(text).documents())
    except yaml.MarkedYAMLError as error:
        if "nesting depth" in str(error.problem):
            # libyaml looks ahead, and may reach the limit before we do.
            raise TaskFileError("", _TOO_DEEP) from None
        mark = error.problem_mark
        tabbed = mark and "\t" in "".join(text.splitlines()[mark.line : mark.line + 1])
        remedy = "check the indentation, and put quotes round text that holds ': '"
        problem = f"this is not valid YAML ({error.problem}): "
        problem += "indent with spaces, not tabs" if tabbed else remedy
        raise TaskFileError(f"line {mark.line + 1}" if mark else "", problem) from None
    except yaml.YAMLError as error:
        cause = str(error).splitlines()[0]
        raise TaskFileError(
            "", f"this is not valid YAML ({cause}): remove that character"
        ) from None


class _Yaml:
    """Values are built from the parser's events, so that a limit stops the work early."""

    def __init__(self, text: str) -> None:
        self.events = yaml.parse(text, _Loader)
        self.lines = text.splitlines()
        self.anchors: dict[str, tuple[Any, int]] = {}
        self.size, self.largest = 0, MAX_ALIAS_GROWTH * (len(text) + 50_000)

    def documents(self) -> Iterator[Any]:
        for event in self.events:
            if isinstance(event, yaml.NodeEvent):
                yield self.value(event, 0)

    def value(self, event: Any, depth: int) -> Any:
        if isinstance(event, yaml.AliasEvent):
            return self.alias(event)
        if depth > MAX_DEPTH:
            raise _at(event, _TOO_DEEP)
        if event.tag not in (None, _TEXT_TAG):
            raise _at(event, f"YAML reads {event.tag} as a tag: remove it, or quote the text")
        before = self.size
        self.size += 1
        if isinstance(event, yaml.ScalarEvent):
            value = self.scalar(event)
        elif isinstance(event, yaml.SequenceStartEvent):
            value = list(self.members(depth))
        else:
            value = _mapping(event, list(self.members(depth)))
        if event.anchor:
            self.anchors[event.anchor] = value, self.size - before
        return value

    def members(self, depth: int) -> Iterator[Any]:
        for event in self.events:
            if isinstance(event, yaml.CollectionEndEvent):
                return
            yield self.value(event, depth + 1)

    def alias(self, event: Any) -> Any:
        if event.anchor not in self.anchors:
            raise _at(
                event, f"*{event.anchor} names no earlier anchor: define it, or quote the text"
            )
        value, size = self.anchors[event.anchor]
        self.size += size
        if self.size > self.largest:
            growth = f"aliases make the file over {MAX_ALIAS_GROWTH} times its size"
            raise _at(event, f"{growth}: write the values out")
        return value

    def scalar(self, event: Any) -> Any:
        self.size += len(event.value)
        if event.style or event.tag:
            return event.value
        end = event.end_mark
        after = "".join(
            line[end.column : end.column + 40] for line in self.lines[end.line : end.line + 1]
        )
        if cut := re.match(r" +(#\w+)", after):
            remedy = "quote the text or, if it is a comment, put a space after the #"
            raise _at(event, f"YAML would drop {cut[1]} as a comment: {remedy}")
        if event.value.lstrip("$").isdigit() and re.match(r",\d{3}\b", after):
            remedy = "remove the comma or, for two values, put a space after it"
            raise _at(event, f"YAML would split {event.value}{after[:4]} in two: {remedy}")
        return None if event.value in _NULLS else Unquoted(event.value)


def _mapping(event: Any, members: list[Any]) -> Fields:
    pairs = list(zip(members[::2], members[1::2], strict=True))
    if not all(isinstance(key, str) for key, _ in pairs):
        raise _at(event, "a key of this mapping is not text: put it in quotes")
    fields = Fields.of((str(key), value) for key, value in pairs)
    shared = fields.pop("<<", [])
    for other in shared if isinstance(shared, list) else [shared]:
        if not isinstance(other, Fields):
            raise _at(event, "<< merges mappings only: give it an alias of one")
        fields.update({key: value for key, value in other.items() if key not in fields})
        fields.repeated = fields.repeated or other.repeated
    return fields


def _at(event: Any, problem: str) -> TaskFileError:
    return TaskFileError(f"line {event.start_mark.line + 1}", problem)


def inspect(value: Any, where: str = "", depth: int = 0) -> None:
    """Refuse repeated keys, deep nesting and half characters, in whatever format the tasks are."""
    if depth > MAX_DEPTH:
        raise TaskFileError(where[:60], _TOO_DEEP)
    if isinstance(value, Fields):
        if value.repeated is not None:
            raise TaskFileError(
                inside(where, value.repeated), "this key is given twice: remove one"
            )
        for key, item in value.items():
            inspect(item, inside(where, key), depth + 1)
    elif isinstance(value, list):
        for position, item in enumerate(value):
            inspect(item, f"{where}[{position}]", depth + 1)
    elif isinstance(value, str) and not value.isascii() and re.search("[\ud800-\udfff]", value):
        raise TaskFileError(where, "this holds half of a \\u surrogate pair: complete or remove it")


def inside(where: str, key: str) -> str:
    return f"{where}.{key[:60]}" if where else key[:60]
