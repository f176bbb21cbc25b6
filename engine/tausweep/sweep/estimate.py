"""What an episode is likely to take, before any has been played."""

import time
from typing import NamedTuple

from tausweep.messages import Asker, Usage
from tausweep.sweep.plan import Planned
from tausweep.world.database import to_json

_BYTES_PER_TOKEN = 4
_SECONDS_PER_REQUEST = 2.0


class Use(NamedTuple):
    """One party's share of an average episode."""

    requests: float
    input: float
    output: float
    seconds: float
    cost: float | None


class _Shape(NamedTuple):
    requests: float
    history: float
    """Tokens of conversation in an average request, after the system prompt and tools."""
    output: float


# Means over τ-bench's 200 published GPT-4o airline conversations, at four bytes a token.
_SHAPES: dict[Asker, _Shape] = {
    "agent": _Shape(12.3, 1400, 90),
    "user": _Shape(7.5, 500, 30),
    "judge": _Shape(1, 2400, 150),
}


def guess(planned: Planned) -> dict[Asker, Use]:
    """From the size of this setup's prompts and the shape of a typical conversation."""
    cast, tools = planned.cast, planned.cast.domain.schemas
    prefixes = {
        "agent": len(cast.agent_system.text) + len(to_json(tools["agent"])),
        "user": len(cast.customer_system(planned.tasks[0]).text) + len(to_json(tools["user"])),
        "judge": 0,
    }
    judged = sum(bool(task.judged) for task in planned.tasks) / len(planned.tasks)
    uses = {}
    for by, model in planned.models.items():
        shape = _SHAPES[by]
        requests = shape.requests * (judged if by == "judge" else 1)
        usage = Usage(int(prefixes[by] / _BYTES_PER_TOKEN + shape.history), int(shape.output))
        cost = model.price.cost(usage, time.time()) * requests if model.price else None
        seconds = requests * _SECONDS_PER_REQUEST
        uses[by] = Use(requests, requests * usage.input, requests * usage.output, seconds, cost)
    return uses
