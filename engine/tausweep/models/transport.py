"""HTTP: posting bytes to an endpoint, over aiohttp's connection pool and response parser.

`ClientSession` is left out. It builds a request object, headers, a timer and a task anew for each
post, which would be a third of the engine's CPU, and our posts differ only in their body.
"""

import asyncio
import socket
import ssl
import time
import urllib.request
from collections.abc import Mapping
from typing import Any

import aiohttp
from aiohttp.client_proto import ResponseHandler
from aiohttp.http import HttpProcessingError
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


def open_pool() -> aiohttp.TCPConnector:
    return aiohttp.TCPConnector(
        limit=0, ttl_dns_cache=60, keepalive_timeout=30, socket_factory=_keep_alive_socket
    )


def _keep_alive_socket(address: Any) -> socket.socket:
    """Gateways drop a connection that stays silent while a model thinks."""
    made = socket.socket(*address[:3])
    made.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
    if hasattr(socket, "TCP_KEEPIDLE"):
        made.setsockopt(socket.IPPROTO_TCP, socket.TCP_KEEPIDLE, 60)
    return made


class Route:
    """One URL of an endpoint. No redirect is followed, since it could carry the key elsewhere."""

    def __init__(self, endpoint: Endpoint, url: str, headers: Mapping[str, str]) -> None:
        self.endpoint, self.url = endpoint, URL(url)
        self._headers = {"User-Agent": f"tausweep/{__version__}", **headers}
        proxy = endpoint.proxy or _proxy_from_environment(self.url)
        self._proxy = URL(proxy if "://" in proxy else f"http://{proxy}") if proxy else None
        self._ssl = _trusting(endpoint.ca_file) if endpoint.ca_file else True
        self._connecting = aiohttp.ClientTimeout(connect=min(_CONNECT_SECONDS, endpoint.timeout))
        self._request: aiohttp.ClientRequest | None = None
        self._head = b""
        self._due: dict[ResponseHandler, float] = {}
        """The posts on their way, oldest first, so that one timer serves them all."""
        self._timer: asyncio.TimerHandle | None = None

    async def post(
        self, pool: aiohttp.TCPConnector, body: bytes, more_headers: bytes = b""
    ) -> tuple[int, Mapping[str, str], bytes]:
        """The status, headers and body of the answer."""
        due, connection = time.monotonic() + self.endpoint.timeout, None
        try:
            connection = await pool.connect(self._request or self._prepare(), [], self._connecting)
            handler, transport = connection.protocol, connection.transport
            if handler is None or transport is None or transport.is_closing():
                raise ConnectionResetError
            self._due[handler] = due
            self._timer = self._timer or self._wake_at(due)
            try:
                handler.set_response_params(read_until_eof=True)
                head = self._head or self._write_head()
                transport.write(b"%b%d\r\n%b\r\n%b" % (head, len(body), more_headers, body))
                del body
                answer, content = await handler.read()
                while answer.code < 200:
                    answer, content = await handler.read()
                raw = content.read_nowait() if content.is_eof() else await _read_rest(content)
            finally:
                if self._due.pop(handler, None) is None:
                    raise TimedOut(f"no whole reply within {self.endpoint.timeout:g} s")
            if len(raw) > MAX_REPLY_BYTES:
                raise RequestRefused(f"the reply is over the limit of {MAX_REPLY_BYTES:,} bytes")
            if not transport.get_write_buffer_size():  # or the server answered before it had all
                connection.release()
            return answer.code, answer.headers, raw
        except (aiohttp.ClientError, aiohttp.EofStream, HttpProcessingError, OSError) as error:
            raise self._failure(error, connected=connection is not None) from None
        finally:
            if connection:
                connection.close()  # unless it was released

    def _prepare(self) -> aiohttp.ClientRequest:
        """What the pool connects by. It also works out the host, credentials and encodings."""
        self._request = aiohttp.ClientRequest(
            "POST",
            self.url,
            headers=self._headers,
            proxy=self._proxy,
            ssl=self._ssl,
            loop=asyncio.get_running_loop(),
        )
        return self._request

    def _write_head(self) -> bytes:
        """Up to the length. After the first connection, which may add a proxy's credentials."""
        assert self._request is not None
        url = self._request.url
        target = url.with_user(None) if self._proxy and url.scheme == "http" else url.raw_path_qs
        fields = self._request.headers.items()
        lines = [
            f"{name}: {value}\r\n" for name, value in fields if name.lower() != "content-length"
        ]
        self._head = f"POST {target} HTTP/1.1\r\n{''.join(lines)}Content-Length: ".encode()
        return self._head

    def _wake_at(self, due: float) -> asyncio.TimerHandle:
        delay = max(0.001, due - time.monotonic())
        return asyncio.get_running_loop().call_later(delay, self._cut_overdue)

    def _cut_overdue(self) -> None:
        self._timer = None
        for handler, due in list(self._due.items()):
            if due > time.monotonic():
                self._timer = self._wake_at(due)
                return
            del self._due[handler]
            if handler.transport:
                handler.transport.abort()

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


async def _read_rest(content: aiohttp.StreamReader) -> bytes:
    """Stops just past the limit, so that an endless reply costs no more than a large one."""
    raw = bytearray()
    while len(raw) <= MAX_REPLY_BYTES and (chunk := await content.readany()):
        raw += chunk
    return bytes(raw)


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
