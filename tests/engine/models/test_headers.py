"""Waits and limits, as providers spell them."""

import pytest
from multidict import CIMultiDict

from tausweep.messages import Usage
from tausweep.models.limits.buckets import TokenBucket
from tausweep.models.providers.configure import endpoint_for
from tausweep.models.providers.headers import advertised_limits, retry_after
from tests.engine.models.wire_kit import ENVIRON

NOON = "Tue, 01 Dec 2026 12:00:00 GMT"
REQUESTS, TOKENS = "X-RateLimit-Limit-Requests", "X-RateLimit-Limit-Tokens"


@pytest.mark.parametrize(
    ("headers", "message", "wait"),
    [
        ({"Retry-After-Ms": "250.0", "Retry-After": "1"}, "try again in 9s", 0.25),
        ({"Retry-After-Ms": "soon", "Retry-After": " 1.5"}, "", 1.5),
        ({"Retry-After": "0"}, "", 0),
        ({"Retry-After": NOON.replace(":00 ", ":30 "), "Date": NOON}, "", 30),
        ({"Retry-After": "Mon, 01 Jan 2001 00:00:00 GMT"}, "", 0),
        ({}, "Please try again in 1m30.5s. Visit", 90.5),
        ({}, "Please try again in 120ms.", 0.12),
        ({}, "Please retry after 6 seconds.", 6),
        ({}, "Try again in 2 minutes", 120),
        ({}, "Try again in 3 months", None),
        *[({"Retry-After": junk}, "later", None) for junk in ("", "-1", "nan", "inf", "soon")],
    ],
)
def test_retry_after(headers, message, wait):
    assert retry_after(CIMultiDict(headers), message) == wait


@pytest.mark.parametrize(
    ("provider", "headers", "limits"),
    [
        ("openai", {REQUESTS: "500", TOKENS: "30000"}, {"requests": 500, "tokens": 30000}),
        ("openai", {TOKENS: "900", "x-ratelimit-limit-project-tokens": "50"}, {"tokens": 50}),
        ("openai", {REQUESTS: "200", "x-ratelimit-reset-requests": "2h7m12s"}, {}),
        ("openai", {REQUESTS: "200", "x-ratelimit-reset-requests": "59.7s"}, {"requests": 200}),
        ("openai", {REQUESTS: "lots", TOKENS: "0"}, {}),
        ("azure", {REQUESTS: "-1", TOKENS: "inf"}, {}),
        ("azure", {REQUESTS: "10", "x-ratelimit-renewalperiod-requests": "10"}, {"requests": 60}),
        ("groq", {REQUESTS: "14400", TOKENS: "6000"}, {"tokens": 6000}),
        ("together", {TOKENS: "3000"}, {}),
        ("mistral", {"x-ratelimit-limit-tokens-minute": "500000"}, {"tokens": 500000}),
        (
            "anthropic",
            {
                "anthropic-ratelimit-requests-limit": "50",
                "anthropic-ratelimit-input-tokens-limit": "30000",
                "anthropic-ratelimit-output-tokens-limit": "8000",
                "anthropic-ratelimit-tokens-limit": "38000",
            },
            {"requests": 50, "input_tokens": 30000, "output_tokens": 8000},
        ),
        ("anthropic", {"anthropic-ratelimit-tokens-limit": "9000"}, {"uncached_tokens": 9000}),
    ],
)
def test_advertised_limits(provider, headers, limits):
    assert advertised_limits(endpoint_for(provider, {}, ENVIRON), CIMultiDict(headers)) == limits


@pytest.mark.parametrize(
    ("header", "charged"),
    [
        (TOKENS, 10_100),
        ("anthropic-ratelimit-tokens-limit", 600),
        ("anthropic-ratelimit-input-tokens-limit", 500),
        ("anthropic-ratelimit-output-tokens-limit", 100),
    ],
)
def test_cache_reads_count_only_against_a_limit_that_includes_them(header, charged):
    (kind,) = advertised_limits(endpoint_for("anthropic", {}, ENVIRON), {header.lower(): "90000"})
    bucket = TokenBucket(kind)
    bucket.settle(0, 40_000, Usage(10_000, 100, cached=9500))
    assert bucket.level == -charged
