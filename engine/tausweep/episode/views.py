"""A view is what an agent or a customer may see, and its one way to reach a model."""

import asyncio
import copy
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from random import Random
from typing import TYPE_CHECKING, Any, Protocol, Self, TypeVar

from tausweep.errors import UsageError
from tausweep.messages import Json, Message, Side

if TYPE_CHECKING:
    from tausweep.episode.own_loop import OwnLoop

_Part = TypeVar("_Part")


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


class Addresses(Protocol):
    """The runner supplies these, for an agent that brings its own clients."""

    @property
    def episode_id(self) -> str: ...
    @property
    def model_name(self) -> str: ...
    @property
    def base_url(self) -> str: ...
    @property
    def api_key(self) -> str: ...
    @property
    def mcp_url(self) -> str: ...

    async def close(self) -> None: ...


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
    _own: "OwnLoop | None" = field(default=None, init=False, repr=False)
    _addresses: Addresses | None = field(default=None, init=False, repr=False)

    async def call(self, name: str, arguments: Json | str = "{}") -> str:
        """Call a tool as a step of the conversation, and return the text of its result.

        If that step ends the episode, the agent is cancelled.
        """
        own = _in_a_run(self._own)
        result = await own.call(name, arguments)
        self.messages = [*self.messages[:1], *own.conversation.seen_by["agent"]]
        if not own.in_turn:
            await asyncio.sleep(0)
            raise asyncio.CancelledError  # This is reached in a task that the agent started.
        return result

    @property
    def episode_id(self) -> str:
        """This is the episode's id in the run folder."""
        return _in_a_run(self._addresses).episode_id

    @property
    def model_name(self) -> str:
        """This is `--model`, by the name that its endpoint knows."""
        return _in_a_run(self._addresses).model_name

    @property
    def base_url(self) -> str:
        """An OpenAI or Anthropic client reaches the endpoint of `--model` here, with `api_key`."""
        return _in_a_run(self._addresses).base_url

    @property
    def api_key(self) -> str:
        """This token opens one episode, until it ends. It is not the provider's key."""
        return _in_a_run(self._addresses).api_key

    @property
    def mcp_url(self) -> str:
        """An MCP client finds the episode's tools here, over streamable HTTP."""
        return _in_a_run(self._addresses).mcp_url


def _in_a_run(part: _Part | None) -> _Part:
    if part is None:
        raise UsageError("This view belongs to no run: give your agent to tausweep.run.")
    return part


@dataclass
class CustomerView(View):
    """This is all that a customer is given."""

    instruction: str


Agent = Callable[[AgentView], Awaitable[Message | str]]
Customer = Callable[[CustomerView], Awaitable[Message | str]]
