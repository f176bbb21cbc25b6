"""A launch's books: each reply, row and error goes to the store, and into the running totals."""

from collections import Counter
from collections.abc import Callable, Sequence
from typing import NamedTuple

from tausweep.messages import Json
from tausweep.store.journal import cost_of
from tausweep.store.parts import Row
from tausweep.store.schema import CALL, EPISODES, MESSAGE
from tausweep.store.writer import RunWriter
from tausweep.sweep.plan import Job, Planned
from tausweep.sweep.progress import Allowance, Progress

_FAILURES_ALIKE = 10
_EPISODES_WITHOUT_CALLS = 5
_REWARD, _COST, _DURATION, _MESSAGES, _CALLS = map(
    EPISODES.get_field_index, ("reward", "priced_cost", "duration", "messages", "calls")
)
_BY, _MODEL = map(CALL.get_field_index, ("by", "model"))
_TOOL_CALLS = MESSAGE.get_field_index("tool_calls")


class Summary(NamedTuple):
    """What the books need of a row."""

    passed: bool
    cost: float
    seconds: float
    called_tools: bool
    models: set[tuple[str, str | None]]


def summarise(row: Row) -> Summary:
    called = any(message[_TOOL_CALLS] for message in row[_MESSAGES])
    models = {(call[_BY], call[_MODEL]) for call in row[_CALLS]}
    return Summary(row[_REWARD] == 1, row[_COST], row[_DURATION], called, models)


class Books:
    """The `Ledger` of a launch. Under Ray, the driver keeps it for all the workers."""

    def __init__(
        self,
        writer: RunWriter,
        plan: Sequence[Planned],
        allowance: Allowance,
        notify: Callable[[str], None],
    ) -> None:
        self.writer, self.allowance, self._notify = writer, allowance, notify
        self.progress: Progress = allowance.progress
        self.stopped: list[str] = []
        """Why some or all of the plan was not played."""
        self.halted: str | None = None
        """Once set, no more requests may be sent."""
        self.withheld: str | None = None
        """Why the last episode that could have started did not."""
        self.on_halt: Callable[[str], None] = lambda reason: None
        self.on_their_way: Callable[[], int] = lambda: 0
        self.learned_models = False
        self._scored = Counter({planned: len(planned.stored) for planned in plan})
        self._failures: dict[Planned, list[str]] = {}
        self._silent: dict[Planned, int] = dict.fromkeys(plan, 0)
        self._told: set[str] = set()

    def tell(self, message: str, about: str | None = None) -> None:
        """Say something to the user, once."""
        if (about or message) not in self._told:
            self._told.add(about or message)
            self.writer.log.warning("notice", message=message)
            self._notify(self.writer.redact(message))

    def stop(self, reason: str) -> None:
        if reason not in self._told:
            self.stopped.append(self.writer.redact(reason))
            self.tell(reason)

    def halt(self, reason: str) -> None:
        if self.halted is None:
            self.halted = reason
            self.on_halt(reason)

    def check_limits(self) -> None:
        if failure := self.writer.failure:
            self.halt(
                f"{self.writer.path} cannot be written ({failure.strerror}): make room there."
            )
        elif reason := self.allowance.forbids_requests(self.on_their_way()):
            self.halt(reason)

    def may_start(self) -> bool:
        self.withheld = self.allowance.forbids_start()
        return not (self.withheld or self.halted or self.writer.behind)

    def passed_over(self, job: Job, reason: str) -> None:
        self.stop(reason)

    def began(self, episode_id: str) -> list[bytes]:
        """An episode starts. Gives the journal's lines for it."""
        progress, recalled = self.progress, self.writer.recall(episode_id)
        progress.in_flight += 1
        progress.peak_in_flight = max(progress.peak_in_flight, progress.in_flight)
        if recalled:
            self.allowance.episode_began(cost_of(recalled))
        return recalled

    def replied(self, episode_id: str, line: bytes, model: str, cost: float | None) -> None:
        journal = self.writer.journal
        journal.append(episode_id, line)
        self.progress.requests += 1
        if cost is None:
            self._unpriced(model)
        else:
            self.progress.spent += cost
        if journal.failure or self.allowance.budget:
            self.check_limits()

    def _unpriced(self, model: str) -> None:
        self.progress.unpriced += 1
        unknown = f"The cost of {model} is unknown, as it has no price or reports no usage"
        if self.allowance.budget:
            self.halt(
                f"{unknown}, so --budget cannot be kept: fix that, or resume with --budget none."
            )
        else:
            self.tell(f"{unknown}. Prices can be given in a sweep file.")

    def scored(self, planned: Planned, row: Row) -> None:
        self.writer.store(row)
        self.count(planned, summarise(row))

    def count(self, planned: Planned, summary: Summary) -> None:
        progress = self.progress
        progress.in_flight -= 1
        progress.scored += 1
        progress.finished += 1
        progress.passed += summary.passed
        self.allowance.episode_ended(summary.cost, summary.seconds)
        self._scored[planned] += 1
        reported = planned.setup.reported_models
        for by, model in summary.models:
            if model and model not in reported.setdefault(by, []) and len(reported[by]) < 20:
                reported[by].append(model)
                self.learned_models = True
        if planned in self._silent:
            self._watch_for_calls(planned, summary.called_tools)

    def unscored(self, job: Job, entry: Json | None, paid: float) -> None:
        self.progress.in_flight -= 1
        self.allowance.episode_ended(paid, None)
        if entry is None:
            return
        self.progress.unscored += 1
        self.writer.record_error(entry)
        if entry["type"] in ("EndpointError", "ModelError"):
            return  # said once, when the endpoint stops
        if not self._scored[job.planned]:
            self._failures.setdefault(job.planned, []).append(entry["error"])
        if entry["type"] not in self._told:
            where = f"{entry['domain']} task {entry['task_id']}, trial {entry['trial']}"
            cause = (
                f"\n{entry['traceback'].rstrip()}" if entry["traceback"] else f" {entry['error']}"
            )
            self.tell(f"Not scored ({where}; all are in errors.jsonl):{cause}", entry["type"])

    def doomed(self, planned: Planned) -> str | None:
        """The reason to give up on a setup whose episodes all fail, if they do."""
        failures = self._failures.get(planned, ())
        if self._scored[planned] or len(failures) < _FAILURES_ALIKE:
            return None
        measured = planned.setup.measured
        commonest = Counter(failures).most_common(1)[0][0]
        return f"No episode of {measured.label} on {measured.domain} could be scored: {commonest}"

    def _watch_for_calls(self, planned: Planned, called_tools: bool) -> None:
        self._silent[planned] += 1
        if called_tools or "agent" not in planned.models:
            del self._silent[planned]
        elif self._silent[planned] == _EPISODES_WITHOUT_CALLS:
            self.tell(
                f"Warning: {planned.setup.measured.label} made no tool call in its first "
                f"{_EPISODES_WITHOUT_CALLS} episodes. Its server may lack a tool parser: check "
                "with `tausweep run --probe`."
            )
