"""What `tausweep profile` prints."""

from collections.abc import Iterator
from dataclasses import astuple

from tausweep.analysis.profile.bottleneck import Time
from tausweep.analysis.profile.model_usage import ModelUsage
from tausweep.analysis.profile.usage import Profile, Timeline
from tausweep.report.blocks import (
    UNKNOWN,
    Block,
    Heading,
    Note,
    TableBlock,
    count,
    dollars,
    percent,
    seconds,
)
from tausweep.report.profile.ladder import ladder_report
from tausweep.report.profile.savings import savings_report
from tausweep.text import role_name

_TIME_NAMES = {
    "provider": "Waiting for replies",
    "limiter": "Waiting for the rate limit",
    "retries": "Retries",
    "engine": "The engine and tools",
    "unmetered": "Your own code and its calls",
}
_BARS = " ▁▂▃▄▅▆▇█"
_LITTLE_CACHED, _CACHEABLE_PROMPT = 0.1, 1024


def profile_report(found: Profile, latency: float | None = None) -> Iterator[Block]:
    if found.ladder:
        yield from ladder_report(found.ladder, latency)
    yield from money(found)
    yield from time(found)
    if found.timeline:
        yield Heading("Throughput, from start to end")
        yield from _throughput(found.timeline)
    if found.bottleneck:
        yield Heading(f"Bottleneck: {found.bottleneck.name}")
        yield Note(found.bottleneck.evidence)
        yield Note(found.bottleneck.remedy)
    yield from savings_report(found.savings)


def role(usage: ModelUsage) -> str:
    named = f" ({usage.agent})" if usage.agent not in (None, usage.model) else ""
    return f"{role_name(usage.by)} · {usage.model}{named}"


def money(found: Profile) -> Iterator[Block]:
    yield Heading("Money")
    unpriced = f", {found.unpriced_requests:,} of them unpriced" if found.unpriced_requests else ""
    yield Note(
        f"Cost {dollars(found.cost)}, for {count(found.episodes, 'scored episode')} and "
        f"{count(found.requests, 'request')}{unpriced}."
    )
    if found.unscored_requests:
        yield _unscored(found)
    if found.cost is None and found.priced_cost:
        yield Note(f"The known part is {dollars(found.priced_cost)}.")
    if found.usage:
        header = ["Role", "Requests", "Input tokens", "Cached", "Output tokens", "Cost", "Share"]
        yield TableBlock(header, [_usage(each, found.cost) for each in found.usage])
    yield from _token_costs(found.usage)
    for each in found.usage:
        yield from _tokens(each)
    if found.unusable_requests:
        yield Note(
            f"{count(found.unusable_requests, 'request')} had to be made again; their cost, "
            f"{dollars(found.unusable_cost)}, is included."
        )
    if found.dearest_tasks:
        rows = [
            [
                f"{t.domain} {t.task_id}",
                f"{t.episodes:,}",
                dollars(t.cost / t.episodes),
                dollars(t.cost),
            ]
            for t in found.dearest_tasks
        ]
        yield TableBlock(["Most expensive tasks", "Episodes", "Cost each", "In all"], rows)


def _unscored(found: Profile) -> Note:
    scored, unscored = found.cost if found.episodes else 0.0, found.unscored_cost
    whole = None if scored is None or unscored is None else scored + unscored
    return Note(
        f"Episodes that are not scored yet made {count(found.unscored_requests, 'more request')}, "
        f"which cost {dollars(unscored)}, and which a resume uses again. In all: {dollars(whole)} "
        f"for {count(found.requests + found.unscored_requests, 'request')}.",
        warning=True,
    )


def time(found: Profile) -> Iterator[Block]:
    yield Heading("Time")
    if found.time is None:
        yield Note("No request's timing is stored, so there is no time to account for.")
        return
    yield Note(f"The run took {seconds(found.seconds)}. Summed over all episodes, time went to:")
    spent = time_spent(found.time)
    yield TableBlock(
        ["Where", "Time", "Share"],
        [[name, seconds(value), percent(found.time.share(value))] for name, value in spent.items()],
    )
    rows = [
        [
            role(each),
            *map(seconds, (each.latency_p50, each.latency_p90, each.latency_p99)),
            f"{each.retries:,}",
            f"{each.rate_limited:,}",
        ]
        for each in found.usage
    ]
    yield TableBlock(["Latency", "Median", "90th", "99th", "Retries", "Rate-limited"], rows)
    streamed = [
        [role(e), *map(seconds, (e.first_token_p50, e.first_token_p90, e.first_token_p99))]
        for e in found.usage
        if e.first_token_p50 is not None
    ]
    if streamed:
        yield TableBlock(["Time to first token", "Median", "90th", "99th"], streamed)
    if found.timeouts:
        listed = ", ".join(f"{model} {number:,}" for model, number in found.timeouts.items())
        yield Note(f"Time-outs: {listed}.")


def time_spent(total: Time) -> dict[str, float]:
    """Give the seconds by the name of what they were spent on."""
    shown = (field for field in _TIME_NAMES if field != "unmetered" or total.unmetered)
    return {_TIME_NAMES[field]: getattr(total, field) for field in shown}


def _usage(each: ModelUsage, whole: float | None) -> list[str]:
    cached = each.cached_tokens
    return [
        role(each),
        f"{each.requests:,}",
        _number(each.input_tokens),
        percent(cached / each.input_tokens if each.input_tokens and cached is not None else None),
        _number(each.output_tokens),
        dollars(each.cost),
        percent(each.cost / whole if whole and each.cost is not None else None),
    ]


def _token_costs(usage: list[ModelUsage]) -> Iterator[Block]:
    if known := [(role(each), each.token_costs) for each in usage if each.token_costs]:
        header = ["Cost of", "Uncached input", "Cached", "Cache writes", "Output"]
        yield TableBlock(header, [[name, *map(dollars, astuple(costs))] for name, costs in known])


def _tokens(each: ModelUsage) -> Iterator[Block]:
    sent = each.input_tokens or 0
    if each.cache_write_tokens:
        yield Note(f"{role(each)}: {each.cache_write_tokens:,} input tokens were cache writes.")
    if each.reasoning_tokens:
        yield Note(f"{role(each)}: {each.reasoning_tokens:,} output tokens were reasoning.")
    cacheable = each.by == "agent" and sent > each.requests * _CACHEABLE_PROMPT
    little = each.cached_tokens is not None and each.cached_tokens < sent * _LITTLE_CACHED
    if cacheable and each.cost and little:
        yield Note(
            f"{role(each)}: little input was cached, though each request repeats the one before. "
            "Prompt caching would cut this cost."
        )


def rates(timeline: Timeline) -> dict[str, list[float]]:
    return {
        "Requests": timeline.requests_per_second,
        "Input tokens": timeline.input_tokens_per_second,
        "Output tokens": timeline.output_tokens_per_second,
    }


def _throughput(timeline: Timeline) -> Iterator[Block]:
    for name, values in rates(timeline).items():
        if peak := max(values):
            mean, form = sum(values) / len(values), ",.1f" if peak < 1000 else ",.0f"
            yield Note(f"{name} a second: {mean:{form}} on average, {peak:{form}} at the peak")
            yield Note("|" + "".join(_BARS[round(value / peak * 8)] for value in values) + "|")


def _number(value: int | None) -> str:
    return UNKNOWN if value is None else f"{value:,}"
