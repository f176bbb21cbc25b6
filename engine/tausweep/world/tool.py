"""Tools: plain functions over the database, with a schema for the model."""

import inspect
from collections.abc import Callable, Mapping
from dataclasses import KW_ONLY, dataclass, fields
from functools import cached_property
from typing import Annotated, Any, get_args, get_origin, get_type_hints, overload

from pydantic import BaseModel, ConfigDict, Field, ValidationError, create_model
from pydantic.json_schema import GenerateJsonSchema

from tausweep.errors import ToolError, UsageError
from tausweep.messages import Json
from tausweep.world.docstrings import split_args

_PYTHON_TYPES: dict[str, tuple[type, ...]] = {
    "string": (str,),
    "integer": (int,),
    "number": (int, float),
    "boolean": (bool,),
    "array": (list,),
    "object": (dict,),
}


@dataclass(frozen=True)
class Tool:
    """A function whose first parameter is the database and whose others the model fills.

    It returns a string, which the model sees as it is, or a value that is shown as JSON.
    """

    function: Callable[..., Any]
    _: KW_ONLY
    writes: bool = False
    """Count a call as a write even when it is refused. One that edits a record always counts."""
    ends: bool = False
    """A call ends the conversation, which is then scored, as a transfer to a person does."""
    published: Json | None = None
    """The entry of the `tools` array, where a benchmark fixes it. Arguments then reach the
    function unchecked. Otherwise the signature gives the schema, and is enforced."""
    hidden: bool = False
    """No model is offered it, but it runs when called by name."""
    fetches: bool = False
    """Its result needs I/O or is not repeatable. The function is async, and gets a `FetchContext`
    in place of the database. The result is journalled, and a replay uses the stored one."""
    show: Callable[[Any], str] | None = None
    """It turns a fetched result that is not a string into the text that the model sees. The
    journal holds the result, such as a search's hits, in place of that longer text."""

    def __post_init__(self) -> None:
        if not self.fetches:
            refuse_async(self.function)
        if self.show:
            refuse_async(self.show)
            if not self.fetches:
                raise UsageError(f"The tool {self.name} has `show`, which needs `fetches=True`.")

    @cached_property
    def name(self) -> str:
        return str(self.published["function"]["name"] if self.published else self.function.__name__)

    @cached_property
    def schema(self) -> Json:
        if self.published:
            return self.published
        parameters = self._arguments.model_json_schema(schema_generator=_Untitled)
        del parameters["title"]
        description, arguments = self._descriptions()
        for name, spec in parameters["properties"].items():
            if name in arguments:
                spec.setdefault("description", arguments[name])
        described = {"name": self.name, "description": description}
        return {"type": "function", "function": {**described, "parameters": parameters}}

    def _descriptions(self) -> tuple[str, dict[str, str]]:
        names = inspect.signature(self.function).parameters
        return split_args(inspect.getdoc(self.function) or "", names)

    def __call__(self, db: Any, /, *positional: Any, **arguments: Any) -> Any:
        """Call the function as it was written, as one tool may call another."""
        return self.function(db, *positional, **arguments)

    def run(self, db: Any, arguments: Mapping[str, Any]) -> Any:
        """Call the function with a model's arguments."""
        if self.fetches:
            raise ToolError(f"{self.name} runs only in a live episode.")
        return self._call(db, arguments)

    async def fetch(self, context: Any, arguments: Mapping[str, Any]) -> Any:
        """Call the function of a tool that fetches, with a model's arguments."""
        return await self._call(context, arguments)

    def _call(self, db: Any, arguments: Mapping[str, Any]) -> Any:
        if self.published:
            return self.function(db, **arguments)
        try:
            checked = self._arguments.model_validate(arguments)
        except ValidationError as error:
            errors = (f"{'.'.join(map(str, e['loc']))}: {e['msg']}" for e in error.errors())
            raise ToolError(f"invalid arguments: {'; '.join(errors)}") from None
        return self.function(db, **{name[1:]: value for name, value in checked})

    def fits(self, arguments: Mapping[str, Any]) -> bool:
        """Whether each argument has the JSON type that the schema gives it."""
        types = self._types
        return all(type(arguments[name]) in types[name] for name in types if name in arguments)

    @cached_property
    def parameters(self) -> Json:
        """The JSON Schema of the arguments."""
        return dict(self.schema["function"].get("parameters", {}))

    @cached_property
    def defaults(self) -> Json:
        """The value that the schema gives each argument that may be left out."""
        specs = self.parameters.get("properties", {}).items()
        return {name: spec["default"] for name, spec in specs if "default" in spec}

    @cached_property
    def _types(self) -> dict[str, tuple[type, ...]]:
        specs = self.parameters.get("properties", {}).items()
        kinds = {name: str(spec.get("type")) for name, spec in specs}
        return {name: _PYTHON_TYPES[kind] for name, kind in kinds.items() if kind in _PYTHON_TYPES}

    @cached_property
    def _arguments(self) -> type[BaseModel]:
        parameters = list(inspect.signature(self.function).parameters.values())
        if not parameters:
            raise UsageError(f"The tool {self.name} needs the database as its first parameter.")
        hints = get_type_hints(self.function, include_extras=True)
        specs: dict[str, Any] = {}
        for parameter in parameters[1:]:
            hint = hints.get(parameter.name, Any)
            notes = get_args(hint)[1:] if get_origin(hint) is Annotated else ()
            words = " ".join(note for note in notes if isinstance(note, str))
            described = {"description": words} if words else {}
            default = ... if parameter.default is parameter.empty else parameter.default
            field: Any = Field(default, alias=parameter.name, **described)  # type: ignore[call-overload]
            # The name is prefixed, so that a parameter may be called `json`, `copy` or `schema`.
            specs[f"p{parameter.name}"] = (hint, field)
        config = ConfigDict(extra="forbid", allow_inf_nan=False)
        return create_model(self.name, __config__=config, **specs)


class WholeDocstringTool(Tool):
    """Its `Args:` section stays in its description, as in the runs that version 0.1 stored."""

    @classmethod
    def of(cls, tool: Tool) -> Tool:
        return cls(**{field.name: getattr(tool, field.name) for field in fields(Tool)})

    def _descriptions(self) -> tuple[str, dict[str, str]]:
        return inspect.getdoc(self.function) or "", {}


def refuse_async(function: Any) -> None:
    """Nothing awaits a domain's functions, so the body of an async one would never run."""
    bodies = (function, type(function).__call__)
    if any(inspect.iscoroutinefunction(f) or inspect.isasyncgenfunction(f) for f in bodies):
        name = getattr(function, "__name__", type(function).__name__)
        raise UsageError(
            f"{name} is async, but a domain's functions act on the database in memory and are "
            "never awaited: define it with a plain `def`."
        )


class _Untitled(GenerateJsonSchema):
    """Titles only repeat each name, and would be paid for in every request."""

    def field_title_should_be_set(self, schema: Any) -> bool:
        return False


@overload
def tool(function: Callable[..., Any], /) -> Tool: ...
@overload
def tool(*, writes: bool = False, ends: bool = False) -> Callable[[Callable[..., Any]], Tool]: ...
def tool(
    function: Callable[..., Any] | None = None, /, *, writes: bool = False, ends: bool = False
) -> Tool | Callable[[Callable[..., Any]], Tool]:
    """Make a tool of a function. Its docstring describes it to the model.

    An argument is described by an `Annotated` string, or else in the docstring's `Args:` section.
    """
    if function is not None:
        return Tool(function)
    return lambda function: Tool(function, writes=writes, ends=ends)
