"""A domain's figures, summed in upstream's order, since its validator compares exact floats."""

from collections import Counter
from collections.abc import Iterable, Iterator
from datetime import date
from math import comb

import numpy as np

from tausweep import Results, Task
from tausweep_domains.common.tools import Json
from tausweep_domains.tau3.results_writer import side_cost

_MOST_K = 4


class Figures:
    """Counts the episodes as they go by on their way into the results file."""

    def __init__(self, results: Results) -> None:
        self._results = results
        self._passes: Counter[str] = Counter()
        self._costs: list[float | None] = []
        self.days: set[date] = set()

    def counting(self, episodes: Iterable[Json]) -> Iterator[Json]:
        for episode in episodes:
            self._passes[episode["task_id"]] += episode["reward"] == 1
            self._costs.append(side_cost(episode["calls"], "agent"))
            if started := episode.get("started"):
                self.days.add(started.date())
            yield episode

    def stated(self) -> Json:
        results, trials = self._results, self._results.trials or 1
        tasks = sorted(results.tasks, key=lambda task: task.id)
        # NumPy's default sort, as in pandas: it is not stable, so `sorted` gives other last digits.
        order = np.argsort([_size(task) for task in tasks]).tolist()
        passes = [self._passes[tasks[at].id] for at in order]
        found: Json = {
            f"pass_{k}": float(np.mean([comb(n, k) / comb(trials, k) for n in passes])) * 100
            for k in range(1, min(trials, _MOST_K) + 1)
        }
        if known := len(self._costs) - self._costs.count(None):
            found["cost"] = float(np.sum([cost or 0.0 for cost in self._costs])) / known
        if retrieval := results.domain.retrieval:
            found["retrieval_config"] = retrieval.name
        return found


def _size(task: Task) -> int:
    names = [action.name.lower() for action in task.actions]
    return -1 if len(names) == 1 and "transfer" in names[0] else len(names)
