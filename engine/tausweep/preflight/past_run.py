"""What an earlier run shows of the tokens, time and limits that a new one will meet."""

from collections import Counter, defaultdict
from collections.abc import Iterator

import pyarrow as pa
import pyarrow.compute as pc

from tausweep.messages import Json, Role
from tausweep.models.model import Model
from tausweep.plan.cost.estimate import Use
from tausweep.plan.planner import PlannedSetup
from tausweep.store.differences import differences
from tausweep.store.reader import Run
from tausweep.store.record import Setup

_SUMMED = ("input_tokens", "output_tokens", "cached_tokens", "cache_write_tokens", "latency")


class PastRun:
    def __init__(self, run: Run) -> None:
        self.run = run
        self.episodes: Counter[str] = Counter()
        """The number of episodes of each setup."""
        self._totals: dict[tuple[str, str], Counter[str]] = defaultdict(Counter)
        for part in run.parts:
            table = run.read_part(part, ["setup", "calls"])
            self.episodes.update(table["setup"].to_pylist())
            for totals in _totals(table):
                self._totals[totals.pop("setup"), totals.pop("by")].update(totals)

    def nearest(self, planned: PlannedSetup, by: Role) -> Setup | None:
        """Find the most alike of this domain's setups that counted this role's tokens."""
        wanted = planned.setup
        usable = [
            setup
            for setup in self.run.record.setups
            if setup.measured.domain == wanted.measured.domain
            and self._totals[setup.id, by]["input_tokens_count"]
        ]
        return max(usable, key=lambda setup: _likeness(setup, wanted, by), default=None)

    def use(self, setup: Setup, by: Role, model: Model) -> Use:
        """That setup's average episode, at this model's price."""
        totals = self._totals[setup.id, by]
        requests = totals["count_all"] / self.episodes[setup.id]
        # A reply that came without usage is taken to be an average one.
        scale = requests / totals["input_tokens_count"]
        return Use(
            requests=requests,
            input=scale * totals["input_tokens_sum"],
            output=scale * totals["output_tokens_sum"],
            seconds=totals["latency_sum"] / self.episodes[setup.id],
            cached=scale * totals["cached_tokens_sum"],
            cache_written=scale * totals["cache_write_tokens_sum"],
            price=model.price,
        )

    def limits(self, model: Model) -> dict[str, float]:
        """The limits per minute that this model's provider last stated."""
        for launch in reversed(self.run.record.launches):
            for name in (model.name, model.endpoint.name):
                if learned := launch.endpoints.get(name, {}).get("learned"):
                    return dict(learned)
        return {}


def _likeness(old: Setup, new: Setup, by: Role) -> list[int]:
    """What bears most on a role's tokens comes first."""
    fields = [each.field for each in differences(old, new)]
    kinds = (f"{by}.strategy", "policy", f"{by}.model", f"{by}.sent", "agent.", "user.", "persona")
    same = [not any(field.startswith(kind) for field in fields) for kind in (*kinds, "split")]
    return [*same, -len(fields)]


def _totals(episodes: pa.Table) -> Iterator[Json]:
    calls = pc.list_flatten(episodes["calls"])
    columns = {name: pc.struct_field(calls, name) for name in ("by", *_SUMMED)}
    columns["setup"] = episodes["setup"].take(pc.list_parent_indices(episodes["calls"]))
    wanted = [([], "count_all"), ("input_tokens", "count"), *((name, "sum") for name in _SUMMED)]
    for row in pa.table(columns).group_by(["setup", "by"]).aggregate(wanted).to_pylist():
        yield {name: value or 0 for name, value in row.items()}
