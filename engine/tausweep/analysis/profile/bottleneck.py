"""What held a run back, and the setting that would relieve it."""

from dataclasses import dataclass
from typing import Literal, NamedTuple

from tausweep.analysis.profile.ladder import Step
from tausweep.analysis.profile.model_usage import ModelUsage
from tausweep.analysis.profile.speed import Slowdown
from tausweep.store.record import LaunchRecord

_BUSY = 0.75
"""A CPU or a limit is busy at this share, taken over the whole run with its start and tail."""
_MUCH = 0.2
"""A wait counts as a bottleneck at this share of the episodes' time."""
_LITTLE_GAIN, _FULL_GAIN = 0.25, 0.75
"""These are gains in throughput from twice the concurrency."""
_FIND_THE_PEAK = "Leave out --concurrency to have the best found, or give a ladder such as {}."
_LEVEL = 0.1
_MORE_HARDWARE = "Only a faster server, a larger cache or more replicas would speed the run up."
_CACHING = "Prompt caching helps where the provider leaves cached tokens out of its limit."


@dataclass(frozen=True)
class Time:
    """Each field is seconds, summed over episodes. `engine` is all else between requests."""

    limiter: float
    provider: float
    retries: float
    engine: float
    unmetered: float = 0.0
    """This passed between requests, while a user's own code may have been calling a model."""

    def share(self, seconds: float) -> float:
        whole = self.limiter + self.provider + self.retries + self.engine + self.unmetered
        return seconds / whole if whole else 0.0


@dataclass(frozen=True)
class Load:
    seconds: float
    episodes: int
    cpu: float | None
    rate_limited: int
    retries: int
    timeouts: int
    usage: list[ModelUsage]
    slowdown: Slowdown | None
    ladder: list[Step]


@dataclass(frozen=True)
class Bottleneck:
    name: Literal[
        "engine", "own code", "limiter", "rate limit", "retries", "concurrency", "server",
        "provider",
    ]  # fmt: skip
    evidence: str
    remedy: str


class _Limit(NamedTuple):
    used: float
    endpoint: str
    unit: str
    per_minute: float
    flag: str | None
    """This flag set the limit. It is None for the provider's own limit."""


def bottleneck(time: Time, load: Load, launch: LaunchRecord | None) -> Bottleneck:
    limit = max(_limits(load, launch), default=None, key=lambda found: found.used)
    limited = time.share(time.limiter) >= _MUCH and time.limiter >= time.retries
    if limit and (limit.used >= _BUSY or (limited and limit.used >= _MUCH)):
        return _at_limit(limit, time)
    if limited or (time.share(time.retries) >= _MUCH and load.rate_limited * 2 > load.retries):
        return _rate_limited(time, load)
    if time.share(time.retries) >= _MUCH:
        return Bottleneck(
            "retries",
            f"Failed attempts took {time.share(time.retries):.0%} of the episodes' time: "
            f"{load.retries:,} retries, {load.timeouts:,} time-outs.",
            "The endpoint is failing: see log.jsonl. If it is overloaded, lower --concurrency; if "
            "replies run on until they time out, cap their length.",
        )
    if time.unmetered > max(time.provider, time.engine):
        return Bottleneck(
            "own code",
            f"{time.share(time.unmetered):.0%} of the episodes' time passed between requests, with "
            "an agent or customer that does not call view.model.",
            "Make its model calls through view.model, to have them timed, limited and priced.",
        )
    # A busy event loop reads replies late, which looks like latency, so CPU comes before that.
    if load.cpu is not None and load.cpu >= _BUSY:
        return Bottleneck(
            "engine",
            f"tausweep's processes were computing {min(load.cpu, 1):.0%} of the time.",
            "Spread the run over more processes with --workers.",
        )
    if time.engine > time.provider:
        return Bottleneck(
            "engine",
            f"{time.share(time.engine):.0%} of the episodes' time passed between requests.",
            "Look for slow or blocking code in your own tools or agent, or add --workers.",
        )
    return _waiting_for_replies(time, load, launch)


def _limits(load: Load, launch: LaunchRecord | None) -> list[_Limit]:
    found = []
    for name, endpoint in launch.endpoints.items() if launch else ():
        own = [each for each in load.usage if name in (each.model, each.model.split("/")[0])]
        cached = sum(each.cached_tokens or 0 for each in own)
        sent = {
            "requests": sum(each.requests for each in own),
            "input_tokens": sum(each.input_tokens or 0 for each in own) - cached,
            "output_tokens": sum(each.output_tokens or 0 for each in own),
        }
        sent["uncached_tokens"] = sent["input_tokens"] + sent["output_tokens"]
        sent["tokens"] = sent["uncached_tokens"] + cached
        limits = [(kind, value, None) for kind, value in (endpoint.get("learned") or {}).items()]
        given = [
            ("requests", endpoint.get("rpm"), "--rpm"),
            ("tokens", endpoint.get("tpm"), "--tpm"),
        ]
        for kind, per_minute, flag in (*limits, *given):
            if per_minute and kind in sent:
                used = sent[kind] / load.seconds * 60 / per_minute
                found.append(_Limit(used, name, kind.replace("_", " "), per_minute, flag))
    return found


def _at_limit(limit: _Limit, time: Time) -> Bottleneck:
    evidence = (
        f"{limit.endpoint} ran at {limit.used:.0%} of {limit.flag or 'the provider’s limit'}, "
        f"{limit.per_minute:,.0f} {limit.unit} a minute, and requests waited for it "
        f"{time.share(time.limiter):.0%} of the episodes' time."
    )
    caching = f" {_CACHING}" if "tokens" in limit.unit else ""
    if limit.flag:
        remedy = f"Raise {limit.flag} if your account allows it."
        return Bottleneck("limiter", evidence, remedy + caching)
    remedy = "Ask the provider for more, or move the customer to another with --user-model."
    return Bottleneck("rate limit", evidence, remedy + caching)


def _rate_limited(time: Time, load: Load) -> Bottleneck:
    rate = sum(each.requests for each in load.usage) / load.seconds * 60
    return Bottleneck(
        "rate limit",
        f"The provider rate-limited {load.rate_limited:,} requests, and waiting took "
        f"{time.share(time.limiter + time.retries):.0%} of the episodes' time.",
        f"It served about {rate:,.0f} requests a minute. Give your account's limits as --rpm and "
        "--tpm to keep within them, or ask the provider for more.",
    )


def _at_peak(load: Load, launch: LaunchRecord | None) -> Bottleneck | None:
    """Give the verdict of a ladder or of automatic concurrency, which measured the curve."""
    measured = [step for step in load.ladder if step.replies_per_second]
    if len(measured) > 1:
        peak = next(step for step in measured if step.peak)
        found = f"{peak.replies_per_second:,.1f} replies a second at {peak.concurrency:,} episodes"
        if any(step.concurrency > peak.concurrency for step in measured):
            remedy = f"Use --concurrency {peak.concurrency}. {_MORE_HARDWARE}"
            return Bottleneck("server", f"Throughput peaked with {found}.", remedy)
        others = max(step.replies_per_second or 0 for step in measured if not step.peak)
        if (peak.replies_per_second or 0) < others * (1 + _LEVEL):
            return Bottleneck("server", f"Throughput levelled off with {found}.", _MORE_HARDWARE)
        remedy = f"Add a higher step, such as {2 * peak.concurrency}."
        return Bottleneck(
            "concurrency", f"Throughput was highest at the top step: {found}.", remedy
        )
    if launch and launch.peaks:
        name = min(launch.peaks, key=launch.peaks.__getitem__)
        found = f"{name} gave no more throughput past about {launch.peaks[name]:,} episodes."
        return Bottleneck("server", f"The server is saturated: {found}", _MORE_HARDWARE)
    return None


def _waiting_for_replies(time: Time, load: Load, launch: LaunchRecord | None) -> Bottleneck:
    waited = f"Episodes spent {time.share(time.provider):.0%} of their time waiting for replies"
    slots = (launch.concurrency or launch.peak_in_flight) if launch else 0
    if found := _at_peak(load, launch):
        return found
    slowdown, could_add = load.slowdown, 0 < slots < load.episodes * _BUSY
    ladder = f"{max(1, slots // 4)},{max(2, slots // 2)},{slots},{2 * slots}"
    if slowdown and slowdown.gain < _FULL_GAIN:
        slower = (
            f"{waited}, which took {slowdown.factor:.1f} times as long with {slowdown.full:,.0f} "
            f"requests in flight as with {slowdown.light:,.0f}."
        )
        if slowdown.gain < _LITTLE_GAIN:
            automatic = launch and not launch.concurrency
            return Bottleneck(
                "server",
                f"{slower} The server is saturated: more episodes would only queue.",
                _MORE_HARDWARE
                if automatic
                else f"Fewer may be faster. {_FIND_THE_PEAK.format(ladder)}",
            )
        if could_add:
            return Bottleneck(
                "concurrency",
                f"{slower} Twice the episodes would add {slowdown.gain:.0%} to the throughput, or "
                "less if they overflow the server's cache.",
                _FIND_THE_PEAK.format(ladder),
            )
    if could_add:
        idle = " Replies hardly slowed under load, so the server has room." if slowdown else ""
        return Bottleneck(
            "concurrency",
            f"{waited}, with at most {slots:,} in flight, and no limit was reached.{idle}",
            f"Raise --concurrency, to {min(slots * 2, load.episodes):,} or more.",
        )
    return Bottleneck(
        "provider",
        f"{waited}, and no limit was reached.",
        "With most episodes in flight, only faster replies help: prompt caching, or a faster "
        "customer with --user-model.",
    )
