"""HTTP: posting bytes to an endpoint, and reading its whole answer."""

import asyncio
import base64
import socket
import ssl
import urllib.request
from collections.abc import AsyncIterator, Mapping
from typing import Any

import aiohttp
from yarl import URL

from tausweep.errors import (
    EndpointError,
    RequestRefused,
    TimedOut,
    TransientError,
    Unreachable,
    UsageError,
)
from tausweep.models.endpoint import Endpoint
from tausweep.version import __version__

MAX_REPLY_BYTES = 8 << 20
_CONNECT_SECONDS = 30.0
_TICKS = 50

Answer = tuple[int, Mapping[str, str], bytes]


def open_session() -> aiohttp.ClientSession:
    connector = aiohttp.TCPConnector(
        limit=0, ttl_dns_cache=60, keepalive_timeout=30, socket_factory=_keep_alive_socket
    )
    return aiohttp.ClientSession(
        connector=connector,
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
    reply that arrived meanwhile is read.
    """

    def __init__(self, seconds: float) -> None:
        self._interval, self._ticks = seconds / _TICKS, 0
        self._due: dict[asyncio.Timeout, int] = {}
        self._timer: asyncio.TimerHandle | None = None

    def add(self, limit: asyncio.Timeout) -> None:
        self._due[limit] = self._ticks + _TICKS
        self._timer = self._timer or self._next_tick()

    def remove(self, limit: asyncio.Timeout) -> None:
        self._due.pop(limit, None)
        if self._timer and not self._due:
            self._timer.cancel()
            self._timer = None

    def _next_tick(self) -> asyncio.TimerHandle:
        return asyncio.get_running_loop().call_later(self._interval, self._tick)

    def _tick(self) -> None:
        self._ticks += 1
        self._timer = self._next_tick()
        for limit in [limit for limit, due in self._due.items() if due < self._ticks]:
            del self._due[limit]
            limit.reschedule(0)


class Route:
    """One URL of an endpoint. No redirect is followed, since it could carry the key elsewhere."""

    def __init__(self, endpoint: Endpoint, url: str, headers: Mapping[str, str]) -> None:
        given = URL(url)
        self.endpoint, self.url = endpoint, given.with_user(None)
        self._headers = {"User-Agent": f"tausweep/{__version__}", **headers}
        if given.user or given.password:
            # They replace the key's header, which aiohttp would refuse to send beside them.
            pair = f"{given.user or ''}:{given.password or ''}".encode()
            self._headers = {k: v for k, v in self._headers.items() if k.lower() != "authorization"}
            self._headers["Authorization"] = f"Basic {base64.b64encode(pair).decode()}"
        proxy = endpoint.proxy or _proxy_from_environment(self.url)
        self._proxy = URL(proxy if "://" in proxy else f"http://{proxy}") if proxy else None
        self._ssl = _trusting(endpoint.ca_file) if endpoint.ca_file else True
        self._deadlines = _Deadlines(endpoint.timeout)

    async def post(
        self, session: aiohttp.ClientSession, body: bytes, headers: Mapping[str, str] | None = None
    ) -> Answer:
        """The answer's status, headers and body. `headers` are added for this request alone."""
        headers = {**self._headers, **(headers or {}), "Content-Length": str(len(body))}
        unsent = [body]
        del body
        try:
            async with asyncio.timeout(None) as limit:
                self._deadlines.add(limit)
                try:
                    return await self._request(session, "POST", self.url, headers, _once(unsent))
                finally:
                    self._deadlines.remove(limit)
        except (aiohttp.ClientError, OSError) as error:
            if limit.expired() and not unsent:
                raise TimedOut(f"no whole reply within {self.endpoint.timeout:g} s") from None
            raise self._failure(error, connected=not unsent) from None

    async def _request(
        self,
        session: aiohttp.ClientSession,
        method: str,
        url: URL,
        headers: Mapping[str, str],
        body: AsyncIterator[bytes] | None = None,
    ) -> Answer:
        async with session.request(
            method,
            url,
            data=body,
            headers=headers,
            proxy=self._proxy,
            ssl=self._ssl,
            allow_redirects=False,
        ) as response:
            raw, content = bytearray(), response.content
            while not content.at_eof():
                raw += await content.readany()
                if len(raw) > MAX_REPLY_BYTES:
                    raise RequestRefused(
                        f"the reply is over the limit of {MAX_REPLY_BYTES:,} bytes"
                    )
            return response.status, response.headers, bytes(raw)

    def _failure(self, error: Exception, *, connected: bool) -> Exception:
        if isinstance(error, aiohttp.ClientConnectorCertificateError):
            return EndpointError(
                f"The certificate of {self.url.host} is not trusted ({error.certificate_error}): "
                "name its authority's file in SSL_CERT_FILE, or in the endpoint's ca_file."
            )
        if isinstance(error, aiohttp.ClientHttpProxyError):
            return Unreachable(f"the proxy answered {error.status}")
        if not connected:
            cause = getattr(error, "strerror", None) or "no answer"
            return Unreachable(f"cannot connect to {self.url.host}:{self.url.port}: {cause}")
        return TransientError(f"the connection failed: {type(error).__name__}")


async def _once(unsent: list[bytes]) -> AsyncIterator[bytes]:
    """aiohttp keeps a body that is given as bytes until the reply comes, and lets this one go."""
    yield unsent.pop()


def _proxy_from_environment(url: URL) -> str | None:
    if url.host in ("localhost", "127.0.0.1", "::1") or urllib.request.proxy_bypass(url.host or ""):
        return None
    proxies = urllib.request.getproxies()
    return proxies.get(url.scheme) or proxies.get("all")


def _trusting(ca_file: str) -> ssl.SSLContext:
    context = ssl.create_default_context()
    try:
        context.load_verify_locations(ca_file)
    except OSError as error:
        raise UsageError(
            f"The ca_file {ca_file} cannot be used ({error.strerror}): give a PEM file."
        ) from None
    return context
