"""This module notices when a user's own agent or customer has costs that we cannot see."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from typing import Any

from tausweep.episode.views import View

_LONGEST_COMPUTING = 0.25
"""A turn that holds the event loop for more seconds is taken to be in a blocking client."""


class Meter:
    """A function that waits without having asked our model may be paying someone else."""

    def __init__(self, speak: Callable[[Any], Awaitable[object]], *, has_model: bool) -> None:
        self._speak, self._has_model = speak, has_model
        self._turns = self._calls = 0
        self._waited_elsewhere = False

    @property
    def bypassed(self) -> bool:
        unused_model = self._has_model and self._turns > 0 and not self._calls
        return self._waited_elsewhere or unused_model

    def counting(self, ask: Callable[..., Any]) -> Callable[..., Any]:
        def counted(*arguments: Any, **options: Any) -> Any:
            self._calls += 1
            return ask(*arguments, **options)

        return counted

    async def __call__(self, view: View) -> object:
        self._turns += 1
        calls, began, suspended = self._calls, time.monotonic(), list[bool]()
        probe = asyncio.get_running_loop().call_soon(suspended.append, True)
        try:
            return await self._speak(view)
        finally:
            probe.cancel()
            if self._calls == calls:
                slow = time.monotonic() - began > _LONGEST_COMPUTING
                self._waited_elsewhere |= slow or bool(suspended)
