"""What a call costs. A model's rates are looked up once; each call is then plain arithmetic."""

from bisect import bisect_left, bisect_right
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import UTC, datetime, time
from typing import TYPE_CHECKING, Any, NamedTuple

from tausweep.errors import UsageError
from tausweep.messages import Usage
from tausweep.models.endpoint import Endpoint, Request
from tausweep.models.presets import preset_of

if TYPE_CHECKING:
    from genai_prices.types import ModelInfo, ModelPrice

_DAY = 86_400
_TIER_FIELDS = ("service_tier", "speed")


class _Rates(NamedTuple):
    """Dollars per million tokens, or per million requests."""

    input: float
    cached: float
    written: float
    written_1h: float
    output: float
    reasoning: float
    request: float


class _Tariff(NamedTuple):
    """A request with more input than `sizes[i]` pays `rates[i + 1]` on all of its tokens."""

    sizes: tuple[int, ...]
    rates: tuple[_Rates, ...]


@dataclass(frozen=True, slots=True)
class Price:
    """One model's rates, by date, time of day and size of request."""

    matched: str
    """`provider/id` in genai-prices, or the key in the endpoint's own `prices`."""
    tariffs: tuple[tuple[_Tariff, ...], ...]
    """For each span between `dates`, and within it each span between `times`."""
    dates: tuple[float, ...] = ()
    times: tuple[float, ...] = ()

    def cost(self, usage: Usage, at: float) -> float:
        """Dollars for one call made at `at`, in seconds since the epoch."""
        day = self.tariffs[bisect_right(self.dates, at)]
        sizes, rates = day[bisect_right(self.times, at % _DAY)]
        plain, cached, written, written_1h, output, reasoning, request = rates[
            bisect_left(sizes, usage.input)
        ]
        return (
            (usage.input - usage.cached - usage.cache_written) * plain
            + usage.cached * cached
            + (usage.cache_written - usage.cache_written_1h) * written
            + usage.cache_written_1h * written_1h
            + (usage.output - usage.reasoning) * output
            + usage.reasoning * reasoning
            + request
        ) / 1e6


def price_for(endpoint: Endpoint, request: Request) -> Price | None:
    """The price of this model here, or None where it is not known."""
    for name in (request.model, "*"):
        if name in endpoint.prices:
            return _stated(endpoint, name)
    provider_id = preset_of(endpoint).priced_as
    if provider_id is None:
        return None
    from genai_prices.data_snapshot import get_snapshot

    try:
        provider, model = get_snapshot().find_provider_model(
            request.model.removeprefix("models/"), None, provider_id, None
        )
    except LookupError:
        return None
    # A reseller that falls back on the maker's list does not share the maker's service tiers.
    own = any(model is listed for listed in provider.models)
    tier = {key: request.extra[key] for key in _TIER_FIELDS if own and key in request.extra}
    return _listed(f"{provider.id}/{model.id}", model, tier)


def _stated(endpoint: Endpoint, name: str) -> Price:
    given = endpoint.prices[name]
    if "input" not in given or "output" not in given:
        raise UsageError(
            f"The price of {name!r} on endpoint {endpoint.name!r} is incomplete: "
            "give both input and output, in dollars per million tokens."
        )
    plain, output = given["input"], given["output"]
    written = given.get("cache_write", plain)
    rates = _Rates(plain, given.get("cached", plain), written, written, output, output, 0.0)
    return Price(name, ((_Tariff((), (rates,)),),))


def _listed(matched: str, model: "ModelInfo", tier: Mapping[str, str]) -> Price:
    """Ask the library for its rates at each moment when they can change."""
    from genai_prices.types import StartDateConstraint, TimeOfDateConstraint

    conditional = model.prices if isinstance(model.prices, list) else []
    rules = [price.constraint for price in conditional]
    rules += [variant.constraint for variant in model.price_variants or () if tier]
    dates, times = set[float](), set[float]()
    for rule in rules:
        if isinstance(rule, StartDateConstraint):
            dates.add(datetime.combine(rule.start_date, time(), UTC).timestamp())
        elif isinstance(rule, TimeOfDateConstraint):
            times |= {_second_of_day(rule.start_time), _second_of_day(rule.end_time)}
    tariffs = tuple(
        tuple(
            _tariff(model.get_prices(datetime.fromtimestamp(day + second, UTC), tier))
            for second in (0, *sorted(times))
        )
        for day in (0, *sorted(dates))
    )
    return Price(matched, tariffs, tuple(sorted(dates)), tuple(sorted(times)))


def _second_of_day(moment: time) -> float:
    return datetime.combine(datetime(2000, 1, 1), moment, moment.tzinfo or UTC).timestamp() % _DAY


def _tariff(prices: "ModelPrice") -> _Tariff:
    listed = {key: price for key, price in vars(prices).items() if price is not None}
    tiers = [tier for price in listed.values() for tier in getattr(price, "tiers", ())]
    sizes = sorted({tier.start for tier in tiers})
    return _Tariff(tuple(sizes), tuple(_rates(listed, above) for above in (-1, *sizes)))


def _rates(listed: Mapping[str, Any], above: int) -> _Rates:
    def rate(key: str, otherwise: float) -> float:
        price = listed.get(key, otherwise)
        reached = [tier.price for tier in getattr(price, "tiers", ()) if tier.start <= above]
        return float(reached[-1] if reached else getattr(price, "base", price))

    plain, output = rate("input_mtok", 0), rate("output_mtok", 0)
    written = rate("cache_write_mtok", plain)
    return _Rates(
        input=plain,
        cached=rate("cache_read_mtok", plain),
        written=written,
        written_1h=rate("cache_write_1h_mtok", written),
        output=output,
        reasoning=rate("output_reasoning_mtok", output),
        request=1000 * rate("requests_kcount", 0),
    )
