"""Groups side by side: across domains, methods and policies as in the paper, and across nights."""

import json
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from tausweep.analysis.names import agent_traits, conditions
from tausweep.analysis.pass_k import Curve, curve, per_task
from tausweep.analysis.summary import Summary


@dataclass(frozen=True)
class Line:
    """A line holds groups that differ in one dimension only, keyed by their value of it."""

    traits: dict[str, str]
    cells: dict[str, Summary]

    def average(self) -> Curve:
        return curve([per_task(*summary.group.tally) for summary in self.cells.values()])

    @property
    def complete(self) -> bool:
        return all(summary.scores.complete for summary in self.cells.values())


def lines(summaries: Sequence[Summary], across: str) -> list[Line]:
    """`across` is "domain", "method", "policy", "customer" or "persona"."""
    traits = {summary: _traits(summary) for summary in summaries}
    # A label and a request's fields may follow from the method or the policy, so there they only
    # break ties.
    ties = ["run", "setup"]
    if across in ("method", "policy"):
        ties = ["agent", "settings", *ties]
    names = [name for name in traits[summaries[0]] if name != across and name not in ties]

    def distinct(keys: list[str]) -> int:
        return len({tuple(found[key] for key in (*keys, across)) for found in traits.values()})

    for tie in ties:
        if distinct([*names, tie]) > distinct(names):
            names.append(tie)
    found: dict[tuple[str, ...], Line] = {}
    for summary, own in traits.items():
        shared = {name: own[name] for name in names}
        found.setdefault(tuple(shared.values()), Line(shared, {})).cells[own[across]] = summary
    return list(found.values())


def series(summaries: Sequence[Summary]) -> list[list[Summary]]:
    """A series is one agent on the same tasks under the same conditions, run after run."""
    found = defaultdict(list)
    seen: Counter[object] = Counter()
    for summary in summaries:
        setup, measured = summary.group.setup, summary.group.setup.measured
        key = (
            measured.domain, measured.label, measured.agent.strategy, setup.simulated,
            *conditions(measured).values(), frozenset(setup.task_ids),
        )  # fmt: skip
        seen[key, summary.group.run] += 1
        found[key, seen[key, summary.group.run]].append(summary)
    return list(found.values())


def latest(summaries: Sequence[Summary]) -> list[Summary]:
    return [nights[-1] for nights in series(summaries)]


def _traits(summary: Summary) -> dict[str, str]:
    setup, measured = summary.group.setup, summary.group.setup.measured
    return {
        "domain": measured.domain,
        "agent": measured.label,
        **agent_traits(measured),
        "simulated": "yes" if setup.simulated else "no",
        "settings": json.dumps(measured.agent.sent, sort_keys=True),
        "run": summary.group.run.location,
        "setup": setup.id,
    }
