"""The way to an endpoint: which proxy to go through, and which authorities to trust."""

import os
import ssl
import sys
import urllib.request
from contextlib import suppress
from functools import cache
from ipaddress import ip_address, ip_network

from yarl import URL

from tausweep.errors import UsageError


def proxy_for(url: URL, given: str | None) -> URL | None:
    """The endpoint's own proxy, or else the environment's."""
    if given:
        return URL(given)
    proxies = urllib.request.getproxies()
    kind = url.scheme if url.scheme in proxies else "all"
    if kind not in proxies or _goes_direct(url, proxies.get("no", "")):
        return None
    text = proxies[kind].strip()
    scheme, _, address = text.rpartition("://")
    with suppress(ValueError):
        proxy = URL(f"{scheme or 'http'}://{address}")
        if proxy.scheme in ("http", "https") and proxy.host:
            return proxy
    # The value is not quoted, since it may hold a password.
    what = "a SOCKS proxy" if scheme.lower().startswith("socks") else "no usable proxy"
    raise UsageError(
        f"{kind.upper()}_PROXY names {what}: set it to an HTTP proxy, as http://host:port, "
        f"or add {url.host} to NO_PROXY."
    )


def _goes_direct(url: URL, no_proxy: str) -> bool:
    """NO_PROXY lists names, names with ports, and ranges of addresses."""
    host = url.host or ""
    for entry in no_proxy.split(","):
        with suppress(ValueError):
            if ip_address(host) in ip_network(entry.strip(), strict=False):
                return True
    names = host, f"{url.host_subcomponent}:{url.port}"
    return host in ("localhost", "127.0.0.1", "::1") or any(map(urllib.request.proxy_bypass, names))


def tls_context(ca_file: str | None) -> ssl.SSLContext:
    """It is made when first needed, by which time `.env` has been read."""
    return _context(ca_file, os.environ.get("SSL_CERT_FILE"), os.environ.get("SSL_CERT_DIR"))


@cache  # Connections are shared only between requests that have the same context.
def _context(ca_file: str | None, *chosen: str | None) -> ssl.SSLContext:
    # On Linux, OpenSSL's files are the system's store.
    if any(chosen) or sys.platform not in ("darwin", "win32"):
        context = ssl.create_default_context()
    else:
        import truststore

        context = truststore.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.set_alpn_protocols(["http/1.1"])
    try:
        if ca_file:
            context.load_verify_locations(ca_file)
    except OSError as error:
        raise UsageError(
            f"The ca_file {ca_file} cannot be used ({error.strerror}): give a PEM file."
        ) from None
    return context
