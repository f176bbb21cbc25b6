"""The turns of a user's own agent, which may call tools itself before it speaks."""

import asyncio
import json
from collections.abc import Awaitable, Callable, Iterator, Sequence

from tausweep.episode.conversation import Conversation
from tausweep.errors import AgentFailure, GiveUp, RequestRefused, TausweepError, UsageError
from tausweep.messages import Json, Message, ToolCall


class TurnOver(Exception):
    """One of the agent's calls ended its turn, so it has nothing more to say."""


class OwnLoop:
    """An ending cancels the agent, since frameworks catch whatever a tool raises."""

    def __init__(
        self,
        conversation: Conversation,
        add: Callable[[Message], Awaitable[None]],
        failures: Sequence[str],
    ) -> None:
        self.conversation, self._add, self._failures = conversation, add, frozenset(failures)
        self.refusal: TausweepError | None = None
        """Why its last request to the base URL got no reply. The agent sees only an HTTP error."""
        self.crashed = False
        self._turn: asyncio.Timeout | None = None
        self._error: BaseException | None = None
        self._one_at_a_time = asyncio.Lock()

    @property
    def in_turn(self) -> bool:
        return self._turn is not None

    async def take_turn(self, speaking: Awaitable[object]) -> object:
        self.refusal = None
        try:
            async with asyncio.timeout(None) as self._turn:
                said = await speaking
                async with self._one_at_a_time:  # A call that it left running comes first.
                    if self._turn:
                        return said
        except (Exception, asyncio.CancelledError, BaseExceptionGroup) as error:
            task = asyncio.current_task()
            if task and task.cancelling():
                raise
            if self._turn:
                if scored := self._scored_as(error):
                    raise scored from None
                self.crashed = not isinstance(error, TausweepError)
                raise
        finally:
            self._turn = None
        raise self._error or TurnOver

    async def call(self, name: str, arguments: Json | str) -> str:
        """Play a call as a step, and return its result. The turn may be over afterwards."""
        if not isinstance(name, str):
            raise TypeError(f"view.call takes a tool's name, not {name!r:.80}")
        text = arguments if isinstance(arguments, str) else json.dumps(arguments)
        conversation = self.conversation
        async with self._one_at_a_time:
            if not self._turn:
                raise UsageError("A tool was called outside the agent's turn: await each call.")
            try:
                await self._add(Message.assistant(None, ToolCall(name, text)))
            except asyncio.CancelledError:
                raise
            except BaseException as error:  # It is not the agent's, and must not be hidden by it.
                self._error = error
            if self._turn and (self._error or conversation.stop or conversation.side != "agent"):
                self._turn.reschedule(0)
                self._turn = None
            last = conversation.transcript[-1].message
            return last.text if last.role == "tool" and not self._error else ""

    def _scored_as(self, raised: BaseException) -> BaseException | None:
        """Return the failure that this exception stands for, unless it is a crash."""
        for error in _leaves(raised):
            if isinstance(error, AgentFailure | RequestRefused):
                return error
            kinds = type(error).__mro__
            named = not self._failures.isdisjoint(kind.__name__ for kind in kinds)
            if named and not (self.refusal or isinstance(error, TausweepError)):
                return GiveUp(f"{type(error).__name__}: {error}")
        return self.refusal


def _leaves(error: BaseException) -> Iterator[BaseException]:
    """The task groups of an MCP client wrap whatever is raised inside them."""
    if isinstance(error, BaseExceptionGroup):
        for each in error.exceptions:
            yield from _leaves(each)
    else:
        yield error
