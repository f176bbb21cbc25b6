"""Serves the mock over HTTP, on a loopback port."""

import asyncio
import logging
import math
import socket
import sys
from weakref import WeakSet

from aiohttp import web

from tausweep.errors import UsageError
from tausweep.mock.provider import Provider
from tausweep.mock.request import ApiError, MockResponse
from tausweep.models.transport import room_for_connections

MAX_HEADER, MAX_BODY = 64 << 10, 16 << 20
_BACKLOG = 16_384

# aiohttp would print a traceback for each client that hangs up or does not speak HTTP.
_LOG = logging.getLogger(__name__)
_LOG.addHandler(logging.NullHandler())


class Server:
    """The server listens from the moment it is made, so `url` may be handed out at once."""

    def __init__(self, provider: Provider, port: int = 0) -> None:
        self.provider = provider
        # This is twice the room that a sweep takes by default, which is over 16,000 connections.
        room_for_connections(None, hosts=2)
        try:
            self._socket = socket.create_server(("127.0.0.1", port), backlog=_BACKLOG)
        except OSError as error:
            cause = str(error.strerror).partition(" (")[0]
            raise UsageError(
                f"Cannot listen on port {port} ({cause}): choose another, or --port 0 for any."
            ) from None
        self.url = f"http://127.0.0.1:{self._socket.getsockname()[1]}/v1"
        self._connections: WeakSet[asyncio.Transport] = WeakSet()

    def serve(self, lifetime: float | None = None) -> None:
        if sys.platform == "win32":
            from asyncio import run
        else:
            from uvloop import run
        run(self.serve_async(lifetime))

    async def serve_async(self, lifetime: float | None = None) -> None:
        app = web.Application(client_max_size=MAX_BODY)
        app.router.add_route("*", "/{path:.*}", self._handle)
        runner = web.AppRunner(
            app, access_log=None, logger=_LOG, max_field_size=MAX_HEADER, shutdown_timeout=0.01
        )
        await runner.setup()
        try:
            await web.SockSite(runner, self._socket, backlog=_BACKLOG).start()
            await asyncio.sleep(math.inf if lifetime is None else lifetime)
        finally:
            await runner.cleanup()

    async def _handle(self, request: web.Request) -> web.StreamResponse:
        stats, connection = self.provider.stats, request.transport
        if connection and connection not in self._connections:
            self._connections.add(connection)
            stats["connections"] += 1
        try:
            body = await request.read()
        except web.HTTPRequestEntityTooLarge:
            stats["refused"] += 1
            cause = f"A request's body may have at most {MAX_BODY:,} bytes."
            response = ApiError(413, "request_too_large", cause).response
        else:
            response = self.provider.respond(request.method, request.path, request.headers, body)
        send = _stream if response.events else _send
        if not response.delay:
            return await send(request, response)
        stats["in_flight"] += 1
        stats["peak_in_flight"] = max(stats["peak_in_flight"], stats["in_flight"])
        try:
            return await send(request, response)
        finally:
            stats["in_flight"] -= 1


async def _stream(request: web.Request, response: MockResponse) -> web.StreamResponse:
    """The first token comes halfway through the delay, and the rest at its end."""
    headers = {"X-Tausweep-Mock": "1", "Content-Type": "text/event-stream", **response.headers}
    stream = web.StreamResponse(headers=headers)
    await stream.prepare(request)
    for events in (response.events[:2], response.events[2:]):
        await asyncio.sleep(response.delay / 2)
        await stream.write(b"".join(events))
    return stream


async def _send(request: web.Request, response: MockResponse) -> web.StreamResponse:
    if response.delay:
        await asyncio.sleep(response.delay)
    headers = {"X-Tausweep-Mock": "1", "Content-Type": "application/json", **response.headers}
    if response.hang_up_after is None:
        return web.Response(status=response.status, body=response.body, headers=headers)
    broken = web.StreamResponse(status=response.status, headers=headers)
    if response.hang_up_after:
        broken.content_length = len(response.body)
        await broken.prepare(request)
        await broken.write(response.body[: response.hang_up_after])
    if request.transport:
        request.transport.close()
    return broken
