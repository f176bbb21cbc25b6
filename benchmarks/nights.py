"""Whole histories of nightly runs, simulated: false alarms, power, episodes and bias.

Each history draws its own tasks, and plays equal nights against its rolling baseline. Nights that
fail stay out of that baseline, and nights that stop early bring it only the trials that they ran.
"""

import sys
from dataclasses import dataclass, replace

import numpy as np
from measuring import Targets
from numpy.typing import NDArray

from tausweep.analysis.compare.gate import Gate
from tausweep.analysis.compare.nights import WINDOW
from tausweep.analysis.compare.sequential import Design
from tausweep.analysis.pass_k import Z95, Floats

Z90 = 1.645
AIRLINE = (0.64, 0.86)
"""The Beta distribution of tasks' chances that fits τ-bench's recorded GPT-4o airline run."""


@dataclass(frozen=True)
class Case:
    trials: int = 8
    detect: float | None = 0.10
    tasks: int = 50
    shape: tuple[float, float] = AIRLINE
    fixed_gate: bool = False
    """Judge each night as `compare --gate` does."""


@dataclass(frozen=True)
class Nights:
    """One night of each history."""

    regressed: NDArray[np.bool_]
    trials: NDArray[np.int64]
    successes: NDArray[np.int64]
    bias: Floats
    covered: NDArray[np.bool_]


class Histories:
    def __init__(self, case: Case, count: int) -> None:
        self.case, self.draws = case, np.random.default_rng(0)
        self.chances = self.draws.beta(*case.shape, (count, case.tasks))
        self.successes = np.zeros((count, WINDOW, case.tasks), np.int64)
        self.trials = np.zeros((count, WINDOW), np.int64)
        self.successes[:, -1] = self.draws.binomial(case.trials, self.chances)
        self.trials[:, -1] = case.trials

    def play(self, fall: float = 0.0) -> Nights:
        """A night on which every task's chance shrinks in proportion, by `fall` on average."""
        case, everyone = self.case, np.arange(len(self.chances))
        chances = self.chances * (1 - fall / self.chances.mean(axis=1, keepdims=True))
        shape = (len(chances), case.trials, case.tasks)
        successes = (self.draws.random(shape, np.float32) < chances[:, None]).cumsum(axis=1)
        held = self.trials.sum(axis=1)
        change, error = changes(self.successes.sum(axis=1), held, successes)
        design = Design(Gate(detect=case.detect), case.trials)
        critical = np.array([design.critical(each) for each in held.tolist()])
        regressed = change < -(Z90 if case.fixed_gate else critical) * error
        settled = (regressed | design.rules_out(change, error)) & bool(case.detect)
        settled[:, -1] = True
        last = everyone, settled.argmax(axis=1)
        trials = last[1] + 1
        bias = successes[last].mean(axis=1) / trials - chances.mean(axis=1)
        covered = abs(change[last] + fall) <= Z95 * error[last]
        return Nights(regressed[last], trials, successes[last], bias, covered)

    def keep(self, nights: Nights) -> Nights:
        passed = ~nights.regressed
        for held, new in ((self.successes, nights.successes), (self.trials, nights.trials)):
            held[passed] = np.concatenate([held[passed, 1:], new[passed, None]], axis=1)
        return nights

    def baseline_bias(self) -> float:
        scores = self.successes.sum(axis=1).mean(axis=1) / self.trials.sum(axis=1)
        return float((scores - self.chances.mean(axis=1)).mean())


def changes(
    baseline: NDArray[np.int64], held: NDArray[np.int64], successes: NDArray[np.int64]
) -> tuple[Floats, Floats]:
    """`compare`'s change in pass^1 and its standard error, as history × look."""
    tasks, looks = baseline.shape[1], np.arange(1, successes.shape[1] + 1)
    before = held[:, None]
    change = successes.mean(axis=2) / looks - baseline.mean(axis=1, keepdims=True) / before
    pooled, both = successes + baseline[:, None], before + looks
    variance = (pooled * (both[..., None] - pooled)).sum(axis=2) / ((both - 1) * before * looks)
    return change, np.maximum(np.sqrt(variance), Z95 / np.minimum(before, looks)) / tasks


def simulate(case: Case, histories: int = 2000, nights: int = 30) -> dict[str, float]:
    """Power is that of a bad night after the last equal one."""
    played = Histories(case, histories)
    equal = [played.keep(played.play()) for _ in range(nights)]
    bad = {fall: [played.play(fall) for _ in range(5)] for fall in (0.10, 0.05)}

    def mean(these: list[Nights], name: str) -> float:
        return float(np.mean([getattr(each, name) for each in these]))

    return {
        "false alarms": mean(equal, "regressed"),
        "power at 10 points": mean(bad[0.10], "regressed"),
        "power at 5 points": mean(bad[0.05], "regressed"),
        "trials, equal night": mean(equal, "trials"),
        "trials, bad night": mean(bad[0.10], "trials"),
        "bias, equal night": mean(equal, "bias"),
        "bias, bad night": mean(bad[0.10], "bias"),
        "bias, baseline": played.baseline_bias(),
        "interval covers": mean(equal, "covered"),
    }


def main() -> None:
    targets, case = Targets(), Case()
    fixed = Case(detect=None, fixed_gate=True)
    cases = {
        "--detect 0.10": case,
        "--detect 0.05": replace(case, detect=0.05),
        "no --detect": replace(case, detect=None),
        **{f"compare --gate, {n} trials": replace(fixed, trials=n) for n in (8, 6, 5, 4)},
        **{f"no --detect, {n} trials": Case(n, None) for n in (6, 5)},
        "near the ceiling": replace(case, shape=(19, 1)),
        "115 tasks": replace(case, tasks=115),
        "20 tasks": replace(case, tasks=20),
    }
    found = {name: simulate(each) for name, each in cases.items()}
    for name, figures in found.items():
        print(f"{name}: " + "; ".join(f"{key} {value:.4f}" for key, value in figures.items()))
    ours, power = found["--detect 0.10"], "power at 10 points"
    lost = found["compare --gate, 8 trials"][power] - ours[power]
    targets.at_most("False alarms, %", 100 * ours["false alarms"], 5.5)
    targets.at_most("Power lost, points", 100 * lost, 3)
    targets.at_most("Episodes on equal nights, %", 100 * ours["trials, equal night"] / 8, 40)
    sys.exit(targets.missed)


if __name__ == "__main__":
    main()
