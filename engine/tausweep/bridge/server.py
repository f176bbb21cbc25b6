"""One HTTP server for all the episodes of an event loop, with a token for each of them."""

import asyncio
import os
import secrets
import socket
import threading
from typing import TYPE_CHECKING, ClassVar

from aiohttp import web
from yarl import URL

from tausweep.bridge import proxy
from tausweep.bridge.access import Access, needs_extra
from tausweep.errors import UsageError

if TYPE_CHECKING:
    from tausweep.bridge.mcp import ToolServer

MAX_BODY_BYTES = 32 << 20
_BACKLOG = 4096


class Server:
    """It can be started without an `await`, and from an agent's own thread."""

    _running: ClassVar[dict[asyncio.AbstractEventLoop, "Server"]] = {}
    lock: ClassVar = threading.Lock()

    @classmethod
    def of(cls, loop: asyncio.AbstractEventLoop) -> "Server":
        if loop not in cls._running:
            cls._running[loop] = cls(loop)
        return cls._running[loop]

    def __init__(self, loop: asyncio.AbstractEventLoop) -> None:
        host = os.environ.get("TAUSWEEP_LISTEN", "").strip() or "127.0.0.1"
        try:
            family = socket.AF_INET6 if ":" in host else socket.AF_INET
            listening = socket.create_server((host, 0), family=family, backlog=_BACKLOG)
        except OSError as error:
            raise UsageError(
                f"Cannot listen on {host} ({error.strerror}): set TAUSWEEP_LISTEN to an address "
                "of this machine, without a port."
            ) from None
        self.origin = str(URL.build(scheme="http", host=host, port=listening.getsockname()[1]))
        self.episodes: dict[str, Access] = {}
        self._loop = loop
        self._tools: ToolServer | None = None
        self._serving = asyncio.run_coroutine_threadsafe(self._serve(listening), loop)

    def admit(self, access: Access) -> str:
        token = f"tausweep-{secrets.token_hex(16)}"
        self.episodes[token] = access
        return token

    def tools(self) -> "ToolServer":
        if self._tools is None:
            with needs_extra("view.mcp_url"):
                from tausweep.bridge.mcp import ToolServer
            self._tools = ToolServer(self._loop, MAX_BODY_BYTES)
        return self._tools

    async def _serve(self, listening: socket.socket) -> None:
        """Serve until the event loop ends, which cancels this."""
        app = web.Application(client_max_size=MAX_BODY_BYTES)
        app.router.add_route("*", "/mcp/{token}", self._handle)
        app.router.add_route("*", "/{path:.*}", self._handle)
        runner = web.AppRunner(app, access_log=None, shutdown_timeout=0.1)
        try:
            await runner.setup()
            await web.SockSite(runner, listening, backlog=_BACKLOG).start()
            await asyncio.Event().wait()
        finally:
            del self._running[self._loop]
            await runner.cleanup()
            listening.close()

    async def _handle(self, request: web.Request) -> web.Response:
        headers, in_path = request.headers, request.match_info.get("token")
        if "Origin" in headers:
            return proxy.error(403, "Requests from web pages are refused.")
        bearer = headers.get("Authorization", "").rpartition(" ")[2]
        given = (in_path,) if in_path else (bearer, headers.get("X-Api-Key", ""))
        token = next((each for each in given if each in self.episodes), None)
        try:
            if token and (request.content_length or 0) > MAX_BODY_BYTES:
                raise web.HTTPRequestEntityTooLarge(MAX_BODY_BYTES, request.content_length or 0)
            body = await request.read() if token else b""
        except web.HTTPRequestEntityTooLarge:
            return proxy.error(413, f"The body is over the limit of {MAX_BODY_BYTES:,} bytes.")
        access = self.episodes.get(token or "")
        if access is None or access.own.conversation.stop:
            return proxy.error(401, "The token is wrong, or its episode has ended.")
        if in_path and self._tools:
            return await self._tools.respond(access, request, body)
        return await proxy.respond(access, request, body)
