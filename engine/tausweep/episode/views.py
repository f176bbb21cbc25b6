"""A view is what an agent or a customer may see, and its one way to reach a model."""

import copy
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from random import Random
from typing import Any, Protocol, Self

from tausweep.messages import Json, Message, Side


class Ask(Protocol):
    """A model call that is rate-limited, retried, journalled and priced."""

    def __call__(
        self,
        messages: Sequence[Message],
        tools: Sequence[Json] = (),
        *,
        check: Callable[[Message], object] | None = None,
        **params: Any,
    ) -> Awaitable[Message]:
        """`params`, such as `temperature`, replace the configured ones for this call.

        For a customer or judge, `check` may raise ValueError to have the reply sampled again.
        """


def episode_seed(seed: int, domain: str, task_id: str, trial: int) -> str:
    """The seed leaves out the agent, so that every agent meets the same random choices."""
    return f"{seed}/{domain}/{task_id}/{trial}"


def side_seed(side: Side, seed: str) -> str:
    return f"{side[0]}{seed}"


@dataclass
class View:
    messages: list[Message]
    """This side's history, system prompt first. Its own messages have the role `assistant`."""
    tools: Sequence[Json]
    """These are its tools' schemas, in Chat Completions form."""
    model: Ask
    _seed: str
    memory: dict[str, Any] = field(default_factory=dict, kw_only=True)
    """The memory is kept from turn to turn within an episode."""

    @cached_property
    def random(self) -> Random:
        """The episode seeds it, so that a resumed episode makes the same requests again."""
        return Random(self._seed)

    def _fork(self, model: Ask) -> Self:
        twin = copy.copy(self)
        twin.model, twin.memory = model, copy.deepcopy(self.memory)
        if "random" in vars(self):
            twin.random = copy.copy(self.random)
        return twin


@dataclass
class AgentView(View):
    """This is all that an agent is given. The task and its answer are not here."""

    policy: str


@dataclass
class CustomerView(View):
    """This is all that a customer is given."""

    instruction: str


Agent = Callable[[AgentView], Awaitable[Message | str]]
Customer = Callable[[CustomerView], Awaitable[Message | str]]
