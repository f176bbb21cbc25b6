"""A ladder's tables, and its chart in text."""

from collections.abc import Callable, Iterator, Sequence

from tausweep.analysis.profile.ladder import Step
from tausweep.report.blocks import (
    UNKNOWN,
    Block,
    Heading,
    Note,
    TableBlock,
    decimal,
    dollars,
    milliseconds,
    percent,
    rate,
    seconds,
    span,
)

_BAR = 30
_FIGURES: Sequence[tuple[str, str, Callable[[float | None], str]]] = (
    ("Replies a second", "replies_per_second", rate),
    ("Input tokens a second", "input_tokens_per_second", rate),
    ("Output tokens a second", "output_tokens_per_second", rate),
    ("Time to first token, median", "first_token_p50", seconds),
    ("Time to first token, p95", "first_token_p95", seconds),
    ("Time per output token, median", "time_per_output_token_p50", milliseconds),
    ("Time per output token, p95", "time_per_output_token_p95", milliseconds),
    ("Customer's wait, median", "wait_p50", seconds),
    ("Customer's wait, p95", "wait_p95", seconds),
    ("Cache hit rate", "cache_hit_rate", percent),
    ("Measured for", "seconds", seconds),
)


def ladder_report(steps: Sequence[Step], latency: float | None = None) -> Iterator[Block]:
    yield Heading("Ladder")
    yield TableBlock(["Concurrency", "Replies a second", ""], _bars(steps, latency), labels=3)
    if latency and not any(step.within_latency for step in steps):
        yield Note(f"No step is known to keep the customer's wait within {latency:g} s at p95.")
    yield from ladder_tables(steps)


def ladder_tables(steps: Sequence[Step]) -> Iterator[Block]:
    header = ["Concurrency", *(f"{step.concurrency:,}" for step in steps)]
    rows = [[name, *(show(getattr(s, field)) for s in steps)] for name, field, show in _FIGURES]
    yield TableBlock(header, rows)
    names = {score.setup: score.name for step in steps for score in step.scores}
    for setup, name in names.items():
        scores = [next((s for s in step.scores if s.setup == setup), None) for step in steps]
        columns = [
            (
                f"{s.episodes:,}",
                decimal(s.pass_hat_1),
                span(s.pass_hat_1_interval),
                dollars(s.cost_per_success),
            )
            if s
            else ("0", UNKNOWN, UNKNOWN, UNKNOWN)
            for s in scores
        ]
        labels = ("Episodes", "pass^1", "95% interval", "Cost per passed task")
        yield TableBlock([name, *header[1:]], list(zip(labels, *columns, strict=True)))
    if not all(step.replies_per_second for step in steps):
        yield Note("A step with no figures had too few episodes to settle: give more --trials.")
    elif all(step.first_token_p50 is None for step in steps):
        yield Note("The times of tokens are known only for a run with --stream.")


def _bars(steps: Sequence[Step], latency: float | None) -> list[list[str]]:
    most = max(step.replies_per_second or 0 for step in steps) or 1
    rows = []
    for step in steps:
        bar = "█" * round(_BAR * (step.replies_per_second or 0) / most)
        marks = ["peak"] * step.peak
        if step.within_latency:
            marks.append(f"highest within {latency:g} s")
        rows.append(
            [f"{step.concurrency:,}", f"{bar} {rate(step.replies_per_second)}", ", ".join(marks)]
        )
    return rows
