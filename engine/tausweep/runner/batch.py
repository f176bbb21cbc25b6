"""A batch runs jobs that are not episodes, such as a judge's, with a run's limits and journal."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import NamedTuple

from tausweep.config.overrides import overridden
from tausweep.config.sweep_file import load_env
from tausweep.errors import EndpointError, Halted, ProviderError, TransientError, UnusableReply
from tausweep.messages import Json, Role, Usage
from tausweep.models.model import Model
from tausweep.models.transport import room_for_connections
from tausweep.plan.providers import Providers
from tausweep.runner.budget import Budget
from tausweep.runner.executor import Executor
from tausweep.runner.job.base import Runnable, Unscored
from tausweep.runner.job.call_log import CallLog
from tausweep.runner.lanes import Lane
from tausweep.runner.process.signals import tell
from tausweep.runner.progress import Progress
from tausweep.runner.scheduler import Scheduler
from tausweep.runner.supervisor import TICK_SECONDS, Supervisor
from tausweep.store.journal import Journal
from tausweep.store.reader import Run

_TYPICAL_REQUEST = Usage(2400, 150)
_INHERITED = ("endpoints", "rpm", "tpm", "stream", "timeout", "concurrency")
_PROGRESS_SECONDS = 10.0
_FAILURES_BEFORE_ANY_RESULT = 10
_MOST_QUEUED = 64
_SYNC_SECONDS = 1.0


class Wording(NamedTuple):
    """How a batch's messages name its work."""

    status: Callable[[Progress], str]
    some_failed: str
    all_failed: str


JUDGING = Wording(
    lambda progress: f"{progress.finished:,} judged",
    "The judge failed on",
    "No episode could be judged",
)


def endpoint_settings(settings: Json) -> Json:
    """Keep a sweep's endpoints and limits. Its budget is not inherited."""
    return {name: value for name, value in settings.items() if name in _INHERITED}


def providers_for(run: Run, limits: Mapping[str, str | None]) -> Providers:
    """Lay the flags over the run's endpoints and limits."""
    load_env(run.record.sweep_file)
    return Providers(overridden(endpoint_settings(run.record.settings), limits))


def exit_status(causes: Iterable[str], *, interrupted: bool) -> int:
    """Say why a batch was left unfinished, and return the command's exit status."""
    for cause in causes:
        tell(cause)
    tell("Incomplete: give the same command again to go on. Nothing is paid for twice.")
    return 130 if interrupted else 3


@dataclass
class BatchJob(Runnable):
    """`work` makes its requests through the call log, and keeps its own result."""

    id: str
    models: Mapping[Role, Model]
    episode: tuple[str, str, str, int]
    work: Callable[[CallLog], Awaitable[None]]
    failed: Callable[[Exception], None] = lambda error: None

    async def run(self, calls: CallLog) -> float | Unscored:
        try:
            await self.work(calls)
        except Halted:
            return Unscored(None, calls.lines)
        except (ProviderError, UnusableReply) as error:
            if not (fatal := isinstance(error, EndpointError)):
                self.failed(error)
            entry = {"error": str(error), "fatal": fatal}
            return Unscored(entry, calls.lines, isinstance(error, TransientError))
        return calls.paid


class Batch(Supervisor):
    """Pass this to `run_with_signals`. It is also its scheduler's `JobRecorder`."""

    least_grace = 60.0

    def __init__(
        self,
        providers: Providers,
        journal: Journal,
        jobs: Iterable[BatchJob | None],
        *,
        progress: Progress,
        requests_each: int,
        on_tick: Callable[[], None],
        wording: Wording = JUDGING,
    ) -> None:
        """`jobs` is read as room appears, and may yield None to give the event loop a turn.

        `progress` holds the cost of the jobs that earlier launches finished.
        """
        super().__init__(progress, tell)
        self.journal, self._settings, self._client = journal, providers.settings, providers.client
        self._jobs, self._requests_each, self._on_tick = jobs, requests_each, on_tick
        self._wording = wording
        # Failures are no sign of a useless model once it has been seen to work.
        self._proven = bool(progress.spent or progress.unpriced)
        progress.count_journalled(journal)
        concurrency = self._settings.fixed_concurrency
        most = room_for_connections(concurrency, hosts=1)
        self.executor = self.scheduler = Scheduler[BatchJob](self._client, self, concurrency, most)
        self._lanes: dict[tuple[Model, ...], Lane[BatchJob]] = {}
        self._failures: dict[str, str] = {}
        self._shown_at = 0.0

    async def run(self) -> None:
        self.journal.reserve_space()
        self._queueing = asyncio.create_task(self._queue())
        try:
            await self.supervise(self.scheduler)
        finally:
            self._queueing.cancel()
            await self.scheduler.close()

    def causes(self) -> list[str]:
        """Return why something was left undone, if it was."""
        causes = [self.halted] if self.halted else []
        if first := next(iter(self._failures.values()), None):
            causes.append(f"{self._wording.some_failed} {len(self._failures):,}, such as {first}")
        return list(map(self._client.redact, causes))

    def add(self, job: BatchJob) -> Lane[BatchJob]:
        """Queue a job. `on_tick` may add those that other jobs' results call for."""
        lane = self._lane_for(tuple(job.models.values()))
        lane.queued.append(job)
        return lane

    async def _queue(self) -> None:
        for job in self._jobs:
            if job:
                lane = self.add(job)
                while len(lane.queued) >= _MOST_QUEUED and not self.halted:
                    await asyncio.sleep(TICK_SECONDS)
            await asyncio.sleep(0)
            if self.halted:
                return
        for lane in self._lanes.values():
            lane.expects_more = False

    def _lane_for(self, models: tuple[Model, ...]) -> Lane[BatchJob]:
        budget, spent = self._settings.budget, self.progress.spent
        # The budget begins with the first job, since work that asks no model needs none.
        if budget and not self._lanes:
            costs = [m.price.cost(_TYPICAL_REQUEST, time.time()) for m in models if m.price]
            each = max(costs, default=0.0)
            self.budget = Budget(self.progress, budget, None, each * self._requests_each, "give")
            # Otherwise each new try of a used-up budget would get one more request through.
            if spent and spent + each > budget:
                self.halt(self.budget.over_budget())
        if models not in self._lanes:
            self._lanes[models] = self.scheduler.add_lane(models)
            self._lanes[models].expects_more = True
        return self._lanes[models]

    def may_go_on(self, executor: Executor) -> bool:
        if self._queueing.done():
            self._queueing.result()
        return super().may_go_on(executor) or not (self.halted or self._queueing.done())

    def tick(self) -> None:
        self._on_tick()
        progress = self.progress
        if progress.requests and progress.elapsed >= self._shown_at + _PROGRESS_SECONDS:
            self._shown_at = progress.elapsed
            cost = "cost unknown" if progress.unpriced else f"${progress.spent:,.2f}"
            tell(f"{self._wording.status(progress)}  {cost}")

    def skips(self, job: BatchJob) -> bool:
        return False

    def may_start(self, job: BatchJob) -> bool:
        return not self.budget.forbids_start()

    def began(self, job: BatchJob) -> list[bytes]:
        self.progress.in_flight += 1
        return self.journal.loaded.pop(job.id, [])

    def replied(
        self, job_id: str, line: bytes, model: str, served: str | None, cost: float | None
    ) -> None:
        self.keep(job_id, line)
        self.progress.requests += bool(model)  # A journalled result names no model.
        self.progress.spent += cost or 0.0
        self.progress.unpriced += cost is None
        if cost is None and self._settings.budget:
            self.halt(f"The cost of {model} is unknown, so --budget cannot be enforced.")
        self.check_limits()

    def scored(self, job: BatchJob, result: float) -> None:
        self.progress.in_flight -= 1
        self.progress.finished += 1
        self.budget.episode_scored(result, 0.0)
        self._failures.pop(job.id, None)
        self._proven = True

    def unscored(self, job: BatchJob, outcome: Unscored) -> None:
        self.progress.in_flight -= 1
        self.journal.loaded[job.id] = outcome.lines
        if outcome.entry and outcome.entry["fatal"]:
            self.halt(outcome.entry["error"])
        elif outcome.entry:
            domain, _, task, trial = job.episode
            cause = f"{domain} task {task}, trial {trial}: {outcome.entry['error']}"
            self._failures[job.id] = cause
            if len(self._failures) >= _FAILURES_BEFORE_ANY_RESULT and not self._proven:
                self.halt(f"{self._wording.all_failed} ({cause}).")

    def model_stopped(self, job: BatchJob, reason: str) -> None:
        self.halt(reason)


class Syncer:
    """Gets the journal to the disk about once a second, off the event loop."""

    def __init__(self, journal: Journal) -> None:
        self._journal, self._due = journal, 0.0
        self._syncing: asyncio.Future[None] | None = None

    def __call__(self) -> None:
        if time.monotonic() > self._due and (self._syncing is None or self._syncing.done()):
            self._due = time.monotonic() + _SYNC_SECONDS
            self._syncing = asyncio.get_running_loop().run_in_executor(None, self._sync)

    def _sync(self) -> None:
        try:
            self._journal.sync()
        except OSError as error:
            self._journal.fail(error)
