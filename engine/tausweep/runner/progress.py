"""A launch's running totals."""

import time
from dataclasses import dataclass, field

from tausweep.store.journal import Journal, read_line


@dataclass
class Progress:
    """Counts of episodes and dollars are the run's; the others are this launch's."""

    planned: int = 0
    scored: int = 0
    passed: int = 0
    spent: float = 0.0
    unpriced: int = 0
    unscored: int = 0
    requests: int = 0
    retries: int = 0
    in_flight: int = 0
    finished: int = 0
    began: float = field(default_factory=time.monotonic)

    @property
    def elapsed(self) -> float:
        return time.monotonic() - self.began

    @property
    def cost(self) -> float | None:
        return None if self.unpriced else self.spent

    def count_journalled(self, journal: Journal) -> None:
        """Add what earlier launches paid for jobs that they did not finish."""
        for lines in journal.loaded.values():
            costs = [read_line(line)[0].cost for line in lines]
            self.spent += sum(filter(None, costs))
            self.unpriced += costs.count(None)

    @property
    def seconds_left(self) -> float | None:
        left = self.planned - self.scored - self.unscored
        return left * self.elapsed / self.finished if self.finished else None
