"""One launch of a sweep: open its folder, play what is left, and close it whatever happens."""

import time
from collections.abc import Callable
from contextlib import ExitStack
from functools import partial

from tausweep.plan.estimate import guess
from tausweep.plan.sweep import Sweep
from tausweep.plan.warnings import doubtful_settings, failing_references
from tausweep.runner.budget import Budget
from tausweep.runner.executor import Executor
from tausweep.runner.local import local_executor
from tausweep.runner.process.blocking import Blocking
from tausweep.runner.progress import Progress
from tausweep.runner.recorder import Recorder, load_progress
from tausweep.store import record
from tausweep.store.writer import RunWriter, check_is_free, now
from tausweep.version import __version__

INTERRUPTED = "It was interrupted."
_TICK_SECONDS = 0.02
_LEAST_GRACE, _LEAST_GRACE_PAST_DEADLINE, _MOST_GRACE = 20.0, 5.0, 180.0


class Launch:
    def __init__(
        self,
        sweep: Sweep,
        notify: Callable[[str], None],
        on_progress: Callable[[Progress], None] = lambda progress: None,
    ) -> None:
        self.sweep, self.notify, self.on_progress = sweep, notify, on_progress
        self.progress = Progress(sweep.episodes)
        self.interruptions = 0
        self.only_waiting = False
        self.blocking = Blocking(sweep.plan)
        self._recorder: Recorder | None = None
        self._entry = record.LaunchRecord(
            version=__version__, started=now(), concurrency=sweep.settings.concurrency
        )
        self._cpu_before = time.process_time()
        self._down: set[str] = set()
        self._looked_at = 0.0

    @property
    def complete(self) -> bool:
        return self.progress.scored == self.progress.planned

    def interrupt(self) -> None:
        """The first time, wait for the replies on their way. The second time, do not."""
        self.interruptions += 1
        if self._recorder:
            self._recorder.halt(INTERRUPTED)
        if self.interruptions == 1 and self.progress.in_flight:
            self.notify("Stopping once the replies on their way are in. Ctrl-C again stops now.")

    async def play(self) -> None:
        sweep = self.sweep
        with ExitStack() as stack:
            # First whatever may refuse the sweep, so that a refusal leaves no folder.
            executor_for = self._prepare_executor(stack)
            mirror = None
            if sweep.settings.mirror:
                from tausweep.store.mirror.upload import Mirror

                mirror = Mirror(sweep.settings.mirror, sweep.path, self.notify)
            writer = RunWriter(sweep.path, sweep.providers.client.redact)
            if mirror:
                writer.on_written = mirror.upload
                writer.on_closed = partial(self._wait_for, mirror.close)
            stack.callback(writer.close)
            recorder = self._open_recorder(writer)
            executor = executor_for(recorder)
            if mirror:
                mirror.catch_up()
            self._begin(recorder, executor)
            try:
                with self.blocking.watching():
                    await self._supervise(recorder, executor)
            finally:
                await executor.close()
                self._end(recorder, executor)

    def _wait_for(self, uploads: Callable[[], None]) -> None:
        self.only_waiting = True
        uploads()
        self.only_waiting = False

    def _prepare_executor(self, stack: ExitStack) -> Callable[[Recorder], Executor]:
        settings = self.sweep.settings
        if settings.ray or (settings.workers or 1) > 1:
            from tausweep.runner.cluster.connect import ray_executor

            return stack.enter_context(ray_executor(self.sweep))
        return local_executor(self.sweep)

    def _open_recorder(self, writer: RunWriter) -> Recorder:
        sweep, settings = self.sweep, self.sweep.settings
        if sweep.earlier:
            load_progress(sweep.reopened(), writer.journal, sweep.plan, self.progress)
        else:
            check_is_free(sweep.path)
        costs = [sum(use.cost or 0.0 for use in guess(each).values()) for each in sweep.plan]
        allowance = Budget(self.progress, settings.budget, settings.deadline, max(costs))
        self._recorder = Recorder(writer, sweep.plan, allowance, self.notify)
        return self._recorder

    def _begin(self, recorder: Recorder, executor: Executor) -> None:
        sweep, writer = self.sweep, recorder.writer
        recorder.on_halt, recorder.in_flight_requests = executor.halt, executor.requests_in_flight
        if self.interruptions:
            recorder.halt(INTERRUPTED)
        sweep.record.launches.append(self._entry)
        self._update_record(executor)
        try:
            files = {name: file for planned in sweep.plan for name, file in planned.files.items()}
            writer.write_record(sweep.record, files)
        except OSError as error:
            raise writer.unwritable(error) from None
        for warning in (*failing_references(sweep), *doubtful_settings(sweep)):
            recorder.tell(warning)
        writer.journal.reserve_space()

    async def _supervise(self, recorder: Recorder, executor: Executor) -> None:
        progress, give_up_at = self.progress, None
        recorder.check_limits()
        await executor.advance(_TICK_SECONDS)
        recorder.writer.log.info("launched", planned=progress.planned, scored=progress.scored)
        while self.interruptions < 2:
            recorder.check_limits()
            # A user's agent may have left a request on its way when its episode ended.
            idle = not progress.in_flight and not self._may_go_on(recorder, executor)
            if idle and not executor.requests_in_flight():
                return
            if recorder.halted or (recorder.stranded and not executor.has_jobs()):
                give_up_at = give_up_at or time.monotonic() + self._grace(executor)
                if time.monotonic() > give_up_at:
                    return
            await executor.advance(_TICK_SECONDS)
            self._keep_house(recorder, executor)

    def _keep_house(self, recorder: Recorder, executor: Executor) -> None:
        recorder.writer.tick()
        self.blocking.beat()
        if self.blocking.warning:
            recorder.tell(self.blocking.warning)
        self.on_progress(self.progress)
        if recorder.record_changed:
            recorder.record_changed = False
            self._update_record(executor)
            recorder.writer.update_record(self.sweep.record)
        if self.progress.elapsed > self._looked_at + 1:
            self._looked_at, outages = self.progress.elapsed, executor.status().outages
            for name in outages.keys() - self._down:
                recorder.writer.log.warning("outage", model=name, message=outages[name])
                self.notify(outages[name])
            for name in self._down - outages.keys():
                recorder.writer.log.info("outage over", model=name)
            self._down = set(outages)

    def _may_go_on(self, recorder: Recorder, executor: Executor) -> bool:
        """With nothing in flight, whether the budget and deadline allow one more episode."""
        if recorder.halted or not executor.has_jobs():
            return False
        if reason := recorder.allowance.forbids_start():
            recorder.halt(reason)
        return not reason

    def _grace(self, executor: Executor) -> float:
        """How long to wait for the replies on their way, so that no straggler holds up the end."""
        past_deadline = self.progress.elapsed >= (self.sweep.settings.deadline or float("inf"))
        least = _LEAST_GRACE_PAST_DEADLINE if past_deadline else _LEAST_GRACE
        return min(_MOST_GRACE, max(least, 3 * executor.status().slowest_reply))

    def _end(self, recorder: Recorder, executor: Executor) -> None:
        writer, progress = recorder.writer, self.progress
        writer.drain()
        progress.scored -= writer.unstored
        if writer.failure:
            recorder.check_limits()
        if recorder.halted and not self.complete:
            recorder.stop(recorder.halted)
        self._entry.ended, self._entry.stopped = now(), recorder.stopped
        writer.log.info("ended", scored=progress.scored, spent=progress.spent)
        self._update_record(executor)
        writer.update_record(self.sweep.record)
        self.on_progress(progress)

    def _update_record(self, executor: Executor) -> None:
        entry, status = self._entry, executor.status()
        entry.peak_in_flight, entry.endpoints = status.peak_in_flight, status.endpoints
        entry.workers = status.workers
        entry.cpu_seconds = time.process_time() - self._cpu_before + status.workers_cpu_seconds
        for planned in self.sweep.plan:
            if any(model.endpoint.name in status.simulated for model in planned.models.values()):
                planned.setup.simulated = True
