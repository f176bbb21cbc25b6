"""Agents in order of pass^1, and which of the gaps between them are beyond noise."""

import json
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations

from tausweep.analysis.compare.significance import ALPHA, ScoreDelta, differences_from, holm
from tausweep.analysis.names import conditions
from tausweep.analysis.summary import Summary
from tausweep.analysis.tables.groups import Group


@dataclass(frozen=True)
class Gap:
    """How far one agent is ahead of another, with a p-value that is corrected by Holm's method."""

    delta: ScoreDelta
    p_value: float

    @property
    def clear(self) -> bool:
        return self.p_value < ALPHA


@dataclass(frozen=True)
class Board:
    """Complete groups that took the same test, best first."""

    summaries: list[Summary]
    gaps: dict[tuple[int, int], Gap]
    """The gap between each two places, with the better place first."""

    def tied_with(self, place: int) -> list[int]:
        ties = (places for places, gap in self.gaps.items() if place in places and not gap.clear)
        return [sum(places) - place for places in ties]

    def rank(self, place: int) -> int:
        """One more than the number of agents that are clearly better."""
        return 1 + sum(self.gaps[better, place].clear for better in range(place))


def boards(summaries: Sequence[Summary]) -> list[Board]:
    """There is a board for each set of tasks and conditions that several agents share."""
    alike = defaultdict(list)
    for summary in summaries:
        if summary.scores.complete:
            alike[_test_of(summary.group)].append(summary)
    return [_board(members) for members in alike.values() if len(members) > 1]


def _board(summaries: list[Summary]) -> Board:
    ranked = sorted(summaries, key=lambda summary: -summary.scores.pass_hat[1])
    order = [task.id for task in ranked[0].group.tasks]
    tallies = [summary.group.only(order).tally for summary in ranked]
    places = list(combinations(range(len(ranked)), 2))
    deltas = [
        delta
        for place, better in enumerate(tallies[:-1])
        for (delta,) in differences_from(tallies[place + 1 :], better, 1)
    ]
    corrected = holm([delta.p_value for delta in deltas])
    return Board(ranked, dict(zip(places, map(Gap, deltas, corrected), strict=True)))


def _test_of(group: Group) -> object:
    measured = group.setup.measured
    shared = conditions(measured) | {"seed": None, "persona": measured.persona}
    others = [role.model_dump() for by, role in measured.roles.items() if by != "agent"]
    rules = measured.rules | {"seed": None, "database": measured.hashes.get("database")}
    return (
        measured.domain,
        json.dumps([shared, others, rules, group.setup.simulated], sort_keys=True),
        frozenset((task.id, task.hash) for task in group.tasks),
    )
