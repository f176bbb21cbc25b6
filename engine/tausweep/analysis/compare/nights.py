"""A night against the history before it: its baselines, when it may stop, and its verdict."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from tausweep.analysis.compare.comparison import Classify, Comparison, compare_pairs, pooled_tally
from tausweep.analysis.compare.gate import Gate
from tausweep.analysis.compare.pairing import Pair, paired
from tausweep.analysis.compare.sequential import Design
from tausweep.analysis.compare.significance import Outcome, differences
from tausweep.analysis.names import titles
from tausweep.analysis.pass_k import Tally
from tausweep.analysis.tables.groups import Group, load_groups
from tausweep.store import differences as setups
from tausweep.store.history import History, Night
from tausweep.store.reader import load_run
from tausweep.store.record import Setup

WINDOW = 7
_MOST_SEARCHED = 30
_GATED = ("code.", "reported_models.", "hashes.policy", "hashes.prompts", "hashes.tools")
_SEEDS = ("seed", "rules.seed")


def line_changes(old: Setup, new: Setup) -> list[str]:
    """What starts a new line: other settings, tasks or data.

    Edits to code, policies and prompts, and a provider's new snapshot, are what the gate is for.
    """
    found = [
        str(each)
        for each in setups.differences(old, new)
        if not (each.field.startswith(_GATED) or each.field.endswith(".code"))
        and each.field not in _SEEDS
    ]
    return found + ["other tasks are chosen"] * (set(old.task_ids) != set(new.task_ids))


@dataclass(frozen=True)
class Judged:
    groups: list[Group]
    comparison: Comparison | None
    """The comparison is None if no group has anything to be compared with."""
    new_lines: dict[Group, str]
    """Why each of these has no baseline."""
    regressed: list[str]
    """These are the ids of setups."""
    warnings: list[str]
    pairs: Sequence[Pair] = ()
    """The groups behind each of the comparison's pairs."""


class Baselines:
    """The nights before `night` that passed or were accepted, and its pinned reference."""

    def __init__(self, history: History, night: Night) -> None:
        self._history, self._gate = history, Gate(**night.gate)
        before = history.nights[: history.nights.index(night)]
        good = [each for each in before if each.outcome in ("passed", "accepted")]
        self._good = good[::-1][:_MOST_SEARCHED]
        self._loaded: dict[str, list[Group]] = {}
        self._warnings: list[str] = []
        self.reference = load_groups(load_run(night.reference)) if night.reference else []

    def rolling(self, setup: Setup) -> list[Group]:
        """Give a line's last nights, oldest first, back to one whose fall was accepted."""
        found: list[Group] = []
        for night, groups in self._nights():
            found[:0] = alike = _alike(groups, setup)
            if len(found) == WINDOW or any(each.setup.id in night.regressed for each in alike):
                break
        return found

    def settled(self, setup: Setup, successes: Sequence[int], trials: int, of: int) -> str | None:
        """Why a setup need not go on after these whole trials. The night has `of` setups."""
        design = self._design(setup.trials, of)
        after = Tally(np.array(successes), np.full(len(successes), trials))
        ruled_out = []
        for groups in filter(None, (self.rolling(setup), _alike(self.reference, setup))):
            before = pooled_tally([group.only(setup.task_ids) for group in groups])
            found = differences(before, after)[0]
            if design.outcome(found, trials, float(before.trials.mean())) == "regressed":
                return "a fall is established"
            ruled_out.append(design.rules_out(found.difference, found.standard_error))
        if ruled_out and all(ruled_out):
            return f"a fall of {self._gate.detect:g} is ruled out"
        return None

    def judge(self, groups: list[Group], classify: Classify | None = None) -> Judged:
        pairs, new_lines, names = list[Pair](), {}, titles(groups)
        for group in groups:
            if rolling := self.rolling(group.setup):
                pairs.append(paired(rolling, group, shared=True))
            else:
                new_lines[group] = self._why_new(group.setup)
            if pinned := _alike(self.reference, group.setup):
                pairs.append(replace(paired(pinned, group, shared=True), pinned=True))
            elif self.reference:
                self._warnings.append(f"The reference has no agent like {names[group]}.")
        if not pairs:
            return Judged(groups, None, new_lines, [], self._warnings)

        def retest(pair: Pair) -> Outcome:
            setup, before = pair.candidate.setup, pooled_tally(pair.baselines)
            design = self._design(setup.most_trials, len(groups))
            found = differences(before, pair.candidate.tally)[0]
            return design.outcome(found, setup.trials, float(before.trials.mean()))

        runs = [*self._loaded.values(), self.reference, groups]
        found = compare_pairs(pairs, runs, self._gate, classify, retest)
        failed = (p.candidate.setup.id for p, c in zip(pairs, found.pairs, strict=True) if c.failed)
        return Judged(groups, found, new_lines, [*dict.fromkeys(failed)], self._warnings, pairs)

    def _design(self, trials: int, setups: int) -> Design:
        return Design(self._gate, trials, setups * (2 if self.reference else 1))

    def _nights(self) -> Iterator[tuple[Night, list[Group]]]:
        """Newest first, each read when it is first needed."""
        for night in self._good:
            if night.name not in self._loaded:
                kept = self._history.has_run(night)
                groups = load_groups(load_run(self._history.run_of(night))) if kept else []
                self._loaded[night.name] = groups
                if not all(group.complete for group in groups):
                    self._warnings.append(f"The baseline leaves out the incomplete {night.name}.")
            yield night, self._loaded[night.name]

    def _why_new(self, setup: Setup) -> str:
        groups = next((groups for _, groups in self._nights() if groups), [])
        if not groups:
            return "no earlier night has passed"
        changes = min((line_changes(group.setup, setup) for group in groups), key=len)
        # A model's name is also the default label, and need not be said twice.
        changes = [each for each in changes if not each.startswith("label ")] or changes
        return setups.listed(changes, most=2) or "its earlier nights are incomplete"


def _alike(groups: Sequence[Group], setup: Setup) -> list[Group]:
    """The one group of a run that is on this setup's line, if there is one."""
    found = [each for each in groups if each.complete and not line_changes(each.setup, setup)]
    return sorted(found, key=lambda each: each.setup.id != setup.id)[:1]
