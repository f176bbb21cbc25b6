"""How a banking tool is declared, and how it refuses.

A refusal is an ordinary result, which never counts as an error. Arguments arrive unchecked, and
one of a type that Python chokes on raises, as it does in the benchmark.
"""

import json
from collections.abc import Callable
from hashlib import sha256
from typing import Any, TypeVar

from tausweep_domains.common.tools import Json

Function = TypeVar("Function", bound=Callable[..., str])

FUNCTIONS: dict[str, Callable[..., str]] = {}
"""The published schemas say which side has each of these, and whether it is offered."""

MISSING = "Missing required parameters."


class Refusal(Exception):
    pass


def banking_tool(function: Function) -> Function:
    FUNCTIONS[function.__name__] = function
    return function


def require(condition: Any, refusal: str) -> None:
    if not condition:
        raise Refusal(refusal)


def needs(*values: Any, refusal: str = MISSING) -> None:
    require(all(values), refusal)


def needs_one(name: str, value: Any, end: str = "") -> None:
    require(value, f"Missing required parameter: {name}{end}")


def one_of(name: str, value: Any, choices: str) -> None:
    listed = choices.split()
    require(value in listed, f"Invalid {name}. Must be one of: {listed}")


def number(value: Any, refusal: str, kind: Callable[[Any], Any] = float) -> Any:
    try:
        return kind(value)
    except (TypeError, ValueError):
        raise Refusal(refusal) from None


def digest(length: int, *parts: Any) -> str:
    return sha256(":".join(map(str, parts)).encode()).hexdigest()[:length]


def digits(count: int, hexadecimal: str) -> str:
    return "".join(filter(str.isdigit, hexadecimal))[:count].zfill(count)


def title(name: str) -> str:
    return name.replace("_", " ").title()


def lines(*parts: str | None) -> str:
    """None stands for a line that does not apply."""
    return "\n".join(part for part in parts if part is not None)


def bullets(heading: str, facts: Json) -> str:
    return heading + "".join(f"\n  - {label}: {value}" for label, value in facts.items())


def shown(arguments: Any) -> str:
    return json.dumps(arguments, indent=2) if arguments else "(no arguments)"


def executed(heading: str, name: str, arguments: Json | None = None) -> str:
    echo = None if arguments is None else f"Arguments: {shown(arguments)}"
    return lines(heading, "", f"Executed: {name}", echo)
