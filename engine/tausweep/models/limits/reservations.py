"""Bedrock's token quota, which holds back each request's whole cap until its reply has come."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from dataclasses import replace

from tausweep.messages import Call, Json, Usage
from tausweep.models.limits.limiter import Limiter
from tausweep.models.providers.families import claude_version

_TOKENS_PER_BYTE = 0.3
_CLAUDES_OUTPUT = 5
"""From Claude 3.7 on, an output token counts at least this many times."""


def as_counted(model: str, usage: Usage) -> Usage:
    """What a reply takes from the quota in the end. Reads from the cache take nothing."""
    weight = _CLAUDES_OUTPUT if (claude_version(model) or (0, 0)) >= (3, 7) else 1
    read = usage.cached or 0
    return replace(usage, input=usage.input - read, cached=0, output=usage.output * weight)


class Reservations:
    """It keeps what requests in flight have reserved within a minute's quota, in their order."""

    def __init__(self, limiter: Limiter) -> None:
        self._limiter = limiter
        self._tokens = 0
        self._head, self._released = asyncio.Lock(), asyncio.Event()

    async def around(
        self, attempt: Callable[[], Awaitable[bytes]], call: Call, size: int, sent: Json
    ) -> bytes:
        limiter, asked = self._limiter, time.monotonic()
        cap = sent.get("max_tokens")
        tokens = int(size * _TOKENS_PER_BYTE) + (cap if isinstance(cap, int) else 0)
        async with self._head:
            while self._tokens and self._tokens + tokens > limiter.given["tokens"] * limiter.lease:
                self._released.clear()
                await self._released.wait()
            self._tokens += tokens
        call.queue_wait += time.monotonic() - asked
        try:
            return await attempt()
        finally:
            self._tokens -= tokens
            self._released.set()
