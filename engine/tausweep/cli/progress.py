"""A launch's progress on stderr: one live line on a terminal, and plain lines elsewhere."""

import sys
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import timedelta

from tausweep.runner.process.signals import tell
from tausweep.runner.progress import Progress
from tausweep.text import printable

Display = tuple[Callable[[str], None], Callable[[Progress], None]]


@contextmanager
def progress_display(*, quiet: bool = False) -> Iterator[Display]:
    """Yield a function for notices, and one to call often with the totals."""
    if quiet:
        yield tell, lambda progress: None
    elif sys.stderr.isatty():
        with _live() as display:
            yield display
    else:
        yield tell, _Ticker(lambda _, line: tell(line), first=2.0, every=10.0)


@contextmanager
def _live() -> Iterator[Display]:
    from rich.console import Console
    from rich.live import Live
    from rich.progress_bar import ProgressBar
    from rich.table import Table
    from rich.text import Text

    def draw(progress: Progress, line: str) -> None:
        grid = Table.grid(padding=(0, 1))
        grid.add_row(ProgressBar(progress.planned, progress.scored, width=12), Text(line))
        live.update(grid, refresh=True)

    console = Console(stderr=True)
    with Live(console=console, auto_refresh=False, transient=True, redirect_stdout=False) as live:
        yield (
            lambda notice: console.print(Text(printable(notice)), soft_wrap=True),
            _Ticker(draw, first=0.0, every=0.25),
        )


class _Ticker:
    def __init__(self, draw: Callable[[Progress, str], None], first: float, every: float) -> None:
        self._draw, self._due, self._every = draw, first, every
        self._samples = deque([(0.0, 0)], maxlen=max(1, round(5 / every)))

    def __call__(self, progress: Progress) -> None:
        elapsed = progress.elapsed
        if elapsed <= self._due and not progress.scored == progress.planned > 0:
            return
        if self._due == float("inf"):
            return
        then, requests = self._samples[0]
        self._samples.append((elapsed, progress.requests))
        self._due = float("inf") if progress.scored == progress.planned else elapsed + self._every
        self._draw(progress, _line(progress, (progress.requests - requests) / (elapsed - then)))


def _line(progress: Progress, per_second: float) -> str:
    parts = [f"{progress.scored:,}/{progress.planned:,} done"]
    if progress.unscored:
        parts.append(f"{progress.unscored:,} not scored")
    if progress.scored:
        parts.append(f"{progress.passed / progress.scored:.0%} passed")
    if not progress.unpriced:
        parts.append(f"${progress.spent:,.2f}")
    else:
        parts.append(f"over ${progress.spent:,.2f}" if progress.spent else "cost unknown")
    parts.append(f"{per_second:,.1f} req/s")
    if progress.retries:
        parts.append(f"{progress.retries:,} {'retry' if progress.retries == 1 else 'retries'}")
    if progress.seconds_left is not None:
        parts.append(f"{timedelta(seconds=round(progress.seconds_left))} left")
    return "  ".join(parts)
