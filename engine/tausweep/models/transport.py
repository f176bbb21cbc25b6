"""HTTP: posting bytes to an endpoint, and reading its answer, whole or streamed."""

import asyncio
import base64
import math
import socket
import sys
import time
from collections.abc import Awaitable, Callable, Mapping
from contextlib import suppress
from typing import Any, cast

import aiohttp
from aiohttp.abc import AbstractStreamWriter
from yarl import URL

from tausweep.errors import (
    EndpointError,
    RequestRefused,
    TimedOut,
    TransientError,
    Unreachable,
    UsageError,
)
from tausweep.models.network import proxy_for, tls_context
from tausweep.models.providers.endpoint import Endpoint
from tausweep.models.streams.events import Assembler
from tausweep.version import __version__

MAX_REPLY_BYTES = 8 << 20
MAX_STREAM_BYTES = 64 << 20
"""Each token comes in an event of a few hundred bytes."""
_KEPT_ALIVE = 5
"""Keep-alives hold a stream open for this many time-outs after its last real event."""
_CLOSING_SECONDS = 0.5
_CONNECT_SECONDS = 30.0
_TICKS = 50
_MOST_REDIRECTS = 20
_LARGE_BODY = 64 << 10

Answer = tuple[int, Mapping[str, str], bytes]
_Task = asyncio.Task[Any]
_this_task = cast(Callable[[], _Task], asyncio.current_task)


def open_session() -> aiohttp.ClientSession:
    connector = aiohttp.TCPConnector(
        limit=0, ttl_dns_cache=60, keepalive_timeout=30, socket_factory=_keep_alive_socket
    )
    return aiohttp.ClientSession(
        connector=connector,
        headers={"User-Agent": f"tausweep/{__version__}"},
        cookie_jar=aiohttp.DummyCookieJar(),
        timeout=aiohttp.ClientTimeout(sock_connect=_CONNECT_SECONDS),
    )


def _keep_alive_socket(address: Any) -> socket.socket:
    """Gateways drop a connection that stays silent while a model thinks."""
    made = socket.socket(*address[:3])
    made.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
    if hasattr(socket, "TCP_KEEPIDLE"):
        made.setsockopt(socket.IPPROTO_TCP, socket.TCP_KEEPIDLE, 60)
    return made


class _Deadlines:
    """The time limits of requests in flight, counted in ticks of one timer.

    A blocked event loop misses its ticks, so that time is not held against the provider, and a
    reply that arrived meanwhile is read. A late request's task is cancelled, as `asyncio.timeout`
    would do at the price of several objects for each request.
    """

    def __init__(self, seconds: float) -> None:
        self._interval, self._ticks = seconds / _TICKS, 0
        self._due: dict[_Task, int] = {}
        self._timer: asyncio.TimerHandle | None = None
        self.expired: set[_Task] = set()
        """These tasks have been cancelled for being late."""

    def add(self, task: _Task) -> None:
        self._due[task] = self._ticks + _TICKS
        self._timer = self._timer or self._next_tick()

    def remove(self, task: _Task) -> None:
        if self._due.pop(task, None) is None and task in self.expired:
            self.expired.remove(task)
            task.uncancel()
        if self._timer and not self._due:
            self._timer.cancel()
            self._timer = None

    def _next_tick(self) -> asyncio.TimerHandle:
        return asyncio.get_running_loop().call_later(self._interval, self._tick)

    def _tick(self) -> None:
        self._ticks += 1
        self._timer = self._next_tick()
        # A task that a reply has just woken runs first.
        asyncio.get_running_loop().call_soon(self._expire)

    def _expire(self) -> None:
        for task in [task for task, due in self._due.items() if due < self._ticks]:
            del self._due[task]
            self.expired.add(task)
            task.cancel()


class _SentOnce(aiohttp.Payload):
    """aiohttp keeps a body that is given as bytes until the reply comes. This one is let go."""

    def __init__(self, body: bytes) -> None:
        super().__init__(None)
        self._unsent, self.sent = body, False

    @property
    def size(self) -> int:
        return len(self._unsent)

    def decode(self, encoding: str = "utf-8", errors: str = "strict") -> str:
        return self._unsent.decode(encoding, errors)

    async def write(self, writer: AbstractStreamWriter) -> None:
        await self.write_with_length(writer, None)

    async def write_with_length(self, writer: AbstractStreamWriter, _: int | None) -> None:
        body, self._unsent, self.sent = self._unsent, b"", True
        if len(body) > _LARGE_BODY:
            writer.send_headers()  # Otherwise aiohttp copies the body, to join it to them.
        await writer.write(body)


class Route:
    """One URL of an endpoint. No redirect to another origin is followed, as it has the key."""

    def __init__(self, endpoint: Endpoint, url: str, headers: Mapping[str, str]) -> None:
        given = URL(url)
        self.endpoint, self.url = endpoint, given.with_user(None)
        self._headers = headers
        if given.user or given.password:
            # They replace the key's header, which aiohttp would refuse to send beside them.
            pair = f"{given.user or ''}:{given.password or ''}".encode()
            self._headers = {k: v for k, v in self._headers.items() if k.lower() != "authorization"}
            self._headers["Authorization"] = f"Basic {base64.b64encode(pair).decode()}"
        self._proxy = proxy_for(self.url, endpoint.proxy)
        secure = "https" in (given.scheme, self._proxy and self._proxy.scheme)
        self._ssl = tls_context(endpoint.ca_file) if secure or endpoint.ca_file else True
        self._deadlines = _Deadlines(endpoint.timeout)

    async def post(
        self,
        session: aiohttp.ClientSession,
        body: bytes,
        headers: Mapping[str, str] | None = None,
        stream: Assembler | None = None,
    ) -> Answer:
        """Return the answer's status, headers and body. `headers` go with this request alone."""
        headers = {**self._headers, **headers} if headers else self._headers
        payload = _SentOnce(body)
        del body
        task = _this_task()
        cancelling = task.cancelling()
        self._deadlines.add(task)
        try:
            response = await self._open(session, "POST", self.url, headers, payload)
            answer = await self._read(response, stream)
            if answer[0] == 303:
                answer = await self._see_other(session, answer, headers, stream)
            return answer
        except asyncio.CancelledError:
            if task not in self._deadlines.expired or task.cancelling() > cancelling + 1:
                raise
            if not payload.sent:
                raise self._failure(TimeoutError(), connected=False) from None
            late = "the stream was silent for" if stream else "no whole reply within"
            raise TimedOut(f"{late} {self.endpoint.timeout:g} s") from None
        except (aiohttp.ClientError, OSError) as error:
            raise self._failure(error, connected=payload.sent) from None
        finally:
            self._deadlines.remove(task)

    async def get(self, session: aiohttp.ClientSession) -> Answer:
        try:
            async with asyncio.timeout(self.endpoint.timeout):
                return await self._read(await self._open(session, "GET", self.url, self._headers))
        except (aiohttp.ClientError, OSError) as error:
            raise self._failure(error, connected=True) from None

    async def _see_other(
        self,
        session: aiohttp.ClientSession,
        answer: Answer,
        sent: Mapping[str, str],
        stream: Assembler | None,
    ) -> Answer:
        """A host such as Modal answers a slow request with the address of its result."""
        headers = {k: v for k, v in sent.items() if not k.lower().startswith("content-")}
        url = self.url
        for _ in range(_MOST_REDIRECTS):
            if answer[0] != 303 or not (target := _within_origin(url, answer[1].get("Location"))):
                break
            response = await self._open(session, "GET", target, headers)
            url, answer = target, await self._read(response, stream)
        return answer

    def _open(
        self,
        session: aiohttp.ClientSession,
        method: str,
        url: URL,
        headers: Mapping[str, str],
        body: aiohttp.Payload | None = None,
    ) -> Awaitable[aiohttp.ClientResponse]:
        proxy, ssl = self._proxy, self._ssl
        return session.request(
            method, url, data=body, headers=headers, proxy=proxy, ssl=ssl, allow_redirects=False
        )

    async def _read(
        self, response: aiohttp.ClientResponse, stream: Assembler | None = None
    ) -> Answer:
        content, chunks, size = response.content, [], 0
        try:
            if stream and response.status == 200 and response.content_type == "text/event-stream":
                return 200, response.headers, await self._assemble(stream, content)
            while not content.at_eof():
                chunks.append(content.read_nowait() or await content.readany())
                if (size := size + len(chunks[-1])) > MAX_REPLY_BYTES:
                    raise _too_large(MAX_REPLY_BYTES)
            return response.status, response.headers, b"".join(chunks)
        finally:
            if not content.is_eof():  # A connection that is read to the end releases itself.
                response.release()

    async def _assemble(self, stream: Assembler, content: aiohttp.StreamReader) -> bytes:
        task, size, heard = _this_task(), 0, time.monotonic()
        longest = _KEPT_ALIVE * self.endpoint.timeout
        # The events say whether the reply is whole, however the connection ends.
        with suppress(aiohttp.ClientPayloadError):
            while not stream.ended and (chunk := await content.readany()):
                if (size := size + len(chunk)) > MAX_STREAM_BYTES:
                    raise _too_large(MAX_STREAM_BYTES)
                if stream.feed(chunk):
                    heard = time.monotonic()
                elif time.monotonic() - heard > longest:
                    continue
                self._deadlines.add(task)
        self._deadlines.remove(task)
        if not content.at_eof():
            # A connection is used again only if its response was read to the end.
            with suppress(aiohttp.ClientError, OSError):
                async with asyncio.timeout(_CLOSING_SECONDS):
                    while await content.readany():
                        pass
        if len(raw := stream.body()) > MAX_REPLY_BYTES:
            raise _too_large(MAX_REPLY_BYTES)
        return raw

    def _failure(self, error: Exception, *, connected: bool) -> Exception:
        if isinstance(error, aiohttp.ClientConnectorCertificateError):
            return EndpointError(
                f"The certificate of {self.url.host} is not trusted ({error.certificate_error}): "
                "name its authority's file in SSL_CERT_FILE, or in the endpoint's ca_file."
            )
        cause = getattr(error, "strerror", None) or "no answer"
        if self._proxy and not connected:
            proxy = f"the proxy {self._proxy.host}:{self._proxy.port}"
            if isinstance(error, aiohttp.ClientProxyConnectionError):
                return Unreachable(f"cannot connect to {proxy}: {cause}")
            if isinstance(error, aiohttp.ClientHttpProxyError):
                if error.status != 407:
                    return Unreachable(f"{proxy} answered {error.status}")
                return EndpointError(
                    f"Endpoint {self.endpoint.name!r} is behind {proxy}, which wants credentials "
                    "(HTTP 407). Put the user and password in the proxy's URL."
                )
        if not connected:
            return Unreachable(f"cannot connect to {self.url.host}:{self.url.port}: {cause}")
        return TransientError(f"the connection failed: {type(error).__name__}")


def _too_large(limit: int) -> RequestRefused:
    return RequestRefused(f"the reply is over the limit of {limit:,} bytes")


def _within_origin(url: URL, location: str | None) -> URL | None:
    with suppress(ValueError):
        target = url.join(URL(location or ""))
        if location and (target.scheme, target.host, target.port) == (
            url.scheme,
            url.host,
            url.port,
        ):
            return target.with_user(None)
    return None


_OTHER_FILES, _MOST_UNASKED = 128, 32_768


def room_for_connections(wanted: int | None, hosts: int) -> float:
    """Raise the limit on open files, and say how many episodes it lets be in flight."""
    if sys.platform == "win32":
        return math.inf
    import resource

    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    # An episode may leave an idle connection to each host that it has used.
    needed = (wanted or _MOST_UNASKED) * max(1, hosts) + _OTHER_FILES
    if 0 <= soft < needed:
        with suppress(ValueError, OSError):
            raised = needed if hard == resource.RLIM_INFINITY else min(hard, needed)
            resource.setrlimit(resource.RLIMIT_NOFILE, (raised, hard))
            soft = raised
    room = max(1, (soft - min(_OTHER_FILES, soft // 2)) // max(1, hosts)) if soft >= 0 else math.inf
    if wanted and wanted > room:
        raise UsageError(
            f"--concurrency {wanted} needs {needed} open files, but the limit is {soft}: raise it "
            f"with `ulimit -n`, or give at most {room}."
        )
    return room
