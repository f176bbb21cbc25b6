"""What is wrong with some settings, in a user's words and with its place."""

import typing
from collections.abc import Callable, Sequence
from typing import Any

from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails

from tausweep.errors import UsageError
from tausweep.messages import Json
from tausweep.sweep.settings import AgentSettings, EndpointSettings, Prices, Settings
from tausweep.text import suggest

Place = Sequence[str | int]

_FLAG_NAMES = {
    **dict.fromkeys(("model", "models", "agent"), "agents"),
    **dict.fromkeys(("user", "users", "user_model", "user_models"), "customers"),
    "policy": "policies",
}
_KINDS = {
    "model_type": "a table",
    "dict_type": "a table",
    "int_parsing": "a whole number",
    "int_type": "a whole number",
    "int_from_float": "a whole number",
    "float_parsing": "a number",
    "float_type": "a number",
    "string_type": "text, in quotes",
    "bool_parsing": "true or false",
}


def validated(given: Json, name: Callable[[Place], str]) -> Settings:
    """`name` says where a setting came from, as the start of a sentence."""
    try:
        return Settings.model_validate(given)
    except ValidationError as error:
        faults = error.errors()
    fault = next((each for each in faults if each["type"] == "extra_forbidden"), faults[0])
    # Pydantic also names the member of a union that it tried.
    place = [part for part in fault["loc"] if "[" not in str(part) and part != "constrained-float"]
    raise UsageError(f"{name(place)} {_complaint(fault, place)}.")


def spelled(place: Place) -> str:
    text = "".join(f"[{part + 1}]" if isinstance(part, int) else f".{part}" for part in place)
    return text.lstrip(".")


def _complaint(fault: ErrorDetails, place: Place) -> str:
    kind = fault["type"]
    if kind == "extra_forbidden":
        return f"is not a setting: {_remedy(str(place[-1]), _table_at(place[:-1]), fault['input'])}"
    if kind == "missing":
        return "is missing: add it"
    if kind == "greater_than_equal":
        return f"is {fault['input']}, but must be at least {fault['ctx']['ge']:g}"
    if kind in _KINDS:
        return f"should be {_KINDS[kind]}"
    complaint = fault["msg"].removeprefix("Value error, ")
    for subject in ("Input ", "String ", "List ", "Value "):
        complaint = complaint.removeprefix(subject)
    return complaint.removesuffix(" after validation, not 0")


def _remedy(key: str, table: type[BaseModel], value: Any) -> str:
    if key.lower() in ("api_key", "apikey", "key"):
        return "keep the key in a variable, and name that in the endpoint's 'key_env'"
    if table is Prices and isinstance(value, dict):
        return 'put a model\'s name that has a dot in quotes, as in prices."gpt-4.1"'
    if table is not Settings and key in Settings.model_fields:
        return "it belongs to the whole sweep, so move it above the file's first [table]"
    if table is Settings and key in _FLAG_NAMES:
        return f"the nearest is {_FLAG_NAMES[key]!r}"
    for home, header in ((AgentSettings, "[[agents]]"), (EndpointSettings, "[endpoints.NAME]")):
        if key in home.model_fields and table is Settings:
            return f"it belongs under {header}"
    return suggest(key, table.model_fields)


def _table_at(place: Place) -> type[BaseModel]:
    table: type[BaseModel] = Settings
    for part in place:
        if isinstance(part, str) and part in table.model_fields:
            table = _table_in(table.model_fields[part].annotation) or table
    return table


def _table_in(annotation: Any) -> type[BaseModel] | None:
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        return annotation
    return next(filter(None, map(_table_in, typing.get_args(annotation))), None)
