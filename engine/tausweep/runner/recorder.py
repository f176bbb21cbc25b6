"""The recorder puts each reply, row and error in the store, and in the running totals."""

from collections import Counter, defaultdict
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

from tausweep.episode.outcomes import UNMETERED, Flag
from tausweep.errors import AgentDown, UsageError
from tausweep.plan.planner import PlannedSetup
from tausweep.runner.fail_fast import FailFast
from tausweep.runner.job.attempt import EpisodeJob
from tausweep.runner.job.base import Unscored
from tausweep.runner.progress import Progress
from tausweep.runner.stopping import Looks
from tausweep.runner.supervisor import Supervisor
from tausweep.store.journal import Journal
from tausweep.store.parts import Row
from tausweep.store.reader import Run
from tausweep.store.writer import RunWriter

_MOST_MODEL_IDS = 20


class RowSummary(NamedTuple):
    """What the recorder needs of a row."""

    passed: bool
    cost: float
    seconds: float
    called_tools: bool
    models: set[tuple[str, str | None]]
    unmetered: frozenset[str]


def summarise(row: Row) -> RowSummary:
    called = any(message.tool_calls for message in row.messages)
    models = {(call.by, call.model) for call in row.calls}
    unmetered = UNMETERED.intersection(row.flags)
    return RowSummary(row.reward == 1, row.priced_cost, row.duration, called, models, unmetered)


class Recorder:
    """The `JobRecorder` of a launch. Under Ray, the driver has one for all the workers."""

    def __init__(
        self,
        writer: RunWriter,
        plan: Sequence[PlannedSetup],
        supervisor: Supervisor,
        looks: Mapping[PlannedSetup, Looks],
    ) -> None:
        self.writer, self.supervisor, self._looks = writer, supervisor, looks
        self.progress, self.budget = supervisor.progress, supervisor.budget
        self.stopped: list[str] = []
        """Why some or all of the plan was not run."""
        self.record_changed = False
        self.on_began: Callable[[], None] = lambda: None
        self._fail_fast = FailFast(plan)
        self._served: defaultdict[str, set[str]] = defaultdict(set)
        """For each model that is asked for, the ids that its replies have named."""
        for planned in plan:
            for by, model in planned.models.items():
                self._served[model.name].update(planned.setup.reported_models.get(by, ()))
        self._in_flight: Counter[PlannedSetup] = Counter()
        self._given_up: set[PlannedSetup] = set()
        self._told: set[str] = set()
        self._priced = {m.name: m.priced for planned in plan for m in planned.models.values()}

    def tell(self, message: str, about: str | None = None) -> None:
        """Say something to the user, once."""
        if (about or message) not in self._told:
            self._told.add(about or message)
            self.writer.log.warning("notice", message=message)
            self.supervisor.notify(self.writer.redact(message))

    def stop(self, reason: str, *, tell: bool = True) -> None:
        if reason not in self._told:
            self.stopped.append(self.writer.redact(reason))
            if tell:
                self.tell(reason)
            else:
                self.writer.log.warning("notice", message=reason)

    @property
    def stranded(self) -> bool:
        """Every episode in flight belongs to a setup that has been given up."""
        return all(planned in self._given_up for planned, count in self._in_flight.items() if count)

    def give_up(self, planned: PlannedSetup, reason: str) -> None:
        if planned not in self._given_up:
            self._given_up.add(planned)
            self.stop(reason)

    def model_stopped(self, job: EpisodeJob, reason: str) -> None:
        self.give_up(job.planned, reason)

    def skips(self, job: EpisodeJob) -> bool:
        # An episode in flight may yet show that a failing setup works.
        if not self._in_flight[job.planned] and (
            reason := self._fail_fast.reason_to_stop(job.planned)
        ):
            self.give_up(job.planned, reason)
        looks = self._looks.get(job.planned)
        if looks and not self._in_flight[job.planned] and (spared := looks.look(job.trial)):
            self.progress.planned -= spared
            self.record_changed = True
        return job.planned in self._given_up or job.trial >= job.planned.setup.trials

    def may_start(self, job: EpisodeJob) -> bool:
        if (looks := self._looks.get(job.planned)) and looks.holds(job.trial):
            return False
        held = self.supervisor.halted or self.writer.behind or self.budget.forbids_start()
        return not (held or self._fail_fast.reason_to_stop(job.planned))

    def began(self, job: EpisodeJob) -> list[bytes]:
        self.progress.in_flight += 1
        self._in_flight[job.planned] += 1
        self.on_began()
        return self.writer.journal.loaded.pop(job.id, [])

    def replied(
        self, job_id: str, line: bytes, model: str, served: str | None, cost: float | None
    ) -> None:
        self.supervisor.keep(job_id, line)
        if model:  # A tool's fetched result has none.
            self.progress.requests += 1
        if served and served not in self._served[model]:
            self._newly_served(model, served)
        if cost is None:
            self._unpriced(model)
        else:
            self.progress.spent += cost
        if self.budget.dollars:
            self.supervisor.check_limits()

    def scored(self, job: EpisodeJob, result: Row) -> None:
        self.writer.store(result)
        self.count(job, summarise(result))

    def count(self, job: EpisodeJob, summary: RowSummary) -> None:
        planned, progress = job.planned, self.progress
        if looks := self._looks.get(planned):
            looks.scored(job.task.id, job.trial, summary.passed)
        progress.in_flight -= 1
        progress.scored += 1
        progress.finished += 1
        progress.passed += summary.passed
        self._in_flight[planned] -= 1
        self.budget.episode_scored(summary.cost, summary.seconds)
        for flag in summary.unmetered:
            self._unmetered(planned, "agent" if flag == Flag.UNMETERED_AGENT else "customer")
        for by, model in summary.models:
            reported = planned.setup.reported_models.setdefault(by, [])
            if model and model not in reported and len(reported) < _MOST_MODEL_IDS:
                reported.append(model)
                self.record_changed = True
        if warning := self._fail_fast.scored(planned, summary.called_tools):
            self.tell(warning)

    def unscored(self, job: EpisodeJob, outcome: Unscored) -> None:
        self.progress.in_flight -= 1
        self._in_flight[job.planned] -= 1
        if outcome.retryable:
            self.writer.journal.loaded[job.id] = outcome.lines
        if (entry := outcome.entry) is None:
            return
        self.progress.unscored += 1
        self.writer.record_error(entry)
        if entry["type"] == AgentDown.__name__:
            self.give_up(job.planned, entry["error"])
        if job.planned not in self._given_up:
            self._fail_fast.failed(job.planned, entry["error"])
            where = f"{entry['domain']} task {entry['task_id']}, trial {entry['trial']}"
            cause = f"\n{entry['traceback']}" if entry["traceback"] else f" {entry['error']}"
            self.tell(f"Not scored ({where}; see errors.jsonl):{cause.rstrip()}", entry["type"])

    def _newly_served(self, asked: str, served: str) -> None:
        known = self._served[asked]
        if known:
            self.tell(
                f"The provider switched {asked} from {', '.join(sorted(known)):.200} to "
                f"{served:.100}, so the score will mix them. If that is not meant, stop the run "
                "and start a new one.",
                about=f"{asked} switched",
            )
        if len(known) < _MOST_MODEL_IDS:
            known.add(served)

    def _unmetered(self, planned: PlannedSetup, role: str) -> None:
        self.progress.unpriced += 1
        unknown = (
            f"The cost is unknown, as the {role} of {planned.setup.measured.label} answers without "
            "calling view.model, and calls made any other way cannot be seen."
        )
        if not self.budget.dollars:
            self.tell(unknown)
        elif role == "agent" and "agent" in planned.models:
            self.supervisor.halt(
                f"{unknown} So --budget cannot be enforced: resume with --budget none."
            )
        else:
            self.tell(f"{unknown} --budget does not cover them.")

    def _unpriced(self, model: str) -> None:
        self.progress.unpriced += 1
        priced = self._priced.get(model)  # None for a model that a user's own agent chose
        cause = "it has no price" if priced is False else "a reply has no token counts, or no price"
        unknown = f"The cost of {model} is unknown, as {cause}"
        if self.budget.dollars:
            self.supervisor.halt(
                f"{unknown}, so --budget cannot be enforced: resume with --budget none."
            )
        elif priced:
            self.tell(f"{unknown} at its service tier.")
        else:
            endpoint, _, name = model.partition("/")
            self.tell(
                f"{unknown}. To give one, add this under [endpoints.{endpoint}.prices] in a sweep "
                f'file, in dollars per million tokens: "{name}" = {{ input = 1, output = 4 }}'
            )


def load_progress(
    run: Run,
    journal: Journal,
    plan: Sequence[PlannedSetup],
    progress: Progress,
    looks: Mapping[PlannedSetup, Looks],
) -> None:
    """Mark the episodes that are stored, and count all that has been paid."""
    by_id = {planned.setup.id: planned for planned in plan}
    columns = ["episode_id", "setup", "task_id", "trial", "reward", "priced_cost", "cost"]
    journalled = []
    for part in run.parts:
        table = run.read_part(part, columns)
        rows = zip(*(table[name].to_pylist() for name in columns), strict=True)
        for episode, setup, task, trial, reward, cost, whole_cost in rows:
            planned = by_id.get(setup)
            if planned is None or planned.stored.get(task, 0) >> trial & 1:
                raise UsageError(f"{part} has a repeated or foreign episode: remove that file.")
            planned.stored[task] = planned.stored.get(task, 0) | 1 << trial
            if planned in looks:
                looks[planned].scored(task, trial, reward == 1)
            progress.scored += 1
            progress.passed += reward == 1
            progress.spent += cost
            progress.unpriced += whole_cost is None
            if journal.loaded.pop(episode, None):
                journalled.append(episode)
    journal.release(journalled)
    progress.count_journalled(journal)
