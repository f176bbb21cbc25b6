"""HTTP: the process's one session, and posting bytes to an endpoint."""

import json
import socket
import ssl
import urllib.request
from collections.abc import Mapping
from typing import Any

import aiohttp
import orjson
from multidict import CIMultiDict
from yarl import URL

from tausweep.errors import (
    EndpointError,
    RequestRefused,
    TimedOut,
    TransientError,
    Unreachable,
    UsageError,
)
from tausweep.messages import Json
from tausweep.models.endpoint import Endpoint
from tausweep.text import MAX_DEPTH, too_deep
from tausweep.version import __version__

MAX_REPLY_BYTES = 8 << 20
_CONNECT_SECONDS = 30


def open_session() -> aiohttp.ClientSession:
    connector = aiohttp.TCPConnector(
        limit=0, ttl_dns_cache=60, keepalive_timeout=30, socket_factory=_keep_alive_socket
    )
    return aiohttp.ClientSession(connector=connector, cookie_jar=aiohttp.DummyCookieJar())


def _keep_alive_socket(address: Any) -> socket.socket:
    """Gateways drop a connection that stays silent while a model thinks."""
    made = socket.socket(*address[:3])
    made.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
    if hasattr(socket, "TCP_KEEPIDLE"):
        made.setsockopt(socket.IPPROTO_TCP, socket.TCP_KEEPIDLE, 60)
    return made


class Route:
    """One URL of an endpoint, with everything about a post to it worked out once."""

    def __init__(self, endpoint: Endpoint, url: str, headers: Mapping[str, str]) -> None:
        self.endpoint, self.url = endpoint, URL(url)
        self.headers = CIMultiDict({"User-Agent": f"tausweep/{__version__}"})
        self.headers.update(headers)
        self._options: dict[str, Any] = {
            # A redirect could carry the key to another host.
            "allow_redirects": False,
            "timeout": aiohttp.ClientTimeout(total=endpoint.timeout, sock_connect=_CONNECT_SECONDS),
        }
        if proxy := endpoint.proxy or _proxy_from_environment(self.url):
            self._options["proxy"] = URL(proxy if "://" in proxy else f"http://{proxy}")
        if endpoint.ca_file:
            self._options["ssl"] = _trusting(endpoint.ca_file)

    async def post(
        self, session: aiohttp.ClientSession, body: bytes, headers: Mapping[str, str]
    ) -> tuple[int, Mapping[str, str], bytes]:
        """The status, headers and body of the answer."""
        try:
            async with session.post(self.url, data=body, headers=headers, **self._options) as got:
                content = got.content
                raw = content.read_nowait() if content.is_eof() else await _read_rest(content)
                if len(raw) > MAX_REPLY_BYTES:
                    raise RequestRefused(
                        f"the reply is over the limit of {MAX_REPLY_BYTES:,} bytes"
                    )
                return got.status, got.headers, raw
        except aiohttp.ClientConnectorCertificateError as error:
            raise EndpointError(
                f"The certificate of {self.url.host} is not trusted ({error.certificate_error}): "
                "name its authority's file in SSL_CERT_FILE, or in the endpoint's ca_file."
            ) from None
        except (aiohttp.ClientConnectorError, aiohttp.ConnectionTimeoutError) as error:
            cause = getattr(error, "strerror", None) or "no answer"
            raise Unreachable(
                f"cannot connect to {self.url.host}:{self.url.port}: {cause}"
            ) from None
        except aiohttp.ClientHttpProxyError as error:
            raise Unreachable(f"the proxy answered {error.status}") from None
        except TimeoutError:
            raise TimedOut(f"no whole reply within {self.endpoint.timeout:g} s") from None
        except (aiohttp.ClientError, OSError) as error:
            raise TransientError(f"the connection failed: {type(error).__name__}") from None


async def _read_rest(content: aiohttp.StreamReader) -> bytes:
    """Stops just past the limit, so that an endless reply costs no more than a large one."""
    raw = bytearray()
    while len(raw) <= MAX_REPLY_BYTES and (chunk := await content.readany()):
        raw += chunk
    return bytes(raw)


def parse_body(raw: bytes) -> Json:
    """A reply's JSON object. Python's parser takes what models send and orjson refuses."""
    try:
        body = orjson.loads(raw)
    except orjson.JSONDecodeError:
        try:
            body = json.loads(raw.decode("utf-8-sig", "replace"))
        except RecursionError:
            raise RequestRefused(f"the reply nests over {MAX_DEPTH} deep") from None
        except ValueError:
            raise TransientError(f"the reply is not JSON: {raw[:80]!r}") from None
    if too_deep(body, raw.count(b"{") + raw.count(b"[")):
        raise RequestRefused(f"the reply nests over {MAX_DEPTH} deep")
    if not isinstance(body, dict):
        raise TransientError(f"the reply is not a JSON object: {raw[:80]!r}")
    return body


def _proxy_from_environment(url: URL) -> str | None:
    # Resolved here once: aiohttp's own `trust_env` does it in a thread for every request.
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
