"""How this edition's tools are called and how they fail, which models see word for word.

Arguments reach a tool unchecked. Values are checked only where a new record is built.
"""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeVar

from pydantic import BaseModel, ConfigDict

from tausweep import Database, Tool, ToolError
from tausweep_domains.common.tools import Json, bad_call

Function = TypeVar("Function", bound=Callable[..., Any])

_DISPATCH = "Environment.make_tool_call() got multiple values for"
_TAKEN_NAMES = {
    "requestor": f"tau2.environment.environment.{_DISPATCH} keyword argument 'requestor'",
    "self": f"{_DISPATCH} argument 'self'",
    "tool_name": f"{_DISPATCH} argument 'tool_name'",
}


class NewRecord(BaseModel):
    """Coerces a model's values as the benchmark does. A subclass's name appears in its errors."""

    model_config = ConfigDict(defer_build=True)

    @classmethod
    def checked(cls, fields: Json) -> Json:
        return cls.model_validate(fields).model_dump()


def no_attribute(value: Any, name: str) -> AttributeError:
    """What the benchmark raises when it takes a raw JSON value for one of its own objects."""
    return AttributeError(f"{type(value).__name__!r} object has no attribute {name!r}")


class Toolkit:
    """One side's tools. `owner` is the class that the benchmark names in argument errors.

    A refusal gets a capital letter, or its entry in `reworded`, so that the 2024 edition's
    functions serve wherever nothing else changed.
    """

    def __init__(self, owner: str, reworded: Mapping[str, str] | None = None) -> None:
        self._owner, self._reworded = owner, reworded or {}
        self._tools: dict[str, Tool] = {}

    def add(self, *tools: Tool) -> None:
        self._tools |= {tool.name: tool for tool in tools}

    def reads(self, function: Function) -> Function:
        self.add(Tool(function))
        return function

    def writes(self, function: Function) -> Function:
        self.add(Tool(function, writes=True))
        return function

    def bound_to(self, schemas: Sequence[Json]) -> list[Tool]:
        return [self._bind(self._tools[each["function"]["name"]], each) for each in schemas]

    def _bind(self, tool: Tool, schema: Json) -> Tool:
        parameters = schema["function"]["parameters"]
        known, required = parameters["properties"].keys(), parameters.get("required", [])
        needed, function = frozenset(required), tool.function
        method = f"{self._owner}.{tool.name}()"

        def call(db: Database, /, **arguments: Any) -> Any:
            if not needed <= arguments.keys() <= known:
                for name, complaint in _TAKEN_NAMES.items():
                    if name in arguments:
                        raise TypeError(complaint)
                raise TypeError(bad_call(method, known, required, arguments))
            try:
                return function(db, **arguments)
            except ToolError as error:
                text = str(error)
                raise ToolError(self._reworded.get(text, text[:1].upper() + text[1:])) from None

        return Tool(call, writes=tool.writes, published=schema)
