"""What the two editions' results files share: how they are checked, laid out and blamed."""

import json
import re
from collections.abc import Iterable, Iterator
from textwrap import indent
from typing import Annotated, Any, TypeVar

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, ValidationError

from tausweep import UsageError
from tausweep_domains.common.tools import Json

AGENT_FAULTS = (
    *("empty_reply", "bad_arguments", "context_overflow", "filtered", "bad_history", "aborted"),
    "gave_up",
)
_OUR_ERROR = "The agent's fault, which tausweep scores 0: "
_REFUSALS = {"ContextWindowExceeded": "context_overflow", "ContentPolicyViolation": "filtered"}
_JSON_ERROR = re.compile(r"(?!litellm\.).*: line \d+ column \d+ \(char \d+\)")

Number = Annotated[float, Field(allow_inf_nan=False)]
Count = Annotated[int, Field(ge=0, lt=2**63)]
Cost = Annotated[Annotated[Number, Field(ge=0)] | None, AfterValidator(lambda cost: cost or None)]
"""Upstream writes 0 for a model whose price it does not know."""


class Part(BaseModel):
    """A part of a results file, as far as we read it."""

    model_config = ConfigDict(defer_build=True, coerce_numbers_to_str=True)


Shape = TypeVar("Shape", bound=Part)


def checked(shape: type[Shape], given: Any, where: str) -> Shape:
    try:
        return shape.model_validate(given)
    except ValidationError as error:
        first = error.errors()[0]
        place = ".".join(map(str, first["loc"]))
        fault = re.sub(r" or instance of \w+", "", first["msg"]).lower()
        raise UsageError(
            f"{where} is not as upstream writes it ({place}{place and ': '}{fault})."
        ) from None


def our_error(stop: str) -> str:
    return f"{_OUR_ERROR}{stop}"


def agents_fault(error: str, *, in_agent: bool) -> str | None:
    """The stop for an exception that both editions raise, `in_agent`'s own turn or not."""
    if error.startswith(_OUR_ERROR) and error.removeprefix(_OUR_ERROR) in AGENT_FAULTS:
        return error.removeprefix(_OUR_ERROR)
    if not in_agent:
        return None
    if _JSON_ERROR.fullmatch(error):
        return "bad_arguments"
    return next((stop for name, stop in _REFUSALS.items() if name in error), None)


def json_list(items: Iterable[Json], depth: int = 0) -> Iterator[str]:
    """The text that `json.dump` with an indent of 2 gives a list, an item at a time."""
    yield "["
    for at, item in enumerate(items):
        yield f"{',' * bool(at)}\n{indent(json.dumps(item, indent=2), '  ' * (depth + 1))}"
    yield f"\n{'  ' * depth}]"
