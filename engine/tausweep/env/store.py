"""An environment's finished rollouts, as a run folder."""

import atexit
import secrets
import threading
import time
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from tausweep.config.settings import Settings
from tausweep.episode.conversation import Conversation
from tausweep.episode.outcomes import Flag
from tausweep.episode.reward import Score
from tausweep.errors import UsageError
from tausweep.messages import Call
from tausweep.models.client import Client
from tausweep.plan.cost.rates import record_rates
from tausweep.plan.planner import PlannedSetup
from tausweep.runner.job.rows import make_row
from tausweep.store.record import LaunchRecord, Record
from tausweep.store.writer import RunWriter, check_is_free, now
from tausweep.version import __version__


class RolloutStore:
    """Any thread may call this.

    The run's plan grows with each rollout begun, so one that is abandoned shows as not scored.
    """

    def __init__(
        self, path: Path, settings: Settings, planned: PlannedSetup, client: Client
    ) -> None:
        if (path / "run.json").exists():
            raise UsageError(f"{path} already holds a run: give each Environment its own out.")
        check_is_free(path)
        self._planned, self._client = planned, client
        self._setup = planned.setup.model_copy(deep=True)
        self._record = Record(
            id=secrets.token_hex(8),
            version=__version__,
            created=now(),
            origin="environment",
            settings=settings.model_dump(mode="json", exclude_unset=True, exclude={"out"}),
            setups=[self._setup],
            launches=[LaunchRecord(version=__version__, started=now())],
        )
        record_rates(self._record, [planned])
        self._begun: Counter[str] = Counter()
        self._stored: Counter[str] = Counter()
        self._lock, self._closed = threading.Lock(), False
        self._writer = RunWriter(path, client.redact)
        try:
            self._writer.write_record(self._record, planned.files)
        except OSError as error:
            self._writer.close()
            raise self._writer.unwritable(error) from None
        atexit.register(self.close)

    def began(self, task_id: str) -> None:
        with self._lock:
            if not self._closed:
                self._plan(task_id, self._begun[task_id] + 1)

    def finished(
        self, conversation: Conversation, score: Score, calls: Sequence[Call], started: float
    ) -> None:
        """Forks share a trial, so a task's rollouts are numbered in the order that they end."""
        task_id = conversation.task.id
        conversation.flags.add(Flag.UNMETERED_AGENT)
        with self._lock:
            if self._closed:
                return
            trial = self._stored[task_id]
            self._stored[task_id] += 1
            self._plan(task_id, trial + 1)
            took = time.time() - started
            self._writer.store(
                make_row(
                    self._setup, trial, conversation, score, calls, started=started, duration=took
                )
            )
            self._writer.tick()

    def check(self) -> None:
        if self._writer.failure:
            raise self._writer.unwritable(self._writer.failure)

    def close(self) -> None:
        with self._lock:
            if self._closed:
                return
            self._closed = True
            atexit.unregister(self.close)
            self._record.launches[-1].ended = now()
            self._update_record()
            self._writer.close()
        self.check()

    def _plan(self, task_id: str, trials: int) -> None:
        setup, begun = self._setup, self._begun
        grows = task_id not in begun or trials > setup.trials
        begun[task_id] = max(begun[task_id], trials)
        if grows:
            setup.task_ids = [each for each in self._planned.setup.task_ids if each in begun]
            setup.trials = max(setup.trials, trials)
            self._update_record()

    def _update_record(self) -> None:
        endpoints = (model.endpoint.name for model in self._planned.models.values())
        self._setup.simulated = not self._client.simulated.isdisjoint(endpoints)
        self._writer.update_record(self._record)
