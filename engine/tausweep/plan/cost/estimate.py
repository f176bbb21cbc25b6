"""What an episode is likely to take, before any has been played."""

import time
from typing import NamedTuple

from tausweep.episode.strategies.agents import FEW_SHOTS
from tausweep.messages import RETRIEVAL, Role, Usage
from tausweep.models.prices import Price
from tausweep.plan.planner import PlannedSetup
from tausweep.world.database import to_json


class Use(NamedTuple):
    """One role's share of an average episode."""

    requests: float
    input: float
    output: float
    seconds: float
    cached: float
    cache_written: float
    price: Price | None

    @property
    def cost(self) -> float | None:
        """This is the cost with no help from a prompt cache."""
        return self._priced(0, 0)

    @property
    def cached_cost(self) -> float | None:
        return self._priced(self.cached, self.cache_written)

    def _priced(self, cached: float, written: float) -> float | None:
        if self.price is None:
            return None
        if not self.requests:
            return 0.0
        # The average request is priced, since rates may depend on a request's size.
        tokens = (round(n / self.requests) for n in (self.input, self.output, cached, written))
        return self.requests * self.price.cost(Usage(*tokens), time.time())


class Shape(NamedTuple):
    requests: float
    history: int
    """Tokens of conversation in an average request, after the system prompt and tools."""
    output: int
    longest: int
    """Tokens of the longest conversation, as this role saw it."""


# Measured on τ-bench's 200 published GPT-4o airline conversations. They hold no token counts, so
# the bytes per token and the seconds are from τ³-bench's 100 published GPT-4.1 conversations: 5
# bytes of prompts and schemas, 3 of the agent's history, 4 of the customer's and 3.7 of a reply.
_SHAPES: dict[Role, Shape] = {
    "agent": Shape(12.3, 1520, 62, 8200),
    "user": Shape(7.5, 400, 27, 2900),
    "judge": Shape(1, 2200, 150, 8200),  # its output is assumed
    # Assumed: five searches of ten documents each.
    "embedder": Shape(5, 20, 0, 20),
    "reranker": Shape(50, 450, 100, 2000),
}
# Where the customer has tools: τ³-bench's 40 GPT-4.1 telecom conversations.
_SHAPES_WITH_USER_TOOLS: dict[Role, Shape] = _SHAPES | {
    "agent": Shape(15.5, 1250, 73, 8200),
    "user": Shape(22.2, 1210, 28, 3900),
}
# Assumed: a search returns ten of banking's documents, and two in three requests come after it.
_SEARCHES, _SEARCH_TOKENS = 5, 4800
_PROMPT_BYTES_PER_TOKEN, _EXAMPLE_BYTES_PER_TOKEN = 5, 3
_SECONDS_PER_REQUEST = 1.3
_SHORTEST_CACHED = 1024
# Assumed: these prompts add a thought as long as the reply, and one check of each reply.
_THINKING, _CHECKING = {"agent.react_instruction", "user.react_system"}, {"user.verify"}


def shape_of(planned: PlannedSetup, by: Role) -> Shape:
    domain = planned.participants.domain
    shape = (_SHAPES_WITH_USER_TOOLS if domain.schemas["user"] else _SHAPES)[by]
    if by == "agent" and domain.retrieval and domain.fetches:
        read = _SEARCHES * _SEARCH_TOKENS
        requests, history, output, longest = shape
        return Shape(requests + _SEARCHES, history + 2 * read // 3, output, longest + read)
    return shape


def prompt_tokens(planned: PlannedSetup, by: Role) -> float:
    """What every request of a role begins with: its system prompt and tools."""
    participants = planned.participants
    if by in RETRIEVAL:
        return 0
    if by == "judge":
        return len(participants.domain.prompt("judge.system")) / _PROMPT_BYTES_PER_TOKEN
    task, schemas = planned.tasks[0], participants.domain.schemas
    if by == "agent":
        system = participants.system_and_policy(task)[0]
        tools = "" if participants.strategy("agent").writes_text else to_json(schemas["agent"])
    else:
        system, tools = participants.customer_system(task), to_json(schemas["user"])
    tokens = (len(system.text) + len(tools)) / _PROMPT_BYTES_PER_TOKEN
    if by == "agent" and participants.examples:
        mean = sum(map(len, participants.examples)) / len(participants.examples)
        tokens += FEW_SHOTS * mean / _EXAMPLE_BYTES_PER_TOKEN
    return tokens


def guess(planned: PlannedSetup) -> dict[Role, Use]:
    """Estimate from the size of this setup's prompts and the shape of a typical conversation."""
    return {by: _guess(planned, by) for by in planned.models}


def _guess(planned: PlannedSetup, by: Role) -> Use:
    requests, history, output, _ = shape_of(planned, by)
    if by == "judge":
        judged = sum(task.needs_judge for task in planned.tasks)
        requests *= judged / len(planned.tasks)
    elif by not in RETRIEVAL:
        prompts = planned.participants.strategy("agent" if by == "agent" else "user").prompts
        output *= 2 if _THINKING.intersection(prompts) else 1
        requests *= 2 if _CHECKING.intersection(prompts) else 1
    prompt = prompt_tokens(planned, by)
    tokens = requests * (prompt + history)
    # A cache that always hits misses each token once; a history ends at twice its average.
    cacheable = by != "judge" and prompt + history >= _SHORTEST_CACHED
    missed = prompt + 2 * history
    return Use(
        requests=requests,
        input=tokens,
        output=requests * output,
        seconds=requests * _SECONDS_PER_REQUEST,
        cached=tokens - missed if cacheable else 0,
        cache_written=missed if cacheable else 0,
        price=planned.models[by].price,
    )
