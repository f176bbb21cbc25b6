"""Validation errors say which setting is wrong, in a user's words."""

import typing
from collections.abc import Callable, Collection, Sequence
from typing import Any

from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails

from tausweep.config.options import LISTS
from tausweep.config.settings import AgentSettings, EndpointSettings, Prices, Settings
from tausweep.errors import UsageError
from tausweep.messages import Json
from tausweep.text import suggest

Place = Sequence[str | int]

_FLAG_NAMES = LISTS | {f"{name}s": key for name, key in LISTS.items()}
_UPSTREAM_NAMES = {
    **dict.fromkeys(("agent_llm", "model_provider"), "model"),
    **dict.fromkeys(("user_llm", "user_model_provider"), "user_model"),
    **dict.fromkeys(("env", "task_set_name"), "domain"),
    **dict.fromkeys(("task_split", "task_split_name"), "split"),
    **dict.fromkeys(("start_index", "end_index"), "task_ids"),
    **dict.fromkeys(("save_to", "log_dir"), "out"),
    **dict.fromkeys(("agent_llm_args", "user_llm_args", "llm_args"), "extra"),
    "llm": "model",
    "agent_strategy": "agent",
    "user_strategy": "user",
    "num_trials": "trials",
    "max_concurrency": "concurrency",
    "few_shot_displays_path": "examples",
    "retrieval_config": "retrieval",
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
    except ValidationError as invalid:
        errors = invalid.errors()
    error = next((each for each in errors if each["type"] == "extra_forbidden"), errors[0])
    # Pydantic also names the member of a union that it tried.
    place = [part for part in error["loc"] if "[" not in str(part) and part != "constrained-float"]
    raise UsageError(f"{name(place)} {_problem(error, place)}.")


def hint(given: str, choices: Collection[str]) -> str:
    """What to write for an unknown flag, keyword or key, which may be one of upstream's."""
    bare = {name.removeprefix("--").replace("-", "_"): name for name in choices}
    name = given.removeprefix("--").replace("-", "_").lower()
    ours = _UPSTREAM_NAMES.get(name, "")
    if found := bare.get(ours) or bare.get(_FLAG_NAMES.get(ours, "")):
        return f"here it is called {found!r}"
    if ours == "extra":
        return "give a model's parameters in its table in a sweep file, and the rest under 'extra'"
    return suggest(given, choices)


def dotted(place: Place) -> str:
    text = "".join(f"[{part + 1}]" if isinstance(part, int) else f".{part}" for part in place)
    return text.lstrip(".")


def _problem(error: ErrorDetails, place: Place) -> str:
    kind = error["type"]
    if kind == "extra_forbidden":
        return f"is not a setting: {_remedy(str(place[-1]), _table_at(place[:-1]), error['input'])}"
    if kind == "missing":
        return "is missing: add it"
    if kind == "greater_than_equal":
        return f"is {error['input']}, but must be at least {error['ctx']['ge']:g}"
    if kind in ("less_than", "int_parsing_size"):
        return "is too large"
    if kind in _KINDS:
        return f"should be {_KINDS[kind]}"
    problem = error["msg"].removeprefix("Value error, ")
    for subject in ("Input ", "String ", "List ", "Value "):
        problem = problem.removeprefix(subject)
    return problem.removesuffix(" after validation, not 0")


def _remedy(key: str, table: type[BaseModel], value: Any) -> str:
    if key.lower() in ("api_key", "apikey", "key"):
        return "keep the key in a variable, and name that in the endpoint's 'key_env'"
    if table is Prices and isinstance(value, dict):
        return 'put a model\'s name that has a dot in quotes, as in prices."gpt-4.1"'
    key = key.lower().replace("-", "_")
    if key in table.model_fields:
        return f"the nearest is {key!r}"
    if table is not Settings and key in Settings.model_fields:
        return "it belongs to the whole sweep, so move it above the file's first [table]"
    if table is Settings and key in _FLAG_NAMES:
        return f"the nearest is {_FLAG_NAMES[key]!r}"
    for home, header in ((AgentSettings, "[[agents]]"), (EndpointSettings, "[endpoints.NAME]")):
        if key in home.model_fields and table is Settings:
            return f"it belongs under {header}"
    return hint(key, table.model_fields)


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
