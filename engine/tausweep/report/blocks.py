"""A document as headings, notes and tables of plain text, which each format escapes its own way."""

from collections.abc import Sequence
from dataclasses import dataclass
from decimal import Decimal
from itertools import accumulate

UNKNOWN = "?"


@dataclass(frozen=True)
class Heading:
    text: str
    level: int = 2


@dataclass(frozen=True)
class Note:
    text: str
    warning: bool = False


@dataclass(frozen=True)
class Quote:
    """A quote is someone else's text, and keeps its line breaks."""

    text: str


@dataclass(frozen=True)
class TableBlock:
    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    labels: int = 1
    """How many leading columns hold words. The others hold numbers, and are never cut."""


@dataclass(frozen=True)
class Answer:
    """An answer takes at most ten lines. In Markdown, the blocks after it are folded."""

    verdict: str
    table: TableBlock
    notes: Sequence[str]


Block = Heading | Note | Quote | TableBlock | Answer


def decimal(value: float | None) -> str:
    return UNKNOWN if value is None else f"{value:.3f}"


def signed(value: float) -> str:
    return f"{value:+z.3f}"


def signed_span(interval: Sequence[float]) -> str:
    return f"{signed(interval[0])} to {signed(interval[1])}"


def span(interval: Sequence[float] | None) -> str:
    return UNKNOWN if interval is None else f"{interval[0]:.3f}–{interval[1]:.3f}"


def percent(share: float | None) -> str:
    return UNKNOWN if share is None else f"{share:.1%}"


def dollars(amount: float | None) -> str:
    if amount is None:
        return "unknown"
    if 0 < abs(amount) < 0.001:
        return f"${Decimal(f'{amount:.1e}'):f}"
    return f"${amount:.4f}" if 0 < abs(amount) < 1 else f"${amount:,.2f}"


def seconds(value: float | None) -> str:
    if value is None:
        return UNKNOWN
    return f"{value:.3f} s" if value < 1 else f"{value:,.1f} s"


def milliseconds(value: float | None) -> str:
    return UNKNOWN if value is None else f"{1000 * value:,.1f} ms"


def rate(value: float | None) -> str:
    return UNKNOWN if value is None else f"{value:,.{1 if value < 100 else 0}f}"


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def some(items: Sequence[str], room: int) -> str:
    """List as many items as fit in about `room` characters, and always the first."""
    fit = max(1, sum(end <= room for end in accumulate(len(item) + 2 for item in items)))
    rest = f" and {len(items) - fit:,} more" if len(items) > fit else ""
    return ", ".join(items[:fit]) + rest


def ks_shown(trials: int) -> list[int]:
    """Reports show every k up to 16, then powers of two, and the last."""
    doublings = (2**power for power in range(5, trials.bit_length()))
    return sorted({*range(1, min(trials, 16) + 1), *doublings, trials})
