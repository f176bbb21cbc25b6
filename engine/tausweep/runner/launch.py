"""A launch opens a sweep's folder, runs what is left, and closes it whatever happens."""

import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from functools import partial

from tausweep.models.transport import room_for_connections
from tausweep.plan.cost.estimate import guess
from tausweep.plan.ladder import step_ends
from tausweep.plan.sweep import Sweep
from tausweep.plan.warnings import failing_references, setting_warnings
from tausweep.runner.budget import Budget
from tausweep.runner.concurrency.ladder import Ladder
from tausweep.runner.executor import Executor
from tausweep.runner.job.attempt import episode_jobs, hosts_of
from tausweep.runner.process.blocking import Blocking
from tausweep.runner.progress import Progress
from tausweep.runner.recorder import Recorder, load_progress
from tausweep.runner.scheduler import Scheduler
from tausweep.runner.stopping import Looks, StopRule
from tausweep.runner.supervisor import TICK_SECONDS, Supervisor
from tausweep.store import record
from tausweep.store.writer import RunWriter, check_is_free, now
from tausweep.version import __version__


class Launch(Supervisor):
    recorder: Recorder
    tell_halt = True
    """A caller that says afterwards why the launch was halted turns this off."""

    def __init__(
        self,
        sweep: Sweep,
        notify: Callable[[str], None],
        on_progress: Callable[[Progress], None] = lambda progress: None,
        stop_rule: StopRule | None = None,
    ) -> None:
        super().__init__(Progress(sweep.episodes), notify)
        self.sweep, self.on_progress, self._stop_rule = sweep, on_progress, stop_rule
        self.blocking = Blocking(sweep.plan)
        self._entry = record.LaunchRecord(
            version=__version__, started=now(), concurrency=sweep.settings.fixed_concurrency
        )
        self._cpu_before = time.process_time()

    @property
    def complete(self) -> bool:
        return self.progress.scored == self.progress.planned

    async def run(self) -> None:
        sweep = self.sweep
        with ExitStack() as stack:
            # Whatever may reject the sweep comes first, so that a rejection leaves no folder.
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
            self._open_recorder(writer)
            self.executor = executor = executor_for(self.recorder)
            if mirror:
                mirror.catch_up()
            if sweep.settings.ladder:
                self._climb_ladder(executor)
            self._begin(executor)
            try:
                with self.blocking.watching():
                    self.check_limits()
                    await executor.advance(TICK_SECONDS)
                    writer.log.info("launched", planned=sweep.episodes, scored=self.progress.scored)
                    await self.supervise(executor)
            finally:
                await executor.close()
                self._end(executor)

    def _wait_for(self, uploads: Callable[[], None]) -> None:
        self.only_waiting = True
        uploads()
        self.only_waiting = False

    def _prepare_executor(self, stack: ExitStack) -> Callable[[Recorder], Executor]:
        sweep, settings = self.sweep, self.sweep.settings
        if settings.ray or (settings.workers or 1) > 1:
            from tausweep.runner.cluster.connect import ray_executor

            return stack.enter_context(ray_executor(sweep))
        concurrency = 1 if sweep.attended else max(settings.concurrency or [0]) or None
        wanted = concurrency and min(concurrency, sweep.episodes)
        room = room_for_connections(wanted, hosts_of(sweep.plan))

        def scheduler_for(recorder: Recorder) -> Executor:
            most = 1 if sweep.attended else room
            scheduler = Scheduler(sweep.providers.client, recorder, concurrency, most)
            for planned in sweep.plan:
                scheduler.add_lane(planned.models.values(), episode_jobs(planned))
            return scheduler

        return scheduler_for

    def _open_recorder(self, writer: RunWriter) -> None:
        sweep, settings = self.sweep, self.sweep.settings
        looks = {each: Looks(each, self._consult) for each in sweep.plan if self._stop_rule}
        if sweep.earlier:
            load_progress(sweep.reopened(), writer.journal, sweep.plan, self.progress, looks)
        else:
            check_is_free(sweep.path)
        costs = [sum(use.cost or 0.0 for use in guess(each).values()) for each in sweep.plan]
        self.budget = Budget(self.progress, settings.budget, settings.deadline, max(costs))
        self.journal, self.recorder = writer.journal, Recorder(writer, sweep.plan, self, looks)

    def _consult(self, setup: record.Setup, successes: Sequence[int], trials: int) -> str | None:
        assert self._stop_rule
        if self.executor:
            self._update_record(self.executor)  # The rule asks whether its models are simulated.
        return self._stop_rule(setup, successes, trials)

    def _climb_ladder(self, executor: Executor) -> None:
        sweep, steps = self.sweep, self.sweep.settings.ladder
        ladder = Ladder(
            steps, step_ends(steps, sweep.episodes, sweep.per_trial), self._entry.ladder
        )
        executor.concurrency = ladder.concurrency_after(self.progress.scored)

        def began() -> None:
            if concurrency := ladder.began(self.progress):
                executor.concurrency, self.recorder.record_changed = concurrency, True
                self.recorder.writer.log.info("ladder step", concurrency=concurrency)

        self.recorder.on_began = began

    def _begin(self, executor: Executor) -> None:
        sweep, writer = self.sweep, self.recorder.writer
        if self.halted:
            executor.halt(self.halted)
        sweep.record.launches.append(self._entry)
        self._update_record(executor)
        try:
            files = {name: file for planned in sweep.plan for name, file in planned.files.items()}
            writer.write_record(sweep.record, files)
        except OSError as error:
            raise writer.unwritable(error) from None
        for warning in (*failing_references(sweep), *setting_warnings(sweep)):
            self.recorder.tell(warning)
        writer.journal.reserve_space()

    def tick(self) -> None:
        recorder = self.recorder
        recorder.writer.tick()
        self.blocking.beat()
        if self.blocking.warning:
            recorder.tell(self.blocking.warning)
        if self.complete and self.executor:  # The last line shown must have the final count.
            self.progress.retries = self.executor.status().retries
        self.on_progress(self.progress)
        if recorder.record_changed and self.executor:
            recorder.record_changed = False
            self._update_record(self.executor)
            recorder.writer.update_record(self.sweep.record)

    def winding_down(self, executor: Executor) -> bool:
        return bool(self.halted) or (self.recorder.stranded and not executor.has_jobs())

    def on_outage(self, model: str, notice: str | None) -> None:
        if notice:
            self.recorder.writer.log.warning("outage", model=model, message=notice)
        else:
            self.recorder.writer.log.info("outage over", model=model)
        super().on_outage(model, notice)

    def _end(self, executor: Executor) -> None:
        recorder, writer, progress = self.recorder, self.recorder.writer, self.progress
        writer.drain()
        progress.scored -= writer.unstored
        if writer.failure:
            self.check_limits()
        if self.halted and not self.complete:
            recorder.stop(self.halted, tell=self.tell_halt)
        self._entry.ended, self._entry.stopped = now(), recorder.stopped
        writer.log.info("ended", scored=progress.scored, spent=progress.spent)
        self._update_record(executor)
        writer.update_record(self.sweep.record)
        self.on_progress(progress)

    def _update_record(self, executor: Executor) -> None:
        entry, status = self._entry, executor.status()
        self.progress.retries = status.retries
        entry.peak_in_flight, entry.endpoints = status.peak_in_flight, status.endpoints
        entry.workers, entry.peaks = status.workers, dict(status.peaks)
        entry.cpu_seconds = time.process_time() - self._cpu_before + status.workers_cpu_seconds
        for planned in self.sweep.plan:
            if any(model.endpoint.name in status.simulated for model in planned.models.values()):
                planned.setup.simulated = True
