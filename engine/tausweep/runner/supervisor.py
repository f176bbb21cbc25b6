"""The supervisor drives an executor until its jobs are done or something stops them."""

import asyncio
import time
from collections.abc import Callable

from tausweep.runner.budget import Budget
from tausweep.runner.executor import Executor
from tausweep.runner.progress import Progress
from tausweep.store.journal import Journal
from tausweep.store.writer import cannot_write

INTERRUPTED = "It was interrupted."
TICK_SECONDS = 0.02
_LEAST_GRACE_PAST_DEADLINE, _MOST_GRACE = 5.0, 180.0


class Supervisor:
    """A sweep's `Launch` and a `Batch` share these rules for stopping."""

    journal: Journal
    least_grace = 20.0

    def __init__(self, progress: Progress, notify: Callable[[str], None]) -> None:
        self.progress, self.notify = progress, notify
        self.budget = Budget(progress, None, None, 0.0)
        self.executor: Executor | None = None
        self.halted: str | None = None
        """Once this reason is set, no more requests may be sent."""
        self.interruptions = 0
        self.only_waiting = False
        """Everything is safe on disk, so a signal may end the process at once."""
        self._down: set[str] = set()
        self._checked_at = 0.0

    async def run(self) -> None:
        raise NotImplementedError

    def tick(self) -> None:
        """This is called often while jobs run."""
        raise NotImplementedError

    def interrupt(self) -> None:
        """The first interruption waits for the requests in flight, and the second does not."""
        self.interruptions += 1
        self.halt(INTERRUPTED)
        if self.interruptions == 1 and self.progress.in_flight:
            self.notify(
                "Stopping once the requests in flight are answered. Ctrl-C again stops now."
            )

    def halt(self, reason: str) -> None:
        if self.halted is None:
            self.halted = reason
            if self.executor:
                self.executor.halt(reason)

    def keep(self, job_id: str, line: bytes) -> None:
        """Lines that come in one turn of the event loop are written together, in the next."""
        if not self.journal.uncommitted:
            asyncio.get_running_loop().call_soon(self._commit)
        self.journal.append(job_id, line)

    def _commit(self) -> None:
        self.journal.commit()
        if self.journal.failure:
            self.check_limits()

    def check_limits(self, allowed: int = 0) -> None:
        """`allowed` jobs count as in flight, but the budget has already let them go on."""
        in_flight = max(0, self.executor.requests_in_flight() - allowed) if self.executor else 0
        if failure := self.journal.failure:
            self.halt(f"{cannot_write(self.journal.folder.parent, failure)}.")
        elif reason := self.budget.forbids_requests(in_flight):
            self.halt(reason)

    async def supervise(self, executor: Executor) -> None:
        give_up_at = None
        while self.interruptions < 2:
            self.check_limits(len(self.journal.uncommitted))
            # A user's agent may have left a request in flight when its episode ended.
            idle = not self.progress.in_flight and not self.may_go_on(executor)
            if idle and not executor.requests_in_flight():
                return
            if self.winding_down(executor):
                give_up_at = give_up_at or time.monotonic() + self._grace(executor)
                if time.monotonic() > give_up_at:
                    return
            await executor.advance(TICK_SECONDS)
            self.tick()
            self._check_providers(executor)

    def may_go_on(self, executor: Executor) -> bool:
        """With nothing in flight, return whether the budget and deadline allow one more job."""
        if self.halted or not executor.has_jobs():
            return False
        if reason := self.budget.forbids_start():
            self.halt(reason)
        return not reason

    def winding_down(self, executor: Executor) -> bool:
        """Return whether the jobs in flight are only waited for to keep their replies."""
        return bool(self.halted)

    def on_outage(self, model: str, notice: str | None) -> None:
        """A model has gone down or, if there is no notice, has come back."""
        if notice:
            self.notify(notice)

    def _check_providers(self, executor: Executor) -> None:
        if self.progress.elapsed > self._checked_at + 1:
            self._checked_at, status = self.progress.elapsed, executor.status()
            self.progress.retries, outages = status.retries, status.outages
            for model in outages.keys() ^ self._down:
                self.on_outage(model, outages.get(model))
            self._down = set(outages)

    def _grace(self, executor: Executor) -> float:
        """Return how long to wait for the requests in flight, so that none holds up the end."""
        past_deadline = self.progress.elapsed >= (self.budget.deadline or float("inf"))
        least = _LEAST_GRACE_PAST_DEADLINE if past_deadline else self.least_grace
        return min(_MOST_GRACE, max(least, 3 * executor.status().slowest_reply))
