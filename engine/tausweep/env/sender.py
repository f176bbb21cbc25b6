"""An environment's requests, which go out from an event loop on a thread of its own.

Connections, limits and timers belong to one loop. A caller's loop may end after every step, or be
one of several, so they cannot live there.
"""

import asyncio
import threading
from collections.abc import Awaitable, Callable, Coroutine
from concurrent.futures import CancelledError, Future
from dataclasses import replace
from functools import partial
from typing import Any, TypeVar

from tausweep.episode.loop import Fetch
from tausweep.episode.views import Ask
from tausweep.errors import EndpointError, UsageError
from tausweep.messages import Role
from tausweep.models.client import Client
from tausweep.models.model import Model
from tausweep.plan.planner import PlannedSetup
from tausweep.runner.job.call_log import CallLog
from tausweep.runner.job.fetches import fetch

T = TypeVar("T")
_CLOSED = "This Environment is closed: make a new one."


class Sender:
    def __init__(self, planned: PlannedSetup, client: Client) -> None:
        self._planned, self._client = planned, client
        self._closed = False
        self._lock = threading.RLock()  # the garbage collector may call `stop` at any point
        self._loop: asyncio.AbstractEventLoop | None = None
        self._thread = threading.Thread(target=self._serve, name="tausweep-sender", daemon=True)
        self._ended: Future[None] = Future()
        self._ended.set_running_or_notify_cancel()

    def check_is_open(self) -> None:
        if self._closed:
            raise UsageError(_CLOSED)

    def askers(self, calls: CallLog, trial: int) -> dict[Role, Ask]:
        return {by: partial(self._ask, calls, trial, ask) for by, ask in calls.askers().items()}

    def fetcher(self, calls: CallLog, trial: int) -> Fetch:
        return partial(self._ask, calls, trial, partial(fetch, calls))

    def stop(self) -> Future[None]:
        """Any thread may call this. The future is done once the connections are closed."""
        with self._lock:
            if not self._closed and self._loop and self._thread.is_alive():
                self._loop.call_soon_threadsafe(self._loop.stop)
            elif not self._closed:
                self._ended.set_result(None)
            self._closed = True
        return self._ended

    def wait_for(self, work: Callable[[], Coroutine[Any, Any, T]]) -> T:
        """Run `work` on this loop, for a caller that has none or may not await."""
        running = self._start(work)
        try:
            return running.result()
        except CancelledError:
            self.check_is_open()
            raise
        finally:
            running.cancel()  # after Ctrl-C

    def _start(self, work: Callable[[], Coroutine[Any, Any, T]]) -> Future[T]:
        with self._lock:
            self.check_is_open()
            if self._loop is None:
                self._loop = asyncio.new_event_loop()
                self._thread.start()
            elif not self._thread.is_alive():
                raise UsageError("This Environment was used before a fork: make one per process.")
            return asyncio.run_coroutine_threadsafe(work(), self._loop)

    async def _ask(self, /, *arguments: Any, **params: Any) -> Any:
        sent = self._start(partial(self._send, *arguments, **params))
        try:
            return await asyncio.wrap_future(sent)
        except asyncio.CancelledError:
            if not ((task := asyncio.current_task()) and task.cancelling()):
                self.check_is_open()
            raise

    async def _send(
        self,
        calls: CallLog,
        trial: int,
        ask: Callable[..., Awaitable[Any]],
        /,
        *arguments: Any,
        **params: Any,
    ) -> Any:
        client, calls.models = self._client, self._planned.models_for(trial)
        try:
            return await ask(*arguments, **params)
        finally:
            stopped = any(model.stopped for model in calls.models.values())
            if client is self._client and (stopped or isinstance(calls.failure, EndpointError)):
                self._renew()

    def _renew(self) -> None:
        """A sweep stops a failed model until it is resumed. Here, the next step tries it again."""
        self._client = client = self._client.renewed()
        models = {
            by: Model(client, m.endpoint, m.request) for by, m in self._planned.models.items()
        }
        self._planned = replace(self._planned, models=models, _seeded={})

    def _serve(self) -> None:
        assert self._loop is not None
        try:
            self._loop.run_forever()
            self._loop.run_until_complete(self._close())
            self._loop.close()
        finally:
            self._ended.set_result(None)

    async def _close(self) -> None:
        others = asyncio.all_tasks() - {asyncio.current_task()}
        for task in others:
            task.cancel()
        await asyncio.gather(*others, return_exceptions=True)
        await self._client.close()
