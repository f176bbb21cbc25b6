"""This module finds an agent or customer that blocks the event loop, and so every episode."""

import inspect
import sys
import threading
import time
import traceback
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import partial
from types import FrameType

from tausweep.plan.planner import PlannedSetup

_SAMPLE_SECONDS, _STALL_SECONDS = 0.05, 0.2
_SAMPLES_TO_WARN = 10


class Blocking:
    """While the loop is stalled, a thread samples its stack. Built-in strategies need no thread."""

    def __init__(self, plan: Iterable[PlannedSetup]) -> None:
        self._owners: dict[str, str] = {}
        """This says whose code each source file holds."""
        for planned in plan:
            for role, own in (
                ("agent", planned.participants.agent),
                ("customer", planned.participants.customer),
            ):
                if isinstance(own, str):
                    continue
                function = inspect.unwrap(own.func if isinstance(own, partial) else own)
                body = function if inspect.isroutine(function) else type(function).__call__
                if code := getattr(body, "__code__", None):
                    known = self._owners.setdefault(code.co_filename, role)
                    self._owners[code.co_filename] = role if known == role else "agent or customer"
        self._alive_at = time.monotonic()
        self.warning: str | None = None

    def beat(self) -> None:
        """Call often, from the loop."""
        self._alive_at = time.monotonic()

    def culprit(self, frame: FrameType | None) -> tuple[str, str] | None:
        """Return whose code this stack is in, and where, unless that code has called the engine."""
        place = None
        for each, line in traceback.walk_stack(frame) if frame and self._owners else ():
            if each.f_globals.get("__name__", "").startswith("tausweep."):
                break
            if (file := each.f_code.co_filename) in self._owners:
                place = place or (self._owners[file], f"{file}, line {line}")
                # The same file may hold the line that started the loop, which is in no coroutine.
                if each.f_code.co_flags & inspect.CO_COROUTINE:
                    return place
        return None

    @contextmanager
    def watching(self) -> Iterator[None]:
        over = threading.Event()
        if self._owners:
            self.beat()
            arguments = threading.get_ident(), over
            threading.Thread(target=self._sample, args=arguments, daemon=True).start()
        try:
            yield
        finally:
            over.set()

    def _sample(self, thread: int, over: threading.Event) -> None:
        samples: Counter[tuple[str, str] | None] = Counter()
        while not over.wait(_SAMPLE_SECONDS):
            if time.monotonic() - self._alive_at < _STALL_SECONDS:
                continue
            found = self.culprit(sys._current_frames().get(thread))
            samples[found] += 1
            # A busy engine stalls too, and passes through an agent's code now and then.
            if found and samples[found] >= max(_SAMPLES_TO_WARN, samples[None] / 2):
                self.warning = (
                    f"Your {found[0]} is blocking the event loop ({found[1]}), so every episode "
                    "waits and latencies read too long: await there, or use asyncio.to_thread."
                )
                return
