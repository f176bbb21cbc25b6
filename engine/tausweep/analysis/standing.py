"""Where a setup would stand among the leaderboard's entries that were measured in the same way."""

from collections.abc import Iterator
from dataclasses import dataclass, field

from pydantic import BaseModel, ConfigDict

from tausweep.analysis.published import bare, family, stored_figures
from tausweep.analysis.scores import Scores
from tausweep.analysis.tables.groups import Group

_ROUNDING = 0.00005
"""The published figures have two decimals of a percent, so a score this near is a tie."""


class _Leaderboard(BaseModel):
    model_config = ConfigDict(defer_build=True)

    as_of: str
    split: str
    tasks: int
    user_model: str
    judge_model: str | None
    rules: dict[str, int]
    percent_by_retrieval: dict[str, dict[str, float]]
    """pass^1 by entry. A domain with no retrieval has them under the empty name."""


@dataclass(frozen=True)
class Standing:
    as_of: str
    obstacles: list[str]
    """Why no entry is comparable. The other fields are then empty."""
    entries: dict[str, float] = field(default_factory=dict)
    """pass^1 by entry, best first."""
    rank: int | None = None
    rank_interval: tuple[int, int] | None = None
    """The ranks at the two ends of the 95% interval of pass^1."""


def standing(group: Group, scores: Scores) -> Standing | None:
    measured = group.setup.measured
    if "leaderboard" not in group.setup.provenance or measured.agent.model is None:
        return None
    board = stored_figures(group, "leaderboard", _Leaderboard)
    retrieval = measured.retrieval["label"] if measured.retrieval else ""
    if obstacles := list(_obstacles(group, board, retrieval)):
        return Standing(board.as_of, obstacles)
    ranked = sorted(board.percent_by_retrieval[retrieval].items(), key=lambda entry: -entry[1])
    entries = {name: round(percent / 100, 4) for name, percent in ranked}

    def rank(score: float) -> int:
        return 1 + sum(other > score + _ROUNDING for other in entries.values())

    low, high = scores.pass_hat_interval[1]
    return Standing(board.as_of, [], entries, rank(scores.pass_hat[1]), (rank(high), rank(low)))


def _obstacles(group: Group, board: _Leaderboard, retrieval: str) -> Iterator[str]:
    """Any agent may be ranked, but all else must be the same test."""
    measured = group.setup.measured
    customer = measured.user.model or measured.user.strategy
    if family(customer) != board.user_model:
        yield f"their customer is {board.user_model}, and ours {customer}"
    elif measured.user.strategy != "llm" or measured.persona:
        yield "our customer has another strategy or a persona"
    if retrieval not in board.percent_by_retrieval:
        yield f"none has the retrieval configuration {retrieval}"
    if measured.split != board.split or len(group.tasks) != board.tasks:
        yield f"they ran exactly the {board.tasks} tasks of the {board.split} split"
    elif board.judge_model and group.run.record.origin != "import":
        judge = (measured.judge and measured.judge.model) or "none"
        if bare(judge) != bare(board.judge_model):
            yield f"their judge is {bare(board.judge_model)}, and ours {judge}"
    for name, theirs in board.rules.items():
        if measured.rules.get(name) != theirs:
            yield f"their {name} is {theirs}, and ours {measured.rules.get(name)}"
    if not group.complete:
        yield "our run is incomplete"
