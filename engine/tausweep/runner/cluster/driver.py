"""The driver: it deals out jobs, writes down what comes back, and outlives any worker."""

import asyncio
import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import ray
from ray.exceptions import OutOfMemoryError, RayError, RayTaskError

from tausweep.plan.sweep import Sweep
from tausweep.runner.cluster.protocol import Assignment, Orders, Report
from tausweep.runner.executor import ExecutorStatus
from tausweep.runner.job.attempt import EpisodeJob, episode_jobs
from tausweep.runner.job.base import Unscored
from tausweep.runner.lanes import Lane
from tausweep.runner.recorder import Recorder

_CLOSING_SECONDS = 5.0


class _Dealt(NamedTuple):
    lane: Lane[EpisodeJob]
    job: EpisodeJob
    lines: list[bytes]
    """Its journal so far, for the worker that would take it over."""


@dataclass(eq=False)
class _Member:
    actor: Any
    dealt: dict[str, _Dealt] = field(default_factory=dict)
    latest: Report = field(default_factory=Report)
    lease: float = 0.0
    """The dollars of its last orders, less what it has since reported."""
    at_stake: float = 0.0
    """The most that it may have spent by its next report."""


class Driver:
    """The `Players` of a launch under Ray."""

    def __init__(self, sweep: Sweep, recorder: Recorder, actors: Sequence[Any]) -> None:
        self._sweep, self._recorder = sweep, recorder
        self._lanes = [Lane(tuple(p.models.values()), episode_jobs(p)) for p in sweep.plan]
        self._everyone = [_Member(actor) for actor in actors]
        self._alive = self._everyone.copy()
        self._conversations: list[asyncio.Task[None]] = []
        self._halt: str | None = None
        self._closing = False

    async def advance(self, seconds: float) -> None:
        if not self._conversations:
            self._conversations = [asyncio.create_task(self._attend(m)) for m in self._alive]
        await asyncio.sleep(seconds)
        for conversation in self._conversations:
            if conversation.done():
                conversation.result()

    def has_jobs(self) -> bool:
        return any(lane.peek(self._recorder.skips) for lane in self._lanes)

    def requests_in_flight(self) -> int:
        return sum(member.latest.in_flight_requests for member in self._alive)

    def halt(self, reason: str) -> None:
        self._halt = reason

    async def close(self) -> None:
        self._closing = True
        if self._conversations:
            _, late = await asyncio.wait(self._conversations, timeout=_CLOSING_SECONDS)
            for conversation in late:
                conversation.cancel()

    def status(self) -> ExecutorStatus:
        known = [member.latest.status for member in self._everyone if member.latest.status]
        client = self._sweep.providers.client
        return ExecutorStatus(
            peak_in_flight=sum(each.peak_in_flight for each in known),
            slowest_reply=max((each.slowest_reply for each in known), default=0.0),
            endpoints=known[0].endpoints if known else client.describe(),
            simulated=client.simulated.union(*(each.simulated for each in known)),
            outages={name: said for each in known for name, said in each.outages.items()},
            workers=len(self._everyone),
            workers_cpu_seconds=sum(each.workers_cpu_seconds for each in known),
        )

    async def _attend(self, member: _Member) -> None:
        last = False
        try:
            while not last:
                last = self._closing
                member.latest = await member.actor.exchange.remote(self._orders(member, last))
                self._enter(member, member.latest)
        except RayTaskError:
            raise  # a bug of ours, in a worker that lives
        except RayError as error:
            self._bury(member, " for lack of memory" if isinstance(error, OutOfMemoryError) else "")

    def _orders(self, member: _Member, last: bool) -> Orders:
        assignments = [] if last else self._deal(member)
        holders = [each for each in self._alive if each.dealt or each is member]
        concurrency = self._sweep.settings.concurrency
        if concurrency:
            share, rest = divmod(concurrency, len(self._alive))
            concurrency = share + (self._alive.index(member) < rest)
        return Orders(
            assignments=assignments,
            place=holders.index(member),
            holders=len(holders),
            concurrency=concurrency,
            dollars=self._renew_lease(member),
            request_cost=self._recorder.budget.request_cost,
            halt=self._halt,
            last=last,
        )

    def _renew_lease(self, member: _Member) -> float:
        """Enough for its requests on their way, and an equal share of the rest."""
        budget = self._recorder.budget
        if not budget.dollars:
            return math.inf
        spare = budget.left - self.requests_in_flight() * budget.request_cost
        fair = member.latest.in_flight_requests * budget.request_cost + spare / len(self._alive)
        unpromised = budget.left - sum(m.at_stake for m in self._alive if m is not member)
        lease = max(0.0, min(fair, unpromised))
        # Until these orders reach it, it goes on spending the old lease.
        member.at_stake, member.lease = max(lease, member.lease), lease
        return lease

    def _deal(self, member: _Member) -> list[Assignment]:
        recorder, assignments = self._recorder, []
        for at, (lane, wanted) in enumerate(zip(self._lanes, member.latest.wants, strict=False)):
            for _ in range(wanted):
                job = lane.peek(recorder.skips)
                if job is None or not recorder.may_start(job):
                    break
                lane.take()
                lines = recorder.began(job)
                member.dealt[job.id] = _Dealt(lane, job, lines.copy())
                assignments.append(Assignment(at, job.task.id, job.trial, lines))
        return assignments

    def _enter(self, member: _Member, report: Report) -> None:
        recorder = self._recorder
        for episode, line, model, cost in report.replies:
            recorder.replied(episode, line, model, cost)
            member.lease -= cost or 0.0
            if episode in member.dealt:
                member.dealt[episode].lines.append(line)
        for setup, reason in report.given_up.items():
            recorder.give_up(self._sweep.plan[setup], reason)
        if report.rows is not None:
            recorder.writer.store_batch(report.rows)
        for episode, summary in report.scored:
            lane, job, _ = member.dealt.pop(episode)
            lane.ended(job, scored=True)
            recorder.count(job.planned, summary)
        for episode, outcome in report.unscored:
            lane, job, _ = member.dealt.pop(episode)
            lane.ended(job, scored=False, retryable=outcome.retryable)
            recorder.unscored(job, outcome)

    def _bury(self, member: _Member, cause: str) -> None:
        """Its episodes go to the others, and on from the last reply that it passed on."""
        ray.kill(member.actor)  # one that was only out of reach would go on spending
        self._alive.remove(member)
        for lane, job, lines in member.dealt.values():
            lane.hand_back(job)
            self._recorder.unscored(job, Unscored(None, lines, retryable=True))
        if self._alive:
            self._recorder.tell(
                f"A worker died{cause}; {len(self._alive)} go on with its episodes."
            )
        else:
            self._recorder.supervisor.halt(f"The last of Ray's workers died{cause}.")
