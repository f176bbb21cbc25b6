"""The episode loop. It decides who speaks next, and nothing else."""

import copy
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import replace

from tausweep.episode.conversation import Conversation
from tausweep.episode.judge import judge
from tausweep.episode.metering import Meter
from tausweep.episode.outcomes import Flag, Stop
from tausweep.episode.own_loop import OwnLoop, TurnOver
from tausweep.episode.reward import Score, needs_judge, score
from tausweep.episode.strategies.registry import Participants
from tausweep.episode.views import Addresses, AgentView, Ask, CustomerView, View, side_seed
from tausweep.errors import (
    AgentFailure,
    ContentFiltered,
    ContextOverflow,
    MalformedCall,
    RequestRefused,
)
from tausweep.messages import Json, Message, Role, Side
from tausweep.world.task import Task
from tausweep.world.tool import Tool
from tausweep.world.world import Result

Fetch = Callable[[Tool, Json], Awaitable[Result]]
Connect = Callable[[OwnLoop, Meter], Addresses]

_UNMETERED: dict[Side, Flag] = {"agent": Flag.UNMETERED_AGENT, "user": Flag.UNMETERED_CUSTOMER}


class Episode:
    """An episode is one trial of one task. An error that is not the agent's leaves it unscored."""

    def __init__(
        self,
        participants: Participants,
        task: Task,
        models: Mapping[Role, Ask],
        seed: str,
        fetch: Fetch | None = None,
    ) -> None:
        self.participants, self.models, self.fetch = participants, models, fetch
        self.conversation = Conversation(participants.domain, task)
        self.own: OwnLoop | None = None
        self.speakers = participants.speakers(task)
        self._built_in = participants.built_in
        system, policy = participants.system_and_policy(task)
        self.systems = {"agent": system, "user": participants.customer_system(task)}
        domain, instruction = participants.domain, task.instruction
        agent = domain.schemas["agent"], models["agent"], side_seed("agent", seed)
        customer = domain.user_schemas(task), models["user"], side_seed("user", seed)
        self.views: dict[Side, View] = {
            "agent": AgentView([], *agent, policy),
            "user": CustomerView([], *customer, instruction),
        }

    async def play(self, connect: Connect | None = None) -> Score:
        """`connect` gives a user's own agent its base URL and its MCP server."""
        meters = self._meter_own_code()
        meter = meters.get(Flag.UNMETERED_AGENT)
        addresses = self._host_own_agent(meter, connect) if meter else None
        try:
            while self.conversation.stop is None:
                await self.take_turn()
        finally:
            if addresses:
                await addresses.close()
        self.conversation.flags.update(flag for flag, meter in meters.items() if meter.bypassed)
        return await self.grade()

    async def take_turn(self) -> None:
        conversation, side = self.conversation, self.conversation.side
        try:
            said = await self.speakers[side](self.view(side))
        except TurnOver:
            pass
        except (AgentFailure, RequestRefused) as error:
            stop = self._stop_for(error) if side == "agent" else None
            if stop is None:
                raise
            conversation.fail(stop, getattr(error, "said", None))
        else:
            await self.add(said if side in self._built_in else as_message(said))

    async def add(self, message: Message) -> None:
        """Play a message, once the results of its tools that fetch are in."""
        conversation, fetched = self.conversation, []
        if conversation.domain.fetches and self.fetch:
            fetched = [call and await self.fetch(*call) for call in conversation.to_fetch(message)]
        conversation.add(message, fetched)

    async def grade(self) -> Score:
        if self.participants.judged and needs_judge(self.conversation):
            return score(self.conversation, await judge(self.conversation, self.models["judge"]))
        return score(self.conversation)

    def view(self, side: Side) -> View:
        view = self.views[side]
        view.messages = [self.systems[side], *self.conversation.seen_by[side]]
        return view

    def fork(self, models: Mapping[Role, Ask], fetch: Fetch | None = None) -> "Episode":
        """Make an independent copy, whose calls go through `models`."""
        twin = copy.copy(self)
        twin.conversation, twin.models, twin.fetch = self.conversation.fork(), models, fetch
        twin.views = {side: view._fork(models[side]) for side, view in self.views.items()}
        return twin

    def _meter_own_code(self) -> dict[Flag, Meter]:
        participants, meters = self.participants, {}
        for side, flag in _UNMETERED.items():
            if side not in self._built_in:
                # A customer is given a model by default, so leaving it unused shows nothing.
                has_model = side == "agent" and participants.agent_has_model
                meter = Meter(self.speakers[side], has_model=has_model)
                self.speakers[side] = meters[flag] = meter
                self.views[side].model = meter.counting(self.views[side].model)
        return meters

    def _host_own_agent(self, meter: Meter, connect: Connect | None) -> Addresses | None:
        view, failures = self.views["agent"], self.participants.agent_failures
        assert isinstance(view, AgentView)
        self.own = view._own = own = OwnLoop(self.conversation, self.add, failures)
        self.speakers["agent"] = lambda view: own.take_turn(meter(view))
        view._addresses = connect(own, meter) if connect else None
        return view._addresses

    def _stop_for(self, error: Exception) -> Stop | None:
        if isinstance(error, AgentFailure):
            return Stop(error.stop)
        if isinstance(error, ContextOverflow):
            return Stop.CONTEXT_OVERFLOW
        if isinstance(error, ContentFiltered):
            return Stop.FILTERED
        if isinstance(error, MalformedCall):
            return Stop.BAD_ARGUMENTS
        # A call that served as speech stays in the history with no result, which providers refuse.
        return Stop.BAD_HISTORY if Flag.RESPOND_CALL in self.conversation.flags else None


def as_message(said: object) -> Message:
    """Turn a speaker's answer into an `assistant` message, whichever role it came with."""
    if isinstance(said, Message):
        # A bad type is caught here, where it costs one episode, and not when a batch is stored.
        texts = [said.content or "", said.source or ""]
        for call in said.tool_calls:
            texts += (call.name, call.arguments, call.id)
        for text in texts:
            if not isinstance(text, str):
                raise TypeError(f"a Message's content and calls must hold strings: {said!r:.200}")
        return said if said.role == "assistant" else replace(said, role="assistant")
    if isinstance(said, str):
        return Message("assistant", said)
    raise TypeError(f"an agent or customer must return a Message or a string, not {said!r:.80}")
