"""This module gives a task file's values the types that a JSON Schema asks for."""

import json
import math
import re
from collections.abc import Callable, Collection
from datetime import date
from typing import Any

from tausweep.messages import Json
from tausweep.tasks.syntax import Number, TaskFileError, Unquoted, Verbatim, inside
from tausweep.text import suggest

UNREAD: Json = {"description": "Left as parsed, since its schema depends on its neighbours."}

_SHOWN = 60
_NUMBER = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?", re.ASCII)
_BOOLEANS = {"true": True, "yes": True, "on": True, "false": False, "no": False, "off": False}
_SCALARS = ("string", "integer", "number", "boolean")


def typed(value: Any, schema: Json, where: str = "") -> Any:
    """Convert `value` to plain Python, in the types that `schema` gives."""
    return _typed(value, schema, schema.get("$defs", {}), where)


def pick(what: str, given: str, choices: Collection[str], where: str) -> str:
    """Find the choice that `given` names, whatever its letter case, spaces and hyphens."""
    if given in choices:
        return given
    for choice in choices:
        if _folded(choice) == _folded(given):
            return choice
    given = given[:_SHOWN]
    raise TaskFileError(where, f"unknown {what} {given!r}: {suggest(given, choices)}")


def _folded(name: str) -> str:
    return re.sub(r"[\s_-]", "", name).lower()


def _typed(value: Any, schema: Json, shared: Json, where: str) -> Any:
    if schema is UNREAD:
        return value
    options = _options(schema, shared)
    kinds = [option.get("type") for option in options]
    if value is None:
        if "null" in kinds or None in kinds:
            return None
        raise TaskFileError(where, "this has no value: give one")
    schema = _best(value, [option for option in options if option.get("type") != "null"])
    kind = schema.get("type")
    if kind == "array" or (kind is None and isinstance(value, list)):
        # One item may be written without the brackets.
        items = enumerate(value if isinstance(value, list) else [value])
        return [_typed(v, schema.get("items", {}), shared, f"{where}[{at}]") for at, v in items]
    if isinstance(value, dict) and kind in ("object", None):
        return _object(value, schema, shared, where)
    if kind == "object":
        raise _expected("keys with values", value, where)
    if isinstance(value, list | dict):
        remedy = "give one value, in quotes if it holds ': ' or starts with a bracket"
        raise _expected(f"a single {kind}", value, where, remedy)
    return _allowed(_CONVERTERS.get(kind, _untyped)(value, where), schema, where)


def _options(schema: Any, shared: Json) -> list[Json]:
    """List the schemas that a value may follow, with references resolved."""
    if not isinstance(schema, dict):
        return [{}]
    if "$ref" in schema:
        return _options(shared.get(schema["$ref"].rpartition("/")[2]), shared)
    if isinstance(schema.get("type"), list):
        return [schema | {"type": kind} for kind in schema["type"]]
    members = schema.get("anyOf") or schema.get("oneOf") or ()
    return [option for each in members for option in _options(each, shared)] or [schema]


def _best(value: Any, options: list[Json]) -> Json:
    """Choose the option for a value of this shape. If several fit, the value's own type stands."""
    is_object, is_array = isinstance(value, dict), isinstance(value, list)
    shape = ("object",) if is_object else ("array",) if is_array else _SCALARS
    fitting = [option for option in options if option.get("type") in shape] or options
    if len(fitting) == 1:
        return fitting[0]
    if isinstance(value, dict):
        known = (o for o in fitting if value.keys() <= o.get("properties", {}).keys())
        return next(known, fitting[-1])
    return {}


def _object(value: Json, schema: Json, shared: Json, where: str) -> Json:
    properties, required = schema.get("properties", {}), schema.get("required", ())
    others = schema.get("additionalProperties", "properties" not in schema)
    found: Json = {}
    for key, item in value.items():
        name = key.strip() if others is not False else pick("key", key, properties, where)
        if name in found:
            raise TaskFileError(inside(where, name), "this key is given twice: remove one")
        found[name] = _typed(item, properties.get(name, others), shared, inside(where, name))
    for name in required:
        if name not in found:
            raise TaskFileError(inside(where, name), "this is missing: add it")
    return found


def _text(value: Any, where: str) -> str:
    if isinstance(value, bool):
        raise _expected("text", value, where, "put it in quotes")
    return str(value) if isinstance(value, Verbatim) else _tidied(str(value))


def _tidied(text: str) -> str:
    return text.replace("\r\n", "\n").strip()


def is_tidy(value: Any) -> bool:
    """Whether all its text reads back the same with no need of `verbatim`."""
    if isinstance(value, list | dict):
        return all(map(is_tidy, value.values() if isinstance(value, dict) else value))
    return not isinstance(value, str) or value == _tidied(value)


def verbatim(value: Any) -> Any:
    """Mark the quoted text in parsed values, so that it is kept as it is."""
    if isinstance(value, dict):
        return {key: verbatim(item) for key, item in value.items()}
    if isinstance(value, list):
        return [verbatim(item) for item in value]
    return Verbatim(value) if type(value) is str else value


def _number(value: Any, where: str) -> float:
    text = str(value).strip()
    if len(text) > _SHOWN or not _NUMBER.fullmatch(text) or not math.isfinite(float(text)):
        remedy = "write it in digits, with a point for decimals and no separator or unit"
        raise _expected("a number", value, where, remedy)
    return int(text) if text.lstrip("+-").isdigit() else float(text)


def _integer(value: Any, where: str) -> int:
    number = _number(value, where)
    if number != int(number):
        raise _expected("a whole number", value, where)
    return int(number)


def _boolean(value: Any, where: str) -> bool:
    word = str(value).strip().lower()
    if word not in _BOOLEANS:
        raise _expected("true or false", value, where)
    return _BOOLEANS[word]


def _untyped(value: Any, where: str) -> Any:
    """With no schema to go by, YAML is read only where it can mean one thing."""
    if isinstance(value, Number):
        return _number(value, where)
    if not isinstance(value, Unquoted):
        return value if isinstance(value, bool) else _text(value, where)
    if value.lower() in ("true", "false"):
        return _boolean(value, where)
    if _NUMBER.fullmatch(value) and repr(number := _number(value, where)) == value:
        return number
    if value.lower() in _BOOLEANS or _NUMBER.fullmatch(value):
        remedy = "put it in quotes if it is text, or write it as true, false or the shortest number"
        raise TaskFileError(where, f"no schema says what {_shown(value)} is: {remedy}")
    return _text(value, where)


_CONVERTERS: dict[Any, Callable[[Any, str], Any]] = {
    "string": _text,
    "number": _number,
    "integer": _integer,
    "boolean": _boolean,
}


def _allowed(value: Any, schema: Json, where: str) -> Any:
    if "enum" in schema and value not in schema["enum"]:
        choices = {str(choice): choice for choice in schema["enum"]}
        return choices[pick("value", str(value), choices, where)]
    if schema.get("format") == "date":
        try:
            return date.fromisoformat(value).isoformat()
        except ValueError:
            raise TaskFileError(
                where, f"{_shown(value)} is not a date: write it as YYYY-MM-DD"
            ) from None
    return value


def _expected(wanted: str, value: Any, where: str, remedy: str = "correct it") -> TaskFileError:
    return TaskFileError(where, f"this should be {wanted}, not {_shown(value)}: {remedy}")


def _shown(value: Any) -> str:
    if isinstance(value, list | dict):
        return "a list" if isinstance(value, list) else "keys with values"
    return repr(value[:_SHOWN]) if isinstance(value, str) else json.dumps(value)
