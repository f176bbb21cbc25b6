"""What a provider's reply headers say about waits and rate limits."""

import math
import re
import time
from collections.abc import Mapping
from email.utils import mktime_tz, parsedate_tz

from tausweep.models.providers.endpoint import Endpoint
from tausweep.models.providers.presets import vendor_of

_SECONDS = {"ms": 0.001, "s": 1.0, "m": 60.0, "h": 3600.0}
_AMOUNT = r"(\d{1,9}(?:\.\d{1,12})?) ?(ms|milliseconds?|s(?:ec(?:ond)?s?)?|m(?:in(?:ute)?s?)?|h)"
_WRITTEN_WAIT = re.compile(rf"(?:try again|retry) (?:in|after) ((?:{_AMOUNT})+)\b", re.IGNORECASE)
_LIMITS = {
    "x-ratelimit-limit-requests": "requests",
    "x-ratelimit-limit-tokens": "tokens",
    "x-ratelimit-limit-project-tokens": "tokens",
    "x-ratelimit-limit-req-minute": "requests",
    "x-ratelimit-limit-tokens-minute": "tokens",
    "anthropic-ratelimit-requests-limit": "requests",
    "anthropic-ratelimit-tokens-limit": "uncached_tokens",
    "anthropic-ratelimit-input-tokens-limit": "input_tokens",
    "anthropic-ratelimit-output-tokens-limit": "output_tokens",
}


def retry_after(headers: Mapping[str, str], message: str = "") -> float | None:
    """The seconds that the provider asks us to wait, by its headers or else its own words."""
    if (milliseconds := _number(headers.get("retry-after-ms"))) is not None:
        return milliseconds / 1000
    if (seconds := _number(headers.get("retry-after"))) is not None:
        return seconds
    if (moment := _date(headers.get("retry-after"))) is not None:
        # By the server's clock where it shows it, since ours may differ.
        return max(0.0, moment - (_date(headers.get("date")) or time.time()))
    written = _WRITTEN_WAIT.search(message)
    return _duration(written[1]) if written else None


def advertised_limits(endpoint: Endpoint, headers: Mapping[str, str]) -> dict[str, float]:
    """Limits per minute, of `requests` or of a kind of token that `limits.metered` knows."""
    limits: dict[str, float] = {}
    for header, kind in _LIMITS.items():
        if header in headers and (limit := _number(headers[header])):
            limit *= _windows_per_minute(endpoint, headers, header)
            if limit:
                limits[kind] = min(limit, limits.get(kind, limit))
    # Anthropic's total is a limit of its own only where a workspace has been given a lower one.
    if limits.get("uncached_tokens") == limits.get("input_tokens", 0) + limits.get(
        "output_tokens", 0
    ):
        del limits["uncached_tokens"]
    return limits


def _windows_per_minute(endpoint: Endpoint, headers: Mapping[str, str], header: str) -> float:
    """This is 0 for a daily quota, which says nothing of the rate at which it may be used."""
    if not header.startswith("x-"):
        return 1
    if header.endswith(vendor_of(endpoint).unusable_limits):
        return 0
    if period := _number(headers.get(header.replace("-limit-", "-renewalperiod-"))):
        return 60 / period if period <= 60 else 0
    # A minute's quota refills within a minute or two, even when overdrawn.
    return 0 if _duration(headers.get(header.replace("-limit-", "-reset-"), "")) > 600 else 1


def _number(text: str | None) -> float | None:
    try:
        number = float(text or "")
    except ValueError:
        return None
    return number if 0 <= number < math.inf else None


def _date(text: str | None) -> float | None:
    try:
        parts = parsedate_tz(text)
        return mktime_tz(parts) if parts else None
    except (ValueError, OverflowError):
        return None


def _duration(text: str) -> float:
    """Read the seconds in a text such as `6m0s`, `20ms` or `2 seconds`."""
    amounts = re.findall(_AMOUNT, text.lower())
    return sum(
        float(amount) * _SECONDS["ms" if unit.startswith(("ms", "mil")) else unit[0]]
        for amount, unit in amounts
    )
