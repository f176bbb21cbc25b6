"""A cheap tier's want of capacity is waited out. It is no outage, and slows no other request."""

import random
import time
from collections.abc import Awaitable, Callable
from typing import TYPE_CHECKING

from tausweep.errors import ModelError
from tausweep.messages import Call

if TYPE_CHECKING:
    from tausweep.models.model import Model

_FIRST_WAIT, _LONGEST_WAIT = 0.1, 60.0
_PATIENCE = 6 * 3600.0


class NoCapacity(Exception):
    """Its argument is the provider's `TransientError`."""


async def when_there_is_capacity(
    attempt: Callable[[], Awaitable[bytes]],
    call: Call,
    model: "Model",
    sleep: Callable[[float], Awaitable[None]],
) -> bytes:
    """Make an attempt as often as it is turned away, which uses up none of its tries."""
    began, ceiling = time.monotonic(), _FIRST_WAIT
    while True:
        tried, queued = time.monotonic(), call.queue_wait
        try:
            return await attempt()
        except NoCapacity as full:
            error = full.args[0]
        waited = time.monotonic() - max(began, model.breaker.last_reply)
        if waited > (model.endpoint.patience or _PATIENCE):
            verdict = ModelError(
                f"{model.name} has had no capacity on the {model.endpoint.tier} tier for "
                f"{waited:.0f} s ({error.quote}): resume later, or with --tier standard."
            )
            model.stop(verdict)
            raise verdict
        await sleep(max(min(error.wait or 0, _LONGEST_WAIT), random.uniform(ceiling / 2, ceiling)))
        ceiling = min(_LONGEST_WAIT, 2 * ceiling)
        call.retry_wait += time.monotonic() - tried - (call.queue_wait - queued)
