"""What a whole sweep is likely to take, and which limit sets its time."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from tausweep.messages import Role
from tausweep.models.limits.buckets import metered
from tausweep.models.limits.limiter import Limiter
from tausweep.models.model import Model
from tausweep.plan.cost.estimate import Use, guess
from tausweep.plan.ladder import step_ends
from tausweep.plan.planner import PlannedSetup
from tausweep.plan.sweep import Sweep
from tausweep.preflight.past_run import PastRun
from tausweep.runner.lanes import MOST_LIMITED, MOST_UNLIMITED
from tausweep.store.record import Setup


class Share(NamedTuple):
    """One role of one setup."""

    planned: PlannedSetup
    by: Role
    use: Use
    basis: Setup | None
    """The earlier setup that `use` was measured on. None where it is a guess."""
    cache_guessed: bool = False
    """That setup had no cache hits, so the share that a cache would serve is a guess."""

    @property
    def model(self) -> Model:
        return self.planned.models[self.by]

    @property
    def episodes(self) -> int:
        return self.planned.setup.planned


class Bound(NamedTuple):
    seconds: float
    cause: str


@dataclass(frozen=True)
class Forecast:
    shares: list[Share]
    bound: Bound | None
    """The limit that binds. None where no model is called."""
    unlimited: list[str]
    """The endpoints whose limits are not known, and which may make it take longer."""


def forecast(sweep: Sweep, past_run: PastRun | None = None) -> Forecast:
    shares = [share for planned in sweep.plan for share in _shares(planned, past_run)]
    by_quota: dict[Limiter, list[Share]] = defaultdict(list)
    for share in shares:
        by_quota[share.model.limiter].append(share)
    bounds: list[Bound] = []
    limited = set()
    for limiter, drawing in by_quota.items():
        stated = past_run.limits(drawing[0].model) if past_run else {}
        for bound in _rate_bounds(limiter, stated, drawing):
            bounds.append(bound)
            limited.add(limiter)
    bounds += _concurrency_bounds(shares, _mean_concurrency(sweep), limited)
    unlimited = {limiter.endpoint.name for limiter in by_quota.keys() - limited}
    return Forecast(shares, max(bounds, default=None), sorted(unlimited))


def total(shares: Iterable[Share], field: str) -> float:
    """A field of `Use` over all the shares' episodes, leaving out the unknown."""
    return float(sum(share.episodes * (getattr(share.use, field) or 0) for share in shares))


def _shares(planned: PlannedSetup, past_run: PastRun | None) -> Iterator[Share]:
    for by, use in guess(planned).items():
        if past_run and (basis := past_run.nearest(planned, by)):
            seen = past_run.use(basis, by, planned.models[by])
            if guessed := bool(use.cached and not seen.cached):
                scale = seen.input / use.input
                seen = seen._replace(
                    cached=scale * use.cached, cache_written=scale * use.cache_written
                )
            yield Share(planned, by, seen, basis, guessed)
        else:
            yield Share(planned, by, use, None)


def _rate_bounds(
    limiter: Limiter, stated: dict[str, float], shares: Sequence[Share]
) -> Iterator[Bound]:
    tokens = (total(shares, field) for field in ("input", "cached", "output"))
    needed = {"requests": total(shares, "requests"), **metered(*tokens)}
    endpoint = limiter.endpoint.name
    for kind, amount in needed.items():
        for limits, source in ((limiter.given, ""), (stated, ", as stated in the earlier run")):
            if limit := limits.get(kind):
                unit = kind.replace("_", " ")
                cause = f"the limit of {limit:,.0f} {unit} a minute on {endpoint}{source}"
                yield Bound(60 * amount / limit, cause)


def _mean_concurrency(sweep: Sweep) -> int | None:
    """A ladder takes as long as this one concurrency would."""
    if not (steps := sweep.settings.concurrency):
        return None
    ends = step_ends(steps, sweep.episodes, sweep.per_trial)
    rounds = sum((b - a) / step for a, b, step in zip([0, *ends], ends, steps, strict=False))
    return round(sweep.episodes / rounds)


def _concurrency_bounds(
    shares: Sequence[Share], given: int | None, limited: set[Limiter]
) -> Iterator[Bound]:
    """A conversation holds its place for the replies of all its roles."""
    setups: dict[PlannedSetup, list[Share]] = defaultdict(list)
    lanes: dict[frozenset[Limiter], list[Share]] = defaultdict(list)
    for share in shares:
        setups[share.planned].append(share)
        lanes[frozenset(model.limiter for model in share.planned.models.values())].append(share)
    for roles in setups.values():
        yield Bound(sum(share.use.seconds for share in roles), "the length of one conversation")
    if given and shares:
        yield Bound(total(shares, "seconds") / given, f"the concurrency of {given:,}")
        return
    for limiters, members in lanes.items():
        usual = MOST_LIMITED if limiters & limited else MOST_UNLIMITED
        most, name = min((e.endpoint.concurrency or usual, e.endpoint.name) for e in limiters)
        yield Bound(total(members, "seconds") / most, f"the concurrency of {most:,} on {name}")
