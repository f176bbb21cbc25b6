"""What both domains' tools share: how they are called, and four of the tools themselves.

No argument is validated or coerced. The tools are ordinary Python over whatever the model sent,
and the order of their reads matters, since the first exception is what the model is shown.
"""

from collections.abc import Callable, Sequence
from typing import Any

from tausweep import Database, Tool, tool
from tausweep_domains.common.calculate import evaluate
from tausweep_domains.common.tools import Json, bad_call, look_up


@tool
def calculate(db: Database, expression: Any) -> str:
    return evaluate(expression)


@tool
def think(db: Database, thought: Any) -> str:
    return ""


@tool(ends=True)
def transfer_to_human_agents(db: Database, summary: Any) -> str:
    return "Transfer successful"


@tool
def get_user_details(db: Database, user_id: Any) -> Json:
    return look_up(db.users, user_id, "user not found")


COMMON = (calculate, think, transfer_to_human_agents, get_user_details)


def as_published(domain: str, tools: Sequence[Tool], schemas: Sequence[Json]) -> list[Tool]:
    """The tools in the order of their published schemas, and bound to them."""
    by_name = {each.name: each for each in (*COMMON, *tools)}
    pairs = ((by_name[schema["function"]["name"]], schema) for schema in schemas)
    return [
        Tool(_strict(domain, each, schema), writes=each.writes, ends=each.ends, published=schema)
        for each, schema in pairs
    ]


def _strict(domain: str, wrapped: Tool, schema: Json) -> Callable[..., Any]:
    function, expected = wrapped.function, schema["function"]["parameters"]["properties"].keys()

    def invoke(db: Database, /, **arguments: Any) -> Any:
        if arguments.keys() != expected:
            raise TypeError(_complaint(domain, wrapped.name, list(expected), arguments))
        return function(db, **arguments)

    return invoke


def _complaint(domain: str, name: str, expected: list[str], given: Json) -> str:
    """Python 3.11's words for a bad call of upstream's method, whichever Python runs this."""
    method = f"{name.title().replace('_', '')}.invoke()"
    if "data" in given:
        module = f"tau_bench.envs.{domain}.tools.{name}"
        return f"{module}.{method} got multiple values for keyword argument 'data'"
    return bad_call(method, expected, expected, given)
