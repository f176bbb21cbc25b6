"""Our arithmetic against genai-prices, and the user's own prices."""

import pickle
import random
import subprocess
import sys
from datetime import UTC, datetime

import genai_prices
import pytest
from genai_prices.data_snapshot import get_snapshot

from tausweep.errors import UsageError
from tausweep.messages import Usage
from tausweep.models.prices import price_for, service_of
from tausweep.models.providers.configure import endpoint_for
from tausweep.models.providers.endpoint import RequestOptions
from tausweep.models.providers.presets import PRESETS
from tausweep.models.wires.reading import cache_counts
from tests.engine.models.wire_kit import ENVIRON, LOOPBACK

NOW = datetime(2026, 12, 1, 20, tzinfo=UTC).timestamp()
CALL = Usage(10_000, 500, cached=8000)
SIZES = (1000, 32_001, 128_000, 128_001, 200_000, 200_001, 272_000, 272_001, 900_000)
TIERS = ({"service_tier": "flex"}, {"service_tier": "priority"}, {"speed": "fast"})


def price(model, settings=None, reply=None, **request):
    provider, name = model.split("/", 1)
    return price_for(
        endpoint_for(provider, settings or {}, ENVIRON),
        RequestOptions(model=name, **request),
        service_of(reply or {}),
    )


def by_the_library(provider, model, usage, at, tier):
    counts = genai_prices.Usage(
        input_tokens=usage.input,
        cache_read_tokens=usage.cached,
        cache_write_tokens=usage.cache_written,
        cache_write_1h_tokens=usage.cache_written_long,
        output_tokens=usage.output,
        output_reasoning_tokens=usage.reasoning,
    )
    moment = datetime.fromtimestamp(at, UTC)
    calculation = genai_prices.calc_price(
        counts, model, provider_id=provider, genai_request_timestamp=moment, price_context=tier
    )
    return float(calculation.total_price)


@pytest.mark.parametrize("preset", [name for name in PRESETS if PRESETS[name].priced_as])
def test_every_listed_model_costs_what_the_library_says(preset):
    provider, draw, compared = PRESETS[preset].priced_as, random.Random(0), 0
    models = get_snapshot().find_provider(None, provider, None).models
    for model in models:
        name = model.id.replace("regional.", "us.")  # The library has one id for all regions.
        for tier in ({}, *TIERS) if model.price_variants else ({},):
            if (ours := price(f"{preset}/{name}", extra=tier)) is None:
                continue
            compared += not tier
            edges = [*ours.dates, *(NOW - NOW % 86_400 + second for second in ours.times)]
            moments = [NOW - draw.randrange(10**8), *edges, *(edge - 1 for edge in edges)]
            sizes = SIZES if "TieredPrices" in repr(model.prices) else SIZES[:1]
            cases = [(size, NOW) for size in sizes] + [(draw.choice(sizes), at) for at in moments]
            for size, at in cases:
                # The library has no rate for OpenAI's long-lived writes.
                usage = Usage(size, 700, size // 2, 300, 0 if "gpt-" in model.id else 100, 200)
                theirs = by_the_library(provider, name, usage, at, tier)
                assert ours.cost(usage, at) == pytest.approx(theirs, rel=1e-9), (model.id, size, at)
    assert compared > 0.8 * len(models)


def test_known_figures():
    assert price("openai/gpt-4o").cost(CALL, NOW) == pytest.approx(0.02)
    sonnet = pickle.loads(pickle.dumps(price("anthropic/claude-sonnet-4-5")))
    assert sonnet.cost(Usage(10_000, 500, 8000, 1000), NOW) == pytest.approx(0.01665)
    assert sonnet.cost(Usage(10_000, 500, 8000, 1000, 1000), NOW) == pytest.approx(0.0189)
    assert price("anthropic/claude-opus-5-6").cost(CALL, NOW) == pytest.approx(0.0196)
    deepseek = price("deepseek/deepseek-v4-pro")
    assert deepseek.cost(CALL, NOW + 6 * 3600) == pytest.approx(2 * deepseek.cost(CALL, NOW))
    flex = price("openai/gpt-5.4", extra={"service_tier": "flex"})
    plain = Usage(10_000, 500)
    assert 2 * flex.cost(plain, NOW) == pytest.approx(price("openai/gpt-5.4").cost(plain, NOW))


def test_the_preset_names_the_provider():
    assert price("openai/gpt-4o-2024-08-06", {"base_url": LOOPBACK}).matched == "openai/gpt-4o"
    assert price("azure/gpt-4o").matched == "azure/gpt-4o"
    assert price("gemini/models/gemini-2.5-pro").matched == "google/gemini-2.5-pro"
    for unknown in ("openai/my-finetune", "vllm/gpt-oss-120b", "mock/gpt-4o"):
        assert price(unknown) is None


def test_the_endpoints_own_prices_come_first():
    prices = {"gpt-4o": {"input": 1, "cached": 0.5, "output": 4}, "*": {"input": 2, "output": 0}}
    assert price("openai/gpt-4o", {"prices": prices}).cost(CALL, NOW) == pytest.approx(0.008)
    other = price("vllm/qwen", {"prices": prices})
    assert (other.matched, other.cost(CALL, NOW)) == ("*", pytest.approx(0.02))
    with pytest.raises(UsageError, match="both input and output"):
        price("vllm/qwen", {"prices": {"*": {"input": 1}}})


def test_the_library_is_imported_only_when_needed():
    code = "import sys, tausweep.models.prices; sys.exit('genai_prices' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0


@pytest.mark.parametrize(
    ("model", "extra", "reply", "times"),
    [
        ("openai/gpt-5.4", {"service_tier": "priority"}, {"service_tier": "default"}, 1),
        ("openai/gpt-5.4", {"service_tier": "auto"}, {"service_tier": "flex"}, 0.5),
        ("openai/gpt-5.4", {"service_tier": "flex"}, {"service_tier": ["junk"]}, 0.5),
        ("openai/gpt-4o", {"service_tier": "flex"}, {}, None),
        ("azure/gpt-5.4", {}, {"service_tier": "priority"}, None),
        ("gemini/gemini-3.8-flash", {"service_tier": "flex"}, {}, None),
        ("groq/openai/gpt-oss-120b", {}, {"service_tier": "on_demand"}, 1),
        ("anthropic/claude-opus-5-5", {"speed": "fast"}, {"usage": {"speed": "standard"}}, 1),
        (
            "anthropic/claude-opus-5-5",
            {},
            {"usage": {"speed": "fast", "service_tier": "standard"}},
            2,
        ),
        ("anthropic/claude-opus-5-5", {}, {"usage": {"service_tier": "priority"}}, None),
        ("anthropic/claude-opus-5-5", {}, {"usage": {"inference_geo": "us"}}, 1.1),
        ("anthropic/claude-opus-5-5", {}, {"usage": {"inference_geo": "global"}}, 1),
    ],
)
def test_the_tier_served_sets_the_price_or_leaves_it_unknown(model, extra, reply, times):
    served, usage = price(model, reply=reply, extra=extra), Usage(10_000, 500)
    ratio = served and served.cost(usage, NOW) / price(model).cost(usage, NOW)
    assert ratio == pytest.approx(times)


@pytest.mark.parametrize(("model", "times"), [("openai/gpt-5.4", 1.1), ("openai/gpt-4o", 1)])
def test_openais_regional_hosts_charge_more_for_later_models(model, times):
    regional = price(model, {"base_url": "https://eu.api.openai.com/v1"})
    assert regional.cost(CALL, NOW) == pytest.approx(times * price(model).cost(CALL, NOW))


def test_a_twelve_hour_cache_write_costs_more():
    details = {"cache_write_tokens": 1000, "cache_write_tokens_details": {"ttl_12h_tokens": 400}}
    sol, usage = price("openai/gpt-5.6-sol"), Usage(1000, 0, *cache_counts(details))
    assert sol.cost(usage, NOW) == pytest.approx(5e-6 * (600 * 1.25 + 400 * 2.5))
