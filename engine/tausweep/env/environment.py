"""Episodes one step at a time, for training loops and frameworks that own their loop."""

import asyncio
import itertools
import weakref
from typing import Any, Self

from tausweep.config.options import ENVIRONMENT_OPTIONS
from tausweep.config.overrides import by_name, overridden, refuse_unknown
from tausweep.config.sweep_file import load_env
from tausweep.env.sender import Sender
from tausweep.episode.loop import Episode, as_message
from tausweep.episode.reward import Score
from tausweep.errors import UsageError
from tausweep.messages import Call, Json, Message
from tausweep.models.model import Model
from tausweep.models.transport import room_for_connections
from tausweep.plan.ignored import refuse_misplaced
from tausweep.plan.planner import make_plan
from tausweep.plan.providers import Providers
from tausweep.runner.job.attempt import EpisodeJob, new_episode
from tausweep.runner.job.base import open_call_log
from tausweep.runner.job.call_log import CallLog
from tausweep.text import suggest
from tausweep.world.domain import Domain
from tausweep.world.world import World


async def _outside(view: object) -> Message:
    raise AssertionError("the caller plays the agent")


class Environment:
    """A domain and its customer. You play the agent, in any number of rollouts at once.

    The customer's and judge's calls are limited, retried and billed. Nothing is stored.
    """

    def __init__(self, domain: Domain | str, **options: Any) -> None:
        """`options` are those of `tausweep.run` that bear on the tasks, customer and judge."""
        refuse_unknown(options, ENVIRONMENT_OPTIONS)
        load_env(None)
        named, objects = by_name({**options, "domain": domain, "agent": _outside})
        settings = overridden({}, named)
        refuse_misplaced(settings)
        self._providers = Providers(settings)
        self._planned, *others = make_plan(settings, self._providers, objects)
        if others:
            raise UsageError(
                "An Environment has one customer, policy, persona and retrieval: make several."
            )
        room_for_connections(None, hosts=1)
        self._sender = Sender(self._planned, self._providers.client)
        # Each rollout holds its environment, through `_billed`.
        weakref.finalize(self, self._sender.stop)
        self._tasks = {task.id: task for task in self._planned.tasks}
        self._replicas = itertools.count()
        self.cost: float | None = 0.0
        """Dollars spent by all rollouts; None if any call's price is unknown."""

    @property
    def task_ids(self) -> list[str]:
        return list(self._tasks)

    async def reset(self, task_id: str | int, trial: int = 0) -> "Rollout":
        """Start a rollout, and run it up to the agent's first turn."""
        task = self._tasks.get(str(task_id))
        if task is None:
            raise UsageError(f"Unknown task id {task_id!r}: {suggest(str(task_id), self._tasks)}.")
        job = EpisodeJob(self._planned, task, trial)
        calls = open_call_log(job, next(self._replicas), self._billed)
        rollout = Rollout(new_episode(job, calls), calls, self._sender, trial)
        await rollout._advance(None)
        return rollout

    async def close(self) -> None:
        await asyncio.wrap_future(self._sender.stop())

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *exception: object) -> None:
        await self.close()

    def _billed(self, episode_id: str, model: Model, call: Call, line: bytes) -> None:
        self.cost = None if self.cost is None or call.cost is None else self.cost + call.cost


class Rollout:
    """One conversation, waiting for the agent or over."""

    def __init__(self, episode: Episode, calls: CallLog, sender: Sender, trial: int) -> None:
        self._episode, self._calls, self._sender, self._trial = episode, calls, sender, trial
        self._score: Score | None = None
        self._stepping = False

    @property
    def messages(self) -> list[Message]:
        """The agent's history, system prompt first."""
        return self._episode.view("agent").messages

    @property
    def tools(self) -> list[Json]:
        return list(self._episode.views["agent"].tools)

    @property
    def world(self) -> World:
        return self._episode.conversation.world

    @property
    def done(self) -> bool:
        return self._score is not None

    @property
    def stop(self) -> str | None:
        return self._episode.conversation.stop

    @property
    def reward(self) -> float | None:
        """The reward is None until the rollout is done."""
        return self._score.reward if self._score else None

    async def step(self, said: Message | str) -> list[Message]:
        """Send the agent's message, and return what the agent is shown in answer.

        If the customer's provider fails, that is raised and the rollout stays as it was.
        """
        if self.done or self._stepping:
            state = "over: reset for another" if self.done else "in a step: fork it to try two"
            raise UsageError(f"This rollout is {state}.")
        heard = len(self._episode.conversation.seen_by["agent"]) + 1
        await self._advance(as_message(said))
        return self._episode.conversation.seen_by["agent"][heard:]

    def fork(self) -> "Rollout":
        """Return an independent copy. It shares the messages, and copies only edited records."""
        calls = self._calls.fork()
        episode = self._episode.fork(
            self._sender.askers(calls, self._trial), self._sender.fetcher(calls, self._trial)
        )
        twin = Rollout(episode, calls, self._sender, self._trial)
        twin._score = self._score
        return twin

    async def _advance(self, message: Message | None) -> None:
        self._sender.check_is_open()
        # This works on a copy, so that a failure leaves this rollout as it was.
        trial, self._stepping = self.fork(), True
        episode, conversation = trial._episode, trial._episode.conversation
        try:
            if message is not None:
                await episode.add(message)
            while conversation.stop is None and conversation.side == "user":
                await episode.take_turn()
            score = await episode.grade() if conversation.stop else None
        finally:
            self._stepping = False
        if trial._calls.failure:
            raise trial._calls.failure
        self._episode, self._calls, self._score = episode, trial._calls, score
