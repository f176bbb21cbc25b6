"""HTTP as servers and proxies really speak it."""

import asyncio
import base64
import gzip
import socket
import ssl
import time
from contextlib import asynccontextmanager

import pytest
import trustme
import truststore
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
from tausweep.models.transport import _TICKS, Route, open_session

BODY = b'{"text": "%b"}' % (b"abc" * 400_000)


def answer(body=b"{}", *headers):
    lines = b"".join(line + b"\r\n" for line in (*headers, b"Content-Length: %d" % len(body)))
    return b"HTTP/1.1 200 OK\r\n%b\r\n%b" % (lines, body)


@asynccontextmanager
async def serving(*answers, tls=None):
    """Gives each answer in turn; one ending in `CLOSE` hangs up, and `None` never comes."""
    seen, remaining, writers = [], iter(answers), []

    async def serve(reader, writer):
        writers.append(writer)
        try:
            while True:
                head = (await reader.readuntil(b"\r\n\r\n")).decode()
                if tls and head.startswith("CONNECT"):
                    seen.append((len(writers), head, b""))
                    writer.write(b"HTTP/1.1 200 OK\r\n\r\n")
                    await writer.start_tls(tls)
                    continue
                length = int(head.partition("Content-Length: ")[2].partition("\r")[0] or 0)
                seen.append((len(writers), head, await reader.readexactly(length)))
                if reply := next(remaining):
                    writer.write(reply.removesuffix(b"CLOSE"))
                    if reply.endswith(b"CLOSE"):
                        break
        except (asyncio.IncompleteReadError, OSError):
            pass
        finally:
            writer.close()

    server = await asyncio.start_server(serve, "127.0.0.1", 0)
    async with open_session() as session:
        yield f"127.0.0.1:{server.sockets[0].getsockname()[1]}", session, seen
    server.close()


def route(url, **settings):
    return Route(Endpoint(name="lab", preset="generic", urls=(url,), **settings), url, {"X-A": "é"})


@pytest.mark.parametrize(
    "sent",
    [
        answer(BODY),
        answer(gzip.compress(BODY), b"Content-Encoding: gzip"),
        b"HTTP/1.1 103 Early Hints\r\n\r\n" + answer(BODY),
        b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n%x\r\n%b\r\n0\r\n\r\n"
        % (len(BODY), BODY),
    ],
    ids=["plain", "gzip", "hints", "chunked"],
)
async def test_large_bodies_go_both_ways_on_one_connection(sent):
    async with serving(sent, sent) as (address, session, seen):
        posting = route(f"http://{address}/v1/chat")
        for _ in range(2):
            status, _, raw = await posting.post(session, BODY, {"X-B": "b"})
            assert (status, raw == BODY) == (200, True)
    assert [(connection, body == BODY) for connection, _, body in seen] == [(1, True)] * 2
    lines = seen[1][1].split("\r\n")
    assert lines[0] == "POST /v1/chat HTTP/1.1"
    assert {f"Host: {address}", "X-A: é", "X-B: b"} < set(lines)


async def test_a_server_that_hangs_up_gets_a_new_connection():
    replies = [
        b"HTTP/1.0 200 OK\r\n\r\n{}CLOSE",
        answer(b"[]", b"Connection: close") + b"CLOSE",
        answer(),
    ]
    async with serving(*replies) as (address, session, seen):
        posting = route(f"http://{address}/")
        assert [(await posting.post(session, b"x"))[2] for _ in replies] == [b"{}", b"[]", b"{}"]
    assert [connection for connection, _, _ in seen] == [1, 2, 3]


@pytest.mark.parametrize(
    ("sent", "error"),
    [
        (b"CLOSE", TransientError),
        (answer(b"12345")[:-2] + b"CLOSE", TransientError),
        (b"SSH-2.0-OpenSSH\r\n\r\n", TransientError),
        (answer(b"not gzip", b"Content-Encoding: gzip"), TransientError),
        (answer(gzip.compress(b" " * (50 << 20)), b"Content-Encoding: gzip"), RequestRefused),
        (None, TimedOut),
        (answer(b"12345")[:-2], TimedOut),
        (b"HTTP/1.0 200 OK\r\n\r\n{", TimedOut),
    ],
    ids=["nothing", "cut", "not http", "bad gzip", "bomb", "silent", "stalled", "stalled 1.0"],
)
async def test_after_a_failure_the_next_post_gets_its_own_answer(sent, error):
    async with serving(sent, answer(b"[]")) as (address, session, _):
        posting = route(f"http://{address}/", timeout=0.5 if error is TimedOut else 60)
        with pytest.raises(error) as raised:
            await posting.post(session, b"x")
        assert type(raised.value) is error
        assert (await posting.post(session, b"x"))[2] == b"[]"


async def test_credentials_in_a_url_and_for_a_plain_proxy_become_headers():
    async with serving(answer(), answer()) as (address, session, seen):
        posting = route("http://me:mine@127.0.0.2:9/v1", proxy=f"http://pro:xy@{address}")
        for _ in range(2):
            await posting.post(session, b"x")
    lines = seen[1][1].split("\r\n")
    assert lines[0] == "POST http://127.0.0.2:9/v1 HTTP/1.1"
    assert f"Authorization: Basic {base64.b64encode(b'me:mine').decode()}" in lines
    assert f"Proxy-Authorization: Basic {base64.b64encode(b'pro:xy').decode()}" in lines


async def test_a_proxy_tunnels_tls_and_its_password_stays_outside(tmp_path):
    authority, context = trustme.CA(), ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    authority.issue_cert("127.0.0.2").configure_cert(context)
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    async with serving(answer(b"[]"), tls=context) as (address, session, seen):
        settings = {"proxy": f"http://pro:xy@{address}", "ca_file": str(tmp_path / "ca.pem")}
        assert (await route("https://127.0.0.2:9/v1", **settings).post(session, b"x"))[2] == b"[]"
    (_, outside, _), (_, inside, _) = seen
    assert (outside.startswith("CONNECT 127.0.0.2:9 "), "Proxy-Authorization" in outside) == (
        True,
        True,
    )
    assert (inside.startswith("POST /v1 "), "Proxy-Authorization" in inside) == (True, False)


async def test_a_blocked_event_loop_does_not_time_a_reply_out():
    async with serving(answer(b"[]")) as (address, session, seen):
        posting = asyncio.create_task(route(f"http://{address}/", timeout=0.2).post(session, b"x"))
        while not seen:
            await asyncio.sleep(0)
        time.sleep(0.3)
        assert (await posting)[2] == b"[]"


async def test_a_reply_that_comes_with_the_last_tick_is_read():
    loop = asyncio.get_running_loop()
    with socket.create_server(("127.0.0.1", 0)) as server:
        server.setblocking(False)
        slow = route(f"http://127.0.0.1:{server.getsockname()[1]}/", timeout=3600)
        async with open_session() as session:
            posting = asyncio.create_task(slow.post(session, b"x"))
            with (await loop.sock_accept(server))[0] as connection:
                await loop.sock_recv(connection, 9999)
                slow._deadlines._ticks = _TICKS
                loop.call_later(0, slow._deadlines._tick)
                connection.sendall(answer(b"[]"))
                time.sleep(0.05)
                assert (await posting)[2] == b"[]"


async def test_a_time_out_is_not_a_cancellation_and_a_cancellation_is_not_a_time_out():
    async with serving(None, None) as (address, session, seen):
        with pytest.raises(TimedOut):
            await route(f"http://{address}/", timeout=0.1).post(session, b"x")
        assert asyncio.current_task().cancelling() == 0
        posting = asyncio.create_task(route(f"http://{address}/").post(session, b"x"))
        while len(seen) < 2:
            await asyncio.sleep(0)
        posting.cancel()
        with pytest.raises(asyncio.CancelledError):
            await posting


async def test_cookies_and_one_requests_headers_do_not_reach_the_next():
    async with serving(answer(b"", b"Set-Cookie: a=b"), answer()) as (address, session, seen):
        posting = route(f"http://{address.replace('127.0.0.1', 'localhost')}/")
        await posting.post(session, b"x", {"X-A": "signed"})
        await posting.post(session, b"x")
    (_, first, _), (_, second, _) = seen
    assert ("X-A: signed" in first, "X-A: é" in first) == (True, False)
    assert ("X-A: é" in second, "Cookie" in second) == (True, False)


def see_other(location):
    return b"HTTP/1.1 303 See Other\r\nLocation: %b\r\nContent-Length: 0\r\n\r\n" % location


async def test_a_slow_replys_result_is_fetched_from_the_same_origin():
    answers = see_other(b"/v1/chat?id=1"), see_other(b"?id=2"), answer(b"[]")
    async with serving(*answers) as (address, session, seen):
        status, _, raw = await route(f"http://{address}/v1/chat").post(session, b"x")
    assert (status, raw) == (200, b"[]")
    assert [(head.partition(" HTTP")[0], "X-A" in head, body) for _, head, body in seen] == [
        ("POST /v1/chat", True, b"x"),
        ("GET /v1/chat?id=1", True, b""),
        ("GET /v1/chat?id=2", True, b""),
    ]


@pytest.mark.parametrize(
    ("location", "requests"), [(b"//127.0.0.1:9/", 1), (b"http://[", 1), (b"", 1), (b"/again", 21)]
)
async def test_a_303_that_leads_elsewhere_or_nowhere_is_the_answer(location, requests):
    async with serving(*[see_other(location)] * 30) as (address, session, seen):
        assert (await route(f"http://{address}/").post(session, b"x"))[0] == 303
    assert len(seen) == requests


async def test_a_proxys_own_failures_name_it():
    wants_password = b"HTTP/1.1 407 Who\r\nContent-Length: 0\r\n\r\n"
    async with serving(wants_password) as (address, session, _):
        with pytest.raises(EndpointError, match="user and password in the proxy's URL"):
            await route("https://127.0.0.2:9/", proxy=f"http://{address}").post(session, b"x")
        with pytest.raises(Unreachable, match=r"cannot connect to the proxy 127\.0\.0\.1:9"):
            await route("https://127.0.0.2:9/", proxy="http://127.0.0.1:9").post(session, b"x")


async def test_ssl_cert_file_counts_though_it_is_set_after_start_up(tmp_path, monkeypatch):
    authority, context = trustme.CA(), ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    authority.issue_cert("127.0.0.2").configure_cert(context)
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "ca.pem"))
    async with serving(answer(b"[]"), tls=context) as (address, session, _):
        posting = route("https://127.0.0.2:9/", proxy=f"http://{address}")
        assert (await posting.post(session, b"x"))[2] == b"[]"


def test_macos_uses_the_systems_store(tmp_path, monkeypatch):
    trustme.CA().cert_pem.write_to_path(tmp_path / "ca.pem")
    monkeypatch.setattr("sys.platform", "darwin")
    for name in ("SSL_CERT_FILE", "SSL_CERT_DIR"):
        monkeypatch.delenv(name, raising=False)
    assert isinstance(tls_context(str(tmp_path / "ca.pem")), truststore.SSLContext)


@pytest.mark.parametrize(
    ("host", "no_proxy", "direct"),
    [
        ("gpu.test", "other, gpu.test:8000", True),
        ("gpu.test", "gpu.test:8001,127.0.0.0/8", False),
        ("gpu.test", ".test", True),
        ("127.0.0.2", "x, 127.0.0.0/8", True),
        ("127.0.0.2", "127.0.1.0/24,::1/128", False),
        ("[fd00::2]", "fd00::/8", True),
    ],
)
def test_no_proxy_takes_ports_and_ranges(monkeypatch, host, no_proxy, direct):
    monkeypatch.setenv("HTTP_PROXY", "127.0.0.1:9")
    monkeypatch.setenv("NO_PROXY", no_proxy)
    assert (proxy_for(URL(f"http://{host}:8000/v1"), None) is None) == direct


@pytest.mark.parametrize(
    ("value", "named"), [("socks5://me:mine@127.0.0.1:9", "a SOCKS"), ("127.0.0.1:x", "no usable")]
)
def test_a_proxy_that_cannot_be_used_is_refused_by_name(monkeypatch, value, named):
    monkeypatch.setenv("ALL_PROXY", value)
    with pytest.raises(UsageError, match=f"^ALL_PROXY names {named} proxy: set"):
        route("http://127.0.0.2:9/v1")
