"""Episodes one step at a time, for training loops and frameworks that own their loop."""

import asyncio
import itertools
import time
import weakref
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, Self, overload

from tausweep.config.options import ENVIRONMENT_OPTIONS
from tausweep.config.overrides import by_name, overridden, refuse_unknown
from tausweep.config.sweep_file import load_env
from tausweep.env.sender import Sender
from tausweep.env.store import RolloutStore
from tausweep.episode.loop import Episode, as_message
from tausweep.episode.outcomes import Stop
from tausweep.episode.reward import Score, score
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


async def trainer(view: object) -> Message:
    raise AssertionError("the caller plays the agent")


class Environment:
    """A domain and its customer. You play the agent, in any number of rollouts at once.

    The customer's and judge's calls are limited, retried and billed. With `out`, finished
    rollouts are stored there as a run.
    """

    def __init__(self, domain: Domain | str, **options: Any) -> None:
        """`options` are those of `tausweep.run` that bear on the tasks, customer and judge."""
        refuse_unknown(options, ENVIRONMENT_OPTIONS)
        load_env(None)
        named, objects = by_name({**options, "domain": domain, "agent": trainer})
        settings = overridden({}, named)
        refuse_misplaced(settings)
        self._providers = Providers(settings)
        self._planned, *others = make_plan(settings, self._providers, objects)
        if others:
            raise UsageError(
                "An Environment has one customer, policy, persona and retrieval: make several."
            )
        for model in self._planned.models.values():
            self._providers.check_price(
                model, "give it under prices in endpoints, or set no budget"
            )
        self._budget, self._store = settings.budget, None
        if settings.out:
            path = Path(settings.out).expanduser()
            self._store = RolloutStore(path, settings, self._planned, self._providers.client)
        room_for_connections(None, hosts=1)
        self._sender = Sender(self._planned, self._providers.client)
        # Each rollout holds its environment, through `_billed`.
        weakref.finalize(self, self._sender.stop)
        self._tasks = {task.id: task for task in self._planned.tasks}
        self._replicas = itertools.count()
        self.cost: float | None = 0.0
        """The dollars spent by all rollouts, or None if any call's price is unknown."""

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
        rollout = Rollout(self, new_episode(job, calls), calls, trial)
        await rollout._advance(None)
        if self._store and not rollout.done:
            self._store.began(task.id)
        return rollout

    def reset_sync(self, task_id: str | int, trial: int = 0) -> "Rollout":
        return self._sender.wait_for(partial(self.reset, task_id, trial))

    async def close(self) -> None:
        await asyncio.wrap_future(self._sender.stop())
        if self._store:
            await asyncio.to_thread(self._store.close)

    def close_sync(self) -> None:
        self._sender.stop().result()
        if self._store:
            self._store.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close_sync()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *exception: object) -> None:
        await self.close()

    def _check_can_go_on(self) -> None:
        self._sender.check_is_open()
        if self._store:
            self._store.check()
        if self._budget and self.cost is None:
            raise UsageError(
                "A reply's cost is unknown, so the budget cannot be enforced: set none."
            )
        if self._budget and (self.cost or 0) >= self._budget:
            raise UsageError(
                f"The budget of ${self._budget:g} is used up: make an Environment with a new one."
            )

    def _billed(self, episode_id: str, model: Model, call: Call, line: bytes) -> None:
        self.cost = None if self.cost is None or call.cost is None else self.cost + call.cost


class Rollout:
    """One conversation, waiting for the agent or over."""

    def __init__(self, env: Environment, episode: Episode, calls: CallLog, trial: int) -> None:
        self._env, self._episode, self._calls, self._trial = env, episode, calls, trial
        self._started = time.time()
        self._paid: list[list[Call]] = []
        """Each step's calls. Forks share a step's list, and the first to be stored empties it."""
        self._score: Score | None = None
        self._stepping = False

    @property
    def messages(self) -> list[Message]:
        """The agent's history, system prompt first."""
        return self._episode.view("agent").messages

    @property
    def chat(self) -> list[Json]:
        """`messages`, as new dicts in Chat Completions form."""
        return self._dicts(self.messages)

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

    @property
    def components(self) -> dict[str, float]:
        """The share of checks passed for each component that counts, once the episode is done."""
        passed: dict[str, list[bool]] = {}
        for check in self._score.checks if self._score else ():
            if check.counts:
                passed.setdefault(check.kind, []).append(check.passed)
        return {kind: sum(each) / len(each) for kind, each in passed.items()}

    @overload
    async def step(self, said: Message | str) -> list[Message]: ...
    @overload
    async def step(self, said: Json) -> list[Json]: ...
    async def step(self, said: Message | str | Json) -> list[Message] | list[Json]:
        """Send the agent's message, and return what it is shown in answer: dicts for a dict.

        If the customer's provider fails, that is raised and the rollout stays as it was.
        """
        self._check_is_waiting()
        heard = len(self._episode.conversation.seen_by["agent"]) + 1
        await self._advance(
            as_message(Message.from_openai(said) if isinstance(said, dict) else said)
        )
        shown = self._episode.conversation.seen_by["agent"][heard:]
        return self._dicts(shown) if isinstance(said, dict) else shown

    @overload
    def step_sync(self, said: Message | str) -> list[Message]: ...
    @overload
    def step_sync(self, said: Json) -> list[Json]: ...
    def step_sync(self, said: Any) -> Any:
        return self._env._sender.wait_for(lambda: self.step(said))

    def cut_off(self) -> None:
        """End the rollout at the trainer's limit. It scores 0, as when a context overflows."""
        self._check_is_waiting()
        self._env._sender.check_is_open()
        self._episode.conversation.fail(Stop.CONTEXT_OVERFLOW)
        self._finish(score(self._episode.conversation))

    def fork(self) -> "Rollout":
        """Return an independent copy. It shares the messages, and copies only edited records."""
        calls, sender = self._calls.fork(), self._env._sender
        episode = self._episode.fork(
            sender.askers(calls, self._trial), sender.fetcher(calls, self._trial)
        )
        twin = Rollout(self._env, episode, calls, self._trial)
        twin._score, twin._started, twin._paid = self._score, self._started, self._paid.copy()
        return twin

    def _check_is_waiting(self) -> None:
        if self.done or self._stepping:
            state = "over: reset for another" if self.done else "in a step: fork it to try two"
            raise UsageError(f"This rollout is {state}.")

    def _dicts(self, messages: list[Message]) -> list[Json]:
        named = self._episode.conversation.rules.name_tool_results
        return [(each if named else replace(each, name=None)).to_openai() for each in messages]

    def _finish(self, scored: Score) -> None:
        self._score = scored
        if store := self._env._store:
            calls = [call for step in self._paid for call in step]
            for step in self._paid:
                step.clear()
            store.finished(self._episode.conversation, scored, calls, self._started)

    async def _advance(self, message: Message | None) -> None:
        self._env._check_can_go_on()
        # This works on a copy, so that a failure leaves this rollout as it was.
        copy, self._stepping = self.fork(), True
        episode, conversation = copy._episode, copy._episode.conversation
        try:
            if message is not None:
                await episode.add(message)
            while conversation.stop is None and conversation.side == "user":
                await episode.take_turn()
            scored = await episode.grade() if conversation.stop else None
        finally:
            self._stepping = False
            if self._env._store:
                self._paid.append(copy._calls.made)
        if copy._calls.failure:
            raise copy._calls.failure
        self._episode, self._calls = episode, copy._calls
        if scored:
            self._finish(scored)
