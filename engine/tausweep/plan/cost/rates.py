"""The rates that a run stores, and those of a `--prices` file."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace

from tausweep.errors import UsageError
from tausweep.models.model import Model
from tausweep.models.prices import Price, price_for
from tausweep.models.providers.families import tier_for
from tausweep.models.providers.presets import preset_of
from tausweep.models.providers.tiers import STANDARD
from tausweep.plan.planner import PlannedSetup
from tausweep.store.record import PriceList, Rates, Record

_KINDS = ("input", "cached", "cache_write", "cache_write_long", "output", "reasoning", "request")


def record_rates(record: Record, plan: Sequence[PlannedSetup]) -> None:
    """Add this launch's rates to those of earlier ones, at which their replies were billed."""
    for model in dict.fromkeys(each for planned in plan for each in planned.models.values()):
        for listed in _price_lists(model):
            if listed not in record.rates.setdefault(model.name, []):
                record.rates[model.name].append(listed)


def price_list(price: Price | None, tier: str = STANDARD) -> PriceList:
    if price is None:
        return PriceList(tier=tier)
    rates = [
        Rates(
            since=since,
            from_second=second,
            above=above,
            **{kind: rate * price.factor for kind, rate in zip(_KINDS, each, strict=True)},
        )
        for since, day in zip((0, *price.dates), price.tariffs, strict=True)
        for second, tariff in zip((0, *price.times), day, strict=True)
        for above, each in zip((-1, *tariff.sizes), tariff.rates, strict=True)
    ]
    return PriceList(tier=tier, source=price.matched, rates=rates)


def _price_lists(model: Model) -> Iterator[PriceList]:
    """The tier in use comes first, and then each other that the model could be asked for."""
    endpoint = model.endpoint
    request = replace(model.request, model=model.name.partition("/")[2])
    in_use = str(request.extra.get("service_tier") or endpoint.tier or STANDARD)
    if model.price:
        yield price_list(model.price, STANDARD if request.embeds else in_use)
    # The user's own prices are for the tier in use, and say nothing of the others.
    stated = not endpoint.prices.keys().isdisjoint((request.model, "*"))
    fixed = request.embeds or "service_tier" in request.extra
    for tier in () if fixed else (None, *preset_of(endpoint).tiers):
        other = replace(endpoint, tier=tier)
        with suppress(UsageError):  # This model lacks the tier.
            offered = tier_for(other, request)
            price = None if stated else price_for(other, request)
            if (tier or STANDARD) != in_use and (price or (offered and offered.cheap)):
                yield price_list(price, tier or STANDARD)
