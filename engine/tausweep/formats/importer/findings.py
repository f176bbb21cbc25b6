"""This module counts where the file and our rescoring differ, and what could not be scored."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np

from tausweep.analysis.pass_k import pass_hat
from tausweep.analysis.scores import by_k
from tausweep.analysis.tables.groups import SUCCESS
from tausweep.episode.outcomes import Flag
from tausweep.formats.importer.episode import NOT_JSON, Replayed, UnscoredRecording
from tausweep.messages import Json
from tausweep.report.blocks import count, some
from tausweep.store.record import Setup
from tausweep.world.task import Task


@dataclass
class Findings:
    drops_errors: bool
    disagreements: list[Json] = field(default_factory=list)
    exceptions: Counter[str] = field(default_factory=Counter)
    """The key is our `stop` where the exception was the agent's, and otherwise `unscored`."""
    unfinished: int = 0
    not_json: int = 0
    flags: Counter[str] = field(default_factory=Counter)
    observations: int = 0
    differing: Counter[str] = field(default_factory=Counter)
    cut: int = 0
    unjudged: int = 0
    changed_instructions: list[str] = field(default_factory=list)
    changed_criteria: list[str] = field(default_factory=list)
    remarks: list[str] = field(default_factory=list)
    episodes: int = 0
    _compared: int = 0
    _rewarded: Counter[str] = field(default_factory=Counter)
    _passed: Counter[str] = field(default_factory=Counter)

    def add_task(self, then: Task, now: Task) -> None:
        if then.instruction != now.instruction:
            self.changed_instructions.append(now.id)
        if _criteria(then) != _criteria(now):
            self.changed_criteria.append(now.id)

    def add(self, episode: Json, outcome: Replayed | UnscoredRecording) -> None:
        task_id, recorded, raised = episode["task_id"], episode["reward"], episode.get("error")
        self.episodes += 1
        if recorded is not None:
            self._rewarded[task_id] += 1
            self._passed[task_id] += recorded >= SUCCESS
        if raised is not None:
            self.exceptions[episode.get("stop") or "unscored"] += 1
        if isinstance(outcome, UnscoredRecording):
            self.not_json += outcome.cause == NOT_JSON
            self.unfinished += raised is None and outcome.cause != NOT_JSON
            return
        self.flags.update(outcome.flags)
        self.observations += outcome.observations
        self.differing.update(outcome.differing)
        self._compared += recorded is not None
        self.cut += outcome.cut
        self.unjudged += outcome.unjudged
        if recorded is not None and (recorded >= SUCCESS) != (outcome.score.reward >= SUCCESS):
            rewards = {"recorded": recorded, "reward": outcome.score.reward}
            self.disagreements.append({"task_id": task_id, "trial": episode["trial"], **rewards})

    def recorded_pass_hat(self, setup: Setup) -> dict[int, float]:
        """Compute pass^k from the file's own rewards, as the harness that wrote it does."""
        tried = [self._rewarded[id] if self.drops_errors else setup.trials for id in setup.task_ids]
        passed = [self._passed[id] for id in setup.task_ids]
        return by_k(pass_hat(np.array(passed), np.array(tried)))

    def notes(self, setup: Setup) -> Iterator[str]:
        yield from self._rewards(setup)
        yield from self._exceptions()
        if absent := setup.planned - self.episodes:
            yield f"The file lacks {count(absent, 'episode')} of its tasks and trials."
        if self.unfinished:
            yield f"The score leaves out {count(self.unfinished, 'conversation')} with no end."
        yield from self._misread()
        if self.cut:
            yield (
                f"The file goes on after the edition's rules end {count(self.cut, 'episode')}, "
                "and the rest is ignored."
            )
        if self.differing:
            tools = some([f"{name} {times:,}" for name, times in self.differing.most_common()], 120)
            yield (
                f"{self.differing.total():,} of {count(self.observations, 'observation')} differ "
                f"from what today's tools and data give ({tools})."
            )
        if self.changed_instructions:
            yield f"Today's instruction differs in {_tasks(self.changed_instructions)}."
        if self.changed_criteria:
            yield f"Today's criteria, which we score by, differ in {_tasks(self.changed_criteria)}."
        if self.unjudged:
            yield (
                f"In {count(self.unjudged, 'episode')} the file has no verdict on one of today's "
                "statements for the judge, so the reward leaves that statement out and may be too "
                "high. `tausweep rescore RUN --judge MODEL` asks for them."
            )
        yield from self.remarks

    def _misread(self) -> Iterator[str]:
        if self.not_json:
            yield (
                f"Not scored: {count(self.not_json, 'episode')} with a call that ran, but whose "
                "arguments are not stored as JSON. Write them as JSON, and import the file again."
            )
        if leaked := self.flags[Flag.LEAKED_REASONING]:
            yield (
                f"In {count(leaked, 'episode')} a model's reasoning was passed on as speech "
                "(leaked_reasoning). A live run keeps it back, so this score is not comparable "
                "with a live run's."
            )
        if unparsed := self.flags[Flag.UNPARSED_CALL]:
            yield (
                f"In {count(unparsed, 'episode')} a call was left as text and never ran "
                "(unparsed_call), so the score may be low because of the server's parser."
            )

    def _rewards(self, setup: Setup) -> Iterator[str]:
        if figures := list(self.recorded_pass_hat(setup).items())[:8]:
            listed = ", ".join(f"pass^{k} {value:.3f}" for k, value in figures)
            yield f"By the file's own rewards, counted as upstream does: {listed}."
        differing = [
            f"task {each['task_id']} trial {each['trial']} ({each['recorded']:g} → "
            f"{each['reward']:g})"
            for each in self.disagreements
        ]
        if differing:
            listed = some(differing, 400)
            yield f"Rescoring disagrees on {count(len(differing), 'reward')}: {listed}."
        elif self._compared:
            yield f"Rescoring from the actions agrees on all of {count(self._compared, 'reward')}."

    def _exceptions(self) -> Iterator[str]:
        if not self.exceptions:
            return
        stops = {stop: n for stop, n in self.exceptions.items() if stop != "unscored"}
        named = ", ".join(f"{stop} {n:,}" for stop, n in sorted(stops.items()))
        upstream = "leaves out or fails" if self.drops_errors else "scored 0"
        yield (
            f"{count(self.exceptions.total(), 'episode')} ended in an exception or a time-out, "
            f"which upstream {upstream}. Plainly the agent's, and scored 0: "
            f"{sum(stops.values()):,}{named and f' ({named})'}. Not scored, and in errors.jsonl: "
            f"{self.exceptions['unscored']:,}."
        )


def _criteria(task: Task) -> list[Sequence[object]]:
    judged = task.judged if task.needs_judge else ()
    outputs = task.outputs if "outputs" in task.basis else ()
    return [list(part) for part in (task.actions, outputs, task.setup, task.assertions, judged)]


def _tasks(ids: Sequence[str]) -> str:
    return f"{count(len(ids), 'task')} ({some(ids, 60)})"
