"""Ranked boards, and whether their order holds under other conditions."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from tausweep.analysis.compare.ranking import Board, boards
from tausweep.analysis.names import conditions
from tausweep.analysis.pivots import Line
from tausweep.analysis.summary import Summary
from tausweep.messages import Json
from tausweep.report.blocks import Block, Heading, Note, TableBlock, decimal, signed, signed_span


def rankings(found: Sequence[Board]) -> Iterator[Block]:
    traits = [conditions(board.summaries[0].group.setup.measured) for board in found]
    for board, own in zip(found, traits, strict=True):
        domain = _domain(board)
        rivals = [
            other for each, other in zip(found, traits, strict=True) if _domain(each) == domain
        ]
        varying = [key for key in own if any(other.get(key) != own[key] for other in rivals)]
        yield Heading(", ".join([f"Ranking: {domain}", *(f"{key} {own[key]}" for key in varying)]))
        yield TableBlock(
            ["#", "Agent", "Tied with", "pass^1", "Ahead of next", "95% interval", "p"],
            [_row(board, place) for place in range(len(board.summaries))],
            labels=3,
        )
    if found:
        yield Note(
            "An = after a rank marks a tie, where a paired test on these tasks cannot tell the "
            "agents apart. The p-values are adjusted for multiple comparisons."
        )


def rankings_data(summaries: Sequence[Summary], current: Sequence[Summary]) -> list[list[Json]]:
    """Groups are given by their positions in `summaries`."""
    position = {summary: at for at, summary in enumerate(summaries)}
    return [
        [
            {
                "group": position[summary],
                "rank": board.rank(place),
                "tied_with": [position[board.summaries[at]] for at in board.tied_with(place)],
            }
            for place, summary in enumerate(board.summaries)
        ]
        for board in boards(current)
    ]


def order_note(found: Sequence[Board], named: dict[str, Line], across: str) -> Note | None:
    """Say whether the agents of these lines keep their order from one column to the next."""
    cells = {
        summary: (name, column)
        for name, line in named.items()
        for column, summary in line.cells.items()
    }
    # For each two agents, the columns in which the first is ahead, and whether clearly.
    ahead: dict[tuple[str, str], dict[str, bool]] = defaultdict(dict)
    compared = defaultdict(set)
    for board in found:
        for (better, worse), gap in board.gaps.items():
            first, second = (cells.get(board.summaries[at]) for at in (better, worse))
            if first and second:
                compared[frozenset((first[0], second[0]))].add(first[1])
                if gap.delta.difference > 1e-9:
                    ahead[first[0], second[0]][first[1]] = gap.clear
    if not any(len(columns) > 1 for columns in compared.values()):
        return None
    scores = [
        [each.scores.pass_hat[1] for each in line.cells.values()]
        for line in named.values()
        if line.complete
    ]
    widest = max((max(each) - min(each) for each in scores), default=0.0)
    moves = f" The {across} alone moves an agent's pass^1 by up to {decimal(widest)}." * bool(
        scores
    )
    swaps = [(pair, own, ahead[pair[::-1]]) for pair, own in ahead.items() if pair[::-1] in ahead]
    for (one, other), own, theirs in swaps:
        if any(own.values()) and any(theirs.values()):
            here, there = (max(each, key=each.__getitem__) for each in (own, theirs))
            return Note(
                f"The order does not hold: {one} is clearly ahead of {other} with {across} {here}, "
                f"and clearly behind with {there}.{moves}"
            )
    if swaps:
        one, other = swaps[0][0]
        return Note(f"The order changes, but within noise: {one} and {other} swap places.{moves}")
    return Note(f"The order holds with every {across}.{moves}")


def _row(board: Board, place: int) -> list[str]:
    summary, ties = board.summaries[place], board.tied_with(place)
    row = [
        f"{place + 1}{'=' * bool(ties)}",
        summary.group.setup.measured.label,
        ", ".join(str(at + 1) for at in ties) or "–",
        decimal(summary.scores.pass_hat[1]),
    ]
    if gap := board.gaps.get((place, place + 1)):
        p_value = "<0.001" if gap.p_value < 0.001 else decimal(gap.p_value)
        return [*row, signed(gap.delta.difference), signed_span(gap.delta.interval), p_value]
    return [*row, "", "", ""]


def _domain(board: Board) -> str:
    return board.summaries[0].group.setup.measured.domain
