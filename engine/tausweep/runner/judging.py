"""Asking a judge about stored episodes, limited, retried, journalled and billed as in a run."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import NamedTuple

from tausweep.config.overrides import overridden
from tausweep.config.sweep_file import load_env
from tausweep.errors import EndpointError, Halted, ProviderError, UnusableReply, UsageError
from tausweep.messages import Call, Usage
from tausweep.models.limits.limiter import Limiter
from tausweep.models.model import Affinity, Model
from tausweep.models.transport import room_for_connections
from tausweep.plan.providers import Providers
from tausweep.runner.budget import Budget
from tausweep.runner.job.call_log import CallLog
from tausweep.runner.lanes import Lane
from tausweep.runner.launch import INTERRUPTED
from tausweep.runner.process.signals import play, tell
from tausweep.runner.progress import Progress
from tausweep.store.journal import Journal, cost_of, read_line
from tausweep.store.reader import Run

_TYPICAL_REQUEST = Usage(2400, 150)
_INHERITED = ("endpoints", "rpm", "tpm", "timeout", "concurrency")
_TICK_SECONDS, _PROGRESS_SECONDS, _GRACE_SECONDS = 0.02, 10.0, 60.0
_FAILURES_ALIKE = 10
_OVER_BUDGET = "The budget of ${:g} is used up: give a larger --budget."


def providers_for(run: Run, limits: Mapping[str, str | None]) -> Providers:
    """The run's endpoints and limits, with the flags laid over them. Its budget was its own."""
    load_env(run.record.sweep_file)
    inherited = {name: value for name, value in run.record.settings.items() if name in _INHERITED}
    return Providers(overridden(inherited, limits))


def check_budget(providers: Providers, model: Model) -> None:
    # OpenRouter states the charge in each reply.
    if providers.settings.budget and not model.price and model.endpoint.preset != "openrouter":
        raise UsageError(
            f"--budget cannot be kept, as the price of {model.name} is unknown: set no budget."
        )


def exit_status(causes: Iterable[str], *, interrupted: bool) -> int:
    """Say why a job was left unfinished."""
    for cause in causes:
        tell(cause)
    tell("Incomplete: give the same command again to go on. Nothing is paid for twice.")
    return 130 if interrupted else 3


class Errand(NamedTuple):
    """Something to ask about one episode. `work` is handed the calls, and keeps its own result."""

    id: str
    """Sixteen characters, by which the journal knows it."""
    model: Model
    episode: tuple[str, str, str, int]
    """Domain, split, task and trial."""
    work: Callable[[CallLog], Awaitable[None]]
    failed: Callable[[Exception], None] = lambda error: None


@dataclass
class Bill:
    """What this judge has cost on this job, over all launches."""

    spent: float = 0.0
    unpriced: int = 0

    @property
    def cost(self) -> float | None:
        return None if self.unpriced else self.spent


class Judging:
    """One launch. `errands` is read as room appears, and may give None to let replies in."""

    def __init__(
        self,
        providers: Providers,
        journal: Journal,
        errands: Iterable[Errand | None],
        *,
        bill: Bill,
        requests_each: int,
        tick: Callable[[], None] = lambda: None,
    ) -> None:
        """`bill` is for what earlier launches finished. `tick` is called often."""
        self.client, self.settings, self.journal = providers.client, providers.settings, journal
        self.errands, self.requests_each, self.tick = errands, requests_each, tick
        self.interruptions = self.peak_in_flight = 0
        self.only_waiting = False
        self.halted: str | None = None
        self.first_failure: str | None = None
        # Failures are no sign of a useless judge once it has been seen to work.
        self._proven = bill != Bill()
        lines = [line for each in journal.recalled.values() for line in each]
        unpriced = sum(read_line(line)[0].cost is None for line in lines)
        self.progress = Progress(0, spent=bill.spent + cost_of(lines))
        self.progress.unpriced = bill.unpriced + unpriced
        self._allowance: Budget | None = None
        self._most = room_for_connections(self.settings.concurrency, hosts=1)
        self._lanes: dict[Limiter, Lane] = {}
        self._running: set[asyncio.Task[None]] = set()
        self._ticked = self._shown = time.monotonic()

    @property
    def bill(self) -> Bill:
        return Bill(self.progress.spent, self.progress.unpriced)

    def run(self) -> None:
        """On a loop of its own, taking Ctrl-C and SIGTERM as a sweep's launch does."""
        play(self)

    def interrupt(self) -> None:
        self.interruptions += 1
        self._halt(INTERRUPTED)
        if self.interruptions == 1 and self._running:
            tell("Stopping once the replies on their way are in. Ctrl-C again stops now.")

    async def play(self) -> None:
        self.journal.reserve_space()
        try:
            for errand in self.errands:
                while errand and not self.halted and not self._has_room(errand):
                    await self._pause(_TICK_SECONDS)
                if self.halted:
                    break
                if errand:
                    self._start(errand)
                await self._pause(0)
            await self._wait()
        finally:
            for task in self._running:
                task.cancel()
            await asyncio.gather(*self._running, return_exceptions=True)
            await self.client.close()

    async def _wait(self) -> None:
        deadline = None
        while self._running and self.interruptions < 2:
            if self.halted:
                deadline = deadline or time.monotonic() + _GRACE_SECONDS
                if time.monotonic() > deadline:
                    return
            await self._pause(_TICK_SECONDS)

    async def _pause(self, seconds: float) -> None:
        await asyncio.sleep(seconds)
        for task in [task for task in self._running if task.done()]:
            self._running.remove(task)
            task.result()
        clock = time.monotonic()
        if clock - self._ticked >= _TICK_SECONDS:
            self._ticked = clock
            self.tick()
            self._check_limits()
        if self.progress.requests and clock - self._shown >= _PROGRESS_SECONDS:
            self._shown = clock
            cost = "cost unknown" if self.progress.unpriced else f"${self.progress.spent:,.2f}"
            tell(f"{self.progress.finished:,} judged  {cost}")

    def _has_room(self, errand: Errand) -> bool:
        model, concurrency = errand.model, self.settings.concurrency
        budget, spent = self.settings.budget, self.progress.spent
        if self._allowance is None:
            each = model.price.cost(_TYPICAL_REQUEST, time.time()) if model.price else 0.0
            self._allowance = Budget(self.progress, budget, None, each * self.requests_each)
            # Or each new try of a used-up budget would get one more request through.
            if budget and spent and spent + each > budget:
                self._halt(_OVER_BUDGET.format(budget))
        if self.halted or self._allowance.forbids_start():
            if not self.progress.in_flight:
                self._halt(_OVER_BUDGET.format(budget))
            return False
        lane = self._lanes.setdefault(model.limiter, Lane((model,), iter(())))
        within = self.progress.in_flight < (concurrency or self._most)
        return within and lane.has_room(ramping=concurrency is None)

    def _start(self, errand: Errand) -> None:
        lane = self._lanes[errand.model.limiter]
        lane.count_start()
        self.progress.in_flight += 1
        self.peak_in_flight = max(self.peak_in_flight, self.progress.in_flight)
        affinity = Affinity(lane.started, errand.episode)
        calls = CallLog(errand.id, {"judge": errand.model}, affinity, self._replied)
        calls.recall(self.journal.recalled.pop(errand.id, []))
        self._running.add(asyncio.create_task(self._do(errand, calls, lane)))

    async def _do(self, errand: Errand, calls: CallLog, lane: Lane) -> None:
        assert self._allowance is not None
        try:
            await errand.work(calls)
            self.progress.finished += 1
            self._allowance.episode_scored(calls.paid, 0.0)
            self._proven = True
        except Halted:
            pass
        except EndpointError as error:
            self._halt(str(error))
        except (ProviderError, UnusableReply) as error:
            self._failed(errand, error)
        finally:
            lane.in_flight -= 1
            self.progress.in_flight -= 1

    def _failed(self, errand: Errand, error: Exception) -> None:
        errand.failed(error)
        self.progress.unscored += 1
        domain, _, task, trial = errand.episode
        cause = self.client.redact(f"{domain} task {task}, trial {trial}: {error}")
        self.first_failure = self.first_failure or cause
        if self.progress.unscored >= _FAILURES_ALIKE and not self._proven:
            self._halt(f"No episode could be judged ({cause}).")

    def _replied(self, errand_id: str, model: Model, call: Call, line: bytes) -> None:
        self.journal.append(errand_id, line)
        self.progress.requests += 1
        self.progress.spent += call.cost or 0.0
        self.progress.unpriced += call.cost is None
        if call.cost is None and self.settings.budget:
            self._halt(f"The cost of {model.name} is unknown, so --budget cannot be kept.")
        self._check_limits()

    def _check_limits(self) -> None:
        if failure := self.journal.failure:
            folder = self.journal.folder.parent
            self._halt(f"{folder} cannot be written ({failure.strerror}): make room there.")
        elif self._allowance and self._allowance.forbids_requests(self.client.in_flight):
            self._halt(_OVER_BUDGET.format(self.settings.budget))

    def _halt(self, reason: str) -> None:
        if self.halted is None:
            self.halted = self.client.redact(reason)
            self.client.halt(reason)

    def causes(self) -> list[str]:
        """Why something was left undone, if it was."""
        failed = f"The judge failed on {self.progress.unscored:,}, such as {self.first_failure}"
        return list(filter(None, (self.halted, self.first_failure and failed)))
