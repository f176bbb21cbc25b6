"""A judge's labels for a run's failures, in `triage/faults.parquet`.

Each judge's answers are kept apart, by question, so that none is paid for twice.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq
from filelock import FileLock, Timeout

from tausweep.analysis.tables.groups import Group
from tausweep.config.settings import ModelSettings
from tausweep.errors import UsageError
from tausweep.plan.fingerprint import digest
from tausweep.replay.stored import find_domain
from tausweep.runner.batch import Batch, BatchJob, Syncer, providers_for
from tausweep.runner.job.call_log import CallLog
from tausweep.runner.job.rows import call_rows
from tausweep.runner.process.signals import run_with_signals
from tausweep.runner.progress import Progress
from tausweep.store.journal import Journal
from tausweep.store.parts import write_table
from tausweep.store.schema import EPISODES
from tausweep.text import well_formed
from tausweep.triage import judge as fault_judge
from tausweep.triage.prompts import FaultPrompts
from tausweep.triage.run import KEYS, annotate, failures, table_of, unwritable
from tausweep.world.rules import Rules

_LABEL = [(name, pa.string()) for name in fault_judge.FaultLabel._fields]
_PAID = [EPISODES.field("cost"), EPISODES.field("calls")]
FAULTS = pa.schema([*map(EPISODES.field, KEYS), ("judge", pa.string()), *_LABEL, *_PAID])
_ANSWERS = pa.schema([("question", pa.string()), *_LABEL, *_PAID])
_MOST_REQUESTS = 4


@dataclass(frozen=True)
class Labelled:
    judge: str
    table: pa.Table
    unlabelled: int
    requests: int
    """These are the requests that the judge answered in this launch."""
    cost: float | None
    causes: list[str]
    interrupted: bool


class FaultJudge:
    """Making one spends and writes nothing, so that a bad flag costs nothing."""

    def __init__(self, groups: Sequence[Group], judge: str, limits: Mapping[str, Any]) -> None:
        self.groups, self.run = groups, groups[0].run
        self.providers = providers_for(self.run, limits)
        judge_settings = ModelSettings(model=judge)
        self.model = self.providers.model(judge_settings, fault_judge.PARAMS, Rules())
        self.providers.check_price(self.model)
        names = {group.setup.measured.domain for group in groups}
        self.prompts = {name: FaultPrompts(find_domain(self.run, name)) for name in names}
        self.folder = self.run.path / "triage" / "judges" / digest(self.model.name)
        self.answers: dict[str, tuple[Any, ...]] = {}
        """Each question maps to its label, its cost and its calls."""
        self.questions: list[tuple[tuple[Any, ...], str]] = []
        """This pairs each failure's keys with the hash of its question."""

    def label(self) -> Labelled:
        try:
            (self.folder / "journal").mkdir(parents=True, exist_ok=True)
            with FileLock(self.folder / ".lock", blocking=False):
                return self._label(Journal(self.folder / "journal"))
        except Timeout:
            raise UsageError(
                f"Another process is asking {self.model.name} about {self.run.location}: wait for "
                "it to end, or stop it first."
            ) from None
        except OSError as error:
            raise unwritable(self.folder, error) from None

    def _label(self, journal: Journal) -> Labelled:
        try:
            progress = self._load_answers(journal)
            jobs = self._jobs()
            batch = Batch(
                self.providers,
                journal,
                jobs,
                progress=progress,
                requests_each=_MOST_REQUESTS,
                on_tick=Syncer(journal),
            )
            run_with_signals(batch)
            # After an early stop, the rest may still have answers from before.
            for _ in jobs:
                pass
            rows = [(question, *answer) for question, answer in self.answers.items()]
            write_table(self.folder, "answers.parquet", table_of(rows, _ANSWERS))
            journal.rotate()
            journal.release(self.answers)
        finally:
            journal.close()
        table = self._table()
        unlabelled = len(self.questions) - table.num_rows
        # A judge that labelled nothing does not displace one that did.
        if table.num_rows or not unlabelled:
            annotate(self.run, "faults.parquet", table)
        return Labelled(
            judge=self.model.name,
            table=table,
            unlabelled=unlabelled,
            requests=batch.progress.requests,
            cost=batch.progress.cost,
            causes=batch.causes() if unlabelled else [],
            interrupted=bool(batch.interruptions),
        )

    def _load_answers(self, journal: Journal) -> Progress:
        file, progress = self.folder / "answers.parquet", Progress()
        try:
            rows = pq.read_table(file, schema=_ANSWERS).to_pylist() if file.exists() else []
        except pa.ArrowException as error:
            raise UsageError(
                f"{file} is damaged ({str(error).splitlines()[0]}): restore it from a copy, or "
                "remove it to ask again."
            ) from None
        for row in rows:
            question, *answer = row.values()
            journal.loaded.pop(question, None)
            progress.spent += sum(call["cost"] or 0.0 for call in row["calls"])
            progress.unpriced += sum(call["cost"] is None for call in row["calls"])
            self.answers[question] = (*answer[:-1], [tuple(c.values()) for c in row["calls"]])
        return progress

    def _jobs(self) -> Iterator[BatchJob | None]:
        setups = {group.setup.id: group.setup for group in self.groups}
        asked = set(self.answers)
        for row, task in failures(self.groups, ("stop", "checks", "messages")):
            setup = setups[row["setup"]]
            prompts = self.prompts[setup.measured.domain]
            intro, context = well_formed(prompts.about(setup, task, row))
            question = digest([prompts.templates, intro, context])
            self.questions.append((tuple(row[key] for key in KEYS), question))
            if question in asked:
                yield None
                continue
            asked.add(question)
            episode = *setup.measured.played, task.id, row["trial"]
            work = partial(self._ask, prompts, intro, context)
            yield BatchJob(question, {"judge": self.model}, episode, work)

    async def _ask(self, prompts: FaultPrompts, intro: str, context: str, calls: CallLog) -> None:
        label = await fault_judge.label(calls, prompts, intro, context)
        cost = None if any(call.cost is None for call in calls.made) else calls.paid
        self.answers[calls.episode_id] = well_formed((*label, cost, call_rows(calls.made, ())))

    def _table(self) -> pa.Table:
        """Where episodes share a question, the first carries its cost."""
        rows, billed = [], set()
        for keys, question in sorted(self.questions, key=lambda pair: pair[0][1:]):
            if answer := self.answers.get(question):
                paid = (0.0, []) if question in billed else answer[-2:]
                billed.add(question)
                rows.append((*keys, self.model.name, *answer[:-2], *paid))
        return table_of(rows, FAULTS)
