"""The mock on a loopback port, in this thread or beside it."""

import asyncio
import socket
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from tausweep.errors import UsageError
from tausweep.mock.connection import Connection
from tausweep.mock.provider import Provider
from tausweep.models.transport import room_for_connections

_BACKLOG = 16_384


class Server:
    """It listens from the moment it is made, so `url` may be handed out at once."""

    def __init__(self, provider: Provider, port: int = 0) -> None:
        self.provider = provider
        # Twice the room that a sweep takes by default, which is over 16,000 connections.
        room_for_connections(None, hosts=2)
        try:
            self._socket = socket.create_server(("127.0.0.1", port), backlog=_BACKLOG)
        except OSError as error:
            cause = str(error.strerror).partition(" (")[0]
            raise UsageError(
                f"Cannot listen on port {port} ({cause}): choose another, or --port 0 for any."
            ) from None
        self.url = f"http://127.0.0.1:{self._socket.getsockname()[1]}/v1"
        self._loop = _new_loop()
        self._stopping = asyncio.Event()

    def serve(self, lifetime: float | None = None) -> None:
        with asyncio.Runner(loop_factory=lambda: self._loop) as runner:
            runner.run(self._serve(lifetime))

    @contextmanager
    def in_background(self) -> Iterator[str]:
        """Serve from a thread until the block ends. Gives the base URL."""
        thread = threading.Thread(target=self.serve, name="tausweep-mock", daemon=True)
        thread.start()
        try:
            yield self.url
        finally:
            self._loop.call_soon_threadsafe(self._stopping.set)
            thread.join()

    async def _serve(self, lifetime: float | None) -> None:
        provider, connections = self.provider, set[Connection]()
        server = await self._loop.create_server(
            lambda: Connection(provider.respond, provider.stats, connections),
            sock=self._socket,
            backlog=_BACKLOG,
        )
        try:
            with suppress(TimeoutError):
                await asyncio.wait_for(self._stopping.wait(), lifetime)
        finally:
            server.close()
            for connection in list(connections):
                connection.transport.abort()


def _new_loop() -> asyncio.AbstractEventLoop:
    if sys.platform == "win32":
        return asyncio.new_event_loop()
    import uvloop

    return uvloop.new_event_loop()
