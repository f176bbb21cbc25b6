"""Each quota at a server of unknown size has a controller, which this module keeps informed."""

import asyncio
import time
from collections.abc import Mapping
from dataclasses import dataclass

from tausweep.errors import ProviderError
from tausweep.messages import Call
from tausweep.models.limits.limiter import Limiter
from tausweep.models.model import Model
from tausweep.models.providers.presets import preset_of
from tausweep.models.transport import Route
from tausweep.runner.concurrency.controller import FIRST, Controller

MOST = 4096
_POLL_SECONDS = 2.0


@dataclass
class _Quota:
    controller: Controller
    poll: asyncio.Task[None] | None
    replies: int = 0
    timeouts: int = 0


class AutoConcurrency:
    def __init__(self) -> None:
        self.enabled = True
        self._quotas: dict[Limiter, _Quota] = {}

    def limit(self, limiter: Limiter) -> int | None:
        """Return the most episodes for this quota, or None where no controller decides that."""
        quota = self._quotas.get(limiter)
        return quota.controller.limit if quota and _has_peak(limiter) else None

    def peaks(self) -> dict[str, int]:
        """Return the best concurrency of each endpoint for which one has been found."""
        found = ((each, quota.controller.peak) for each, quota in self._quotas.items())
        return {each.endpoint.name: peak for each, peak in found if peak and _has_peak(each)}

    def replied(self, model: Model, call: Call) -> None:
        # A judge is asked once an episode, which is too seldom to steer by.
        steers = call.by in ("agent", "user") and call.latency
        if not (steers and self.enabled and _has_peak(model.limiter)):
            return
        controller = (self._quotas.get(model.limiter) or self._add(model)).controller
        if usage := call.reply.usage:
            controller.replied(call.latency, usage.input, usage.cached or 0, usage.output)
        else:
            controller.replied(call.latency)

    def update(self, loads: Mapping[frozenset[Limiter], int]) -> None:
        """`loads` gives the episodes in flight for each set of quotas that some lanes use."""
        now = time.monotonic()
        for limiter, quota in self._quotas.items():
            groups = [group for group in loads if limiter in group]
            # The busiest quota of a lane sets the pace, or the customer's would slow the start.
            replies = max((each.replies for group in groups for each in group), default=0)
            quota.controller.grow(now, replies - quota.replies)
            for _ in range(limiter.timeouts - quota.timeouts):
                quota.controller.timed_out()
            quota.replies, quota.timeouts = replies, limiter.timeouts
            throttled = any(each.waiting for group in groups for each in group)
            quota.controller.update(now, max(map(loads.__getitem__, groups), default=0), throttled)

    async def close(self) -> None:
        polls = [quota.poll for quota in self._quotas.values() if quota.poll]
        for poll in polls:
            poll.cancel()
        await asyncio.gather(*polls, return_exceptions=True)

    def _add(self, model: Model) -> _Quota:
        endpoint = model.endpoint
        most = endpoint.concurrency if endpoint.concurrency_given else None
        first = min(FIRST, endpoint.concurrency or FIRST)
        controller = Controller(endpoint.timeout, most or MOST, first, time.monotonic())
        names = preset_of(endpoint).metrics
        poll = asyncio.create_task(_watch_queue(model, names, controller)) if names else None
        return self._quotas.setdefault(model.limiter, _Quota(controller, poll))


def _has_peak(limiter: Limiter) -> bool:
    """A vendor's API, or a gateway with a rate limit, is filled to its limit instead."""
    endpoint = limiter.endpoint
    return not endpoint.hosted and (not limiter.limited or bool(preset_of(endpoint).concurrency))


async def _watch_queue(model: Model, names: tuple[str, str], controller: Controller) -> None:
    """Read the server's /metrics for as long as it gives them."""
    endpoint = model.endpoint
    roots = (url.removesuffix("/v1") for url in endpoint.urls)
    routes = [Route(endpoint, f"{root}/metrics", model.wire.headers) for root in roots]
    try:
        while True:
            await asyncio.sleep(_POLL_SECONDS)
            answers = [await route.get(model.client.session) for route in routes]
            if any(status != 200 for status, _, _ in answers):
                return
            controller.polled(*totals(b"\n".join(body for _, _, body in answers), names))
    except (ProviderError, ValueError):
        return
    finally:
        controller.queueing = False


def totals(metrics: bytes, names: tuple[str, ...]) -> list[float]:
    """Sum each of these Prometheus metrics over its labels."""
    from prometheus_client.parser import text_string_to_metric_families

    # vLLM's histograms run to a thousand lines, which would take the event loop's time.
    lines = (line for line in metrics.decode().splitlines() if line.startswith(names))
    samples = [s for f in text_string_to_metric_families("\n".join(lines)) for s in f.samples]
    return [sum(sample.value for sample in samples if sample.name == name) for name in names]
