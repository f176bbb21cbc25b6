"""What a call costs. A model's rates are looked up once; each call is then plain arithmetic."""

import re
from bisect import bisect_left, bisect_right
from collections.abc import Mapping
from dataclasses import dataclass, replace
from datetime import UTC, datetime, time
from typing import TYPE_CHECKING, Any, NamedTuple
from urllib.parse import urlsplit

from tausweep.errors import UsageError
from tausweep.messages import Json, Usage
from tausweep.models.providers.endpoint import Endpoint, RequestOptions
from tausweep.models.providers.presets import preset_of

if TYPE_CHECKING:
    from genai_prices.types import ModelInfo, ModelPrice

_DAY = 86_400
_TIER_FIELDS = ("service_tier", "speed")
_STANDARD = frozenset(("default", "standard", "auto", "standard_only", "on_demand"))
"""Providers' names for the tier at their usual rates, in a reply or in a request."""
_REGIONAL = 1.1
"""What Anthropic and OpenAI charge for keeping a request in one region."""
_REGIONAL_HOSTS = ("us.api.openai.com", "eu.api.openai.com")
_REGIONAL_MODELS = re.compile(r"gpt-(5\.[4-9]|[6-9])")
_PUBLISHER = re.compile("^(models|google|anthropic)/")
_TWELVE_HOURS = 2.5
"""OpenAI's rate for a 12-hour cache write, as a multiple of that for input."""


class _Rates(NamedTuple):
    """Dollars per million tokens, or per million requests."""

    input: float
    cached: float
    written: float
    written_long: float
    output: float
    reasoning: float
    request: float


_NOT_YET_LISTED = {("anthropic", "claude-opus-5-6"): _Rates(4, 0.2, 5, 8, 20, 20, 0)}
"""Standard rates of models that are newer than genai-prices. Its own come first."""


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
    factor: float = 1.0

    def cost(self, usage: Usage, at: float) -> float:
        """Dollars for one call made at `at`, in seconds since the epoch."""
        day = self.tariffs[bisect_right(self.dates, at)]
        sizes, rates = day[bisect_right(self.times, at % _DAY)]
        plain, cached, written, written_long, output, reasoning, request = rates[
            bisect_left(sizes, usage.input)
        ]
        read = usage.cached or 0
        return (
            (
                (usage.input - read - usage.cache_written) * plain
                + read * cached
                + (usage.cache_written - usage.cache_written_long) * written
                + usage.cache_written_long * written_long
                + (usage.output - usage.reasoning) * output
                + usage.reasoning * reasoning
                + request
            )
            * self.factor
            / 1e6
        )


class Service(NamedTuple):
    """How a reply says that it was served. What it leaves out is taken from the request."""

    service_tier: str | None = None
    speed: str | None = None
    inference_geo: str | None = None

    @property
    def tier(self) -> str | None:
        """One name for it. Anthropic's fast mode is what OpenAI calls a tier."""
        return self.speed if self.speed and self.speed not in _STANDARD else self.service_tier


_UNSTATED = Service()


def service_of(body: Json) -> Service:
    """OpenAI and its imitators name the tier beside the usage, and Anthropic inside it."""
    usage = body.get("usage")
    get = usage.get if type(usage) is dict else body.get
    said = body.get("service_tier") or get("service_tier"), get("speed"), get("inference_geo")
    if type(tier := body.get("serviceTier")) is dict:  # Converse
        said = tier.get("type"), None, None
    if not any(said):
        return _UNSTATED
    return Service(*(word.lower() if type(word) is str and word else None for word in said))


def price_for(
    endpoint: Endpoint, request: RequestOptions, served: Service = _UNSTATED
) -> Price | None:
    """The price of this model here, or None where that of the model or its tier is not known."""
    if request.embeds:
        endpoint = replace(endpoint, tier=None)
    if endpoint.price_per_hour is not None:
        return None
    for name in (request.model, "*"):
        if name in endpoint.prices:
            return _stated(endpoint, name)
    provider_id = preset_of(endpoint).priced_as
    if provider_id is None:
        return None
    from genai_prices.data_snapshot import get_snapshot

    asked = {"service_tier": endpoint.tier, **request.extra}
    used = {key: said or asked.get(key) for key, said in served._asdict().items()}
    tier = {key: str(used[key]) for key in _TIER_FIELDS if used[key]}
    tier = {key: name for key, name in tier.items() if name not in _STANDARD}
    factor = _REGIONAL if _is_regional(endpoint, request.model, used["inference_geo"]) else 1.0
    offered = preset_of(endpoint).tiers.get(tier.get("service_tier", ""))
    if offered and offered.share:
        factor, tier = factor * offered.share, {}
    try:
        provider, model = get_snapshot().find_provider_model(
            _PUBLISHER.sub("", request.model) if provider_id == "google" else request.model,
            None,
            provider_id,
            None,
        )
    except LookupError:
        if tier or not (rates := _NOT_YET_LISTED.get((provider_id, request.model))):
            return None
        return Price(f"{provider_id}/{request.model}", ((_Tariff((), (rates,)),),), factor=factor)
    # A reseller that falls back on the maker's list does not share the maker's service tiers.
    own = any(model is listed for listed in provider.models)
    if tier and not (own and any(each.when == tier for each in model.price_variants or ())):
        return None
    return replace(_listed(f"{provider.id}/{model.id}", model, tier), factor=factor)


def _is_regional(endpoint: Endpoint, model: str, geo: object) -> bool:
    host = urlsplit(endpoint.urls[0]).hostname
    return geo == "us" or (host in _REGIONAL_HOSTS and bool(_REGIONAL_MODELS.match(model)))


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
    twelve_hours = "gpt-" in model.id
    tariffs = tuple(
        tuple(
            _tariff(model.get_prices(datetime.fromtimestamp(day + second, UTC), tier), twelve_hours)
            for second in (0, *sorted(times))
        )
        for day in (0, *sorted(dates))
    )
    return Price(matched, tariffs, tuple(sorted(dates)), tuple(sorted(times)))


def _second_of_day(moment: time) -> float:
    return datetime.combine(datetime(2000, 1, 1), moment, moment.tzinfo or UTC).timestamp() % _DAY


def _tariff(prices: "ModelPrice", twelve_hours: bool) -> _Tariff:
    listed = {key: price for key, price in vars(prices).items() if price is not None}
    tiers = [tier for price in listed.values() for tier in getattr(price, "tiers", ())]
    sizes = sorted({tier.start for tier in tiers})
    return _Tariff(
        tuple(sizes), tuple(_rates(listed, above, twelve_hours) for above in (-1, *sizes))
    )


def _rates(listed: Mapping[str, Any], above: int, twelve_hours: bool) -> _Rates:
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
        written_long=rate(
            "cache_write_1h_mtok", _TWELVE_HOURS * plain if twelve_hours else written
        ),
        output=output,
        reasoning=rate("output_reasoning_mtok", output),
        request=1000 * rate("requests_kcount", 0),
    )
