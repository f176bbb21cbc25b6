import asyncio
import json
import socket
from contextlib import contextmanager
from http.client import HTTPConnection, HTTPException
from urllib.parse import urlsplit

import openai
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tausweep.mock.library import Library
from tausweep.mock.provider import Conditions, Provider, _Bucket
from tausweep.mock.server import MAX_BODY, MAX_HEADER, Server
from tausweep.mock.simulation import Simulation
from tests.engine.mock import stage

PATH = "/v1/chat/completions"
DESK = stage.domain()
OPENING = [{"role": "system", "content": "You want to renew L1."}, {"role": "user", "content": "?"}]
BODY = json.dumps({"model": "reference", "messages": OPENING}).encode()
RAW = f"POST {PATH} HTTP/1.1\r\nHost: mock\r\nContent-Length: {len(BODY)}\r\n\r\n".encode() + BODY


def provider(**conditions):
    return Provider(Simulation(Library([DESK])), Conditions(**conditions))


@contextmanager
def mock(**conditions):
    with stage.in_background(Server(provider(**conditions))) as url:
        yield urlsplit(url).hostname, urlsplit(url).port


def post(address, body=BODY, method="POST", path=PATH, **headers):
    connection = HTTPConnection(*address, timeout=30)
    try:
        connection.request(method, path, body, {k.replace("_", "-"): v for k, v in headers.items()})
        reply = connection.getresponse()
        return reply.status, reply.headers, reply.read()
    finally:
        connection.close()


def stats(address):
    return json.loads(post(address, None, "GET", "/stats")[2])


def exchange(address, *pieces):
    with socket.create_connection(address, timeout=30) as connection:
        for piece in pieces:
            connection.sendall(piece)
        return connection.makefile("rb").read()


def test_openais_own_client_reads_text_calls_and_usage():
    with mock() as (host, port):
        assert host == "127.0.0.1"
        with openai.OpenAI(base_url=f"http://{host}:{port}/v1", api_key="none") as client:
            create = client.chat.completions.create
            opening = create(model="reference", messages=OPENING).choices[0].message.content
            history = [{"role": "system", "content": "Help. " * 2000}]
            history.append({"role": "user", "content": [{"type": "text", "text": opening}]})
            first = create(model="reference", messages=history, tools=DESK.schemas["agent"])
            history += [first.choices[0].message, {"role": "tool", "content": "{}"}]
            second = create(model="reference", messages=history, tools=DESK.schemas["agent"])
        counted = stats((host, port))
    assert opening == "Hello! I want to renew L1. (ref desk/test/short/0)"
    assert first.choices[0].finish_reason == "tool_calls"
    assert first.choices[0].message.tool_calls[0].function.name == "get_loan"
    assert first.usage.prompt_tokens_details.cached_tokens == 0
    cached = second.usage.prompt_tokens_details.cached_tokens
    assert 3000 < cached == counted["cached_tokens"] < second.usage.prompt_tokens
    assert (counted["served"], counted["conversations"], counted["repeated"]) == (3, 1, 0)


def test_tausweeps_client_is_asked_for_the_label_and_repeats_are_counted():
    with mock() as address:
        status, headers, _ = post(address, User_Agent="tausweep/1")
        assert (status, headers["X-Tausweep-Mock"]) == (428, "1")
        for trial in (0, 1, 1):
            assert post(address, X_Tausweep_Episode=f"desk/test/short/{trial}")[0] == 200
        assert post(address, X_Tausweep_Episode="desk/short")[0] == 400
        assert stats(address).items() >= {"unlabelled": 1, "repeated": 1, "refused": 1}.items()


@pytest.mark.parametrize(
    ("sent", "status"),
    [
        (b"\x16\x03\x01 nonsense\r\n\r\n", 400),
        (b"POST / HTTP/1.1\r\nContent-Length: -1\r\n\r\n", 400),
        (b"POST / HTTP/1.1\r\nContent-Length: " + b"9" * 5000 + b"\r\n\r\n", 400),
        (b"POST / HTTP/1.1\r\nName: " + b"x" * (MAX_HEADER + 1), 400),
        (b"GET /v1/nothing HTTP/1.0\r\n\r\n", 404),
    ],
    ids=range(5),
)
def test_bad_http_is_refused_and_harms_nothing(sent, status):
    with mock() as address:
        assert int(exchange(address, sent).split()[1]) == status
        assert post(address)[0] == 200


def test_a_chunked_body_is_read_and_a_label_that_is_not_text_gets_400():
    with mock() as address:
        assert post(address, iter([BODY[:9], BODY[9:]]))[0] == 200
        assert post(address, X_Tausweep_Episode=b"desk/test/\xff/0")[0] == 400
        assert stats(address)["connections"] == 3


def test_a_client_that_sends_too_much_can_read_why():
    with mock() as address:
        status, _, body = post(address, b" " * (MAX_BODY + 1))
    assert (status, json.loads(body)["error"]["code"]) == (413, "request_too_large")


@pytest.mark.parametrize("body", [b"", b"{", b"\xff", b"[" * 100_000, b'{"model": "x"}'], ids=len)
def test_bad_bodies_get_400(body):
    assert provider().respond("POST", PATH, {}, body).status == 400


_TEXTS = st.sampled_from(
    ["system", "user", "assistant", "tool", "\ud83d", "You want to renew L1.", "metExpectation"]
) | st.sampled_from(["(ref desk/test/long/1)", "['a'", "['a']", "Action:", "slip-1", ""])
_VALUES = st.recursive(
    st.none() | st.integers() | _TEXTS,
    lambda inner: st.lists(inner) | st.dictionaries(st.just("text"), inner),
    max_leaves=3,
)
_MESSAGES = st.fixed_dictionaries({"role": _TEXTS | _VALUES}, optional={"content": _VALUES})


@settings(max_examples=300)
@given(_TEXTS | _VALUES, st.lists(_MESSAGES, max_size=4) | _VALUES, _VALUES, st.booleans())
def test_no_request_makes_the_mock_fail(model, messages, tools, labelled):
    body = json.dumps({"model": model, "messages": messages, "tools": tools}).encode()
    headers = {"X-Tausweep-Episode": "desk/test/short/0"} if labelled else {}
    reply = provider().respond("POST", PATH, headers, body)
    assert reply.status // 100 in (2, 4)
    json.loads(reply.body)


@pytest.mark.parametrize("latency", [0, 0.01])
def test_split_and_pipelined_requests_are_answered_in_order(latency):
    last = RAW.replace(b"HTTP/1.1\r\n", b"HTTP/1.1\r\nConnection: close\r\n")
    with mock(latency=latency) as address:
        replies = exchange(address, RAW[:9], RAW[9:70], RAW[70:] + RAW * 8, last)
    positions = [replies.index(b"short/%d)" % trial) for trial in range(10)]
    assert positions == sorted(positions)


async def test_it_holds_many_connections_at_once():
    async def client(address):
        reader, writer = await asyncio.open_connection(*address)
        await everyone.wait()
        writer.write(RAW)
        status = await reader.readline()
        writer.close()
        return status

    everyone = asyncio.Barrier(1500)
    with mock(latency=0.05) as address:
        statuses = await asyncio.gather(*(client(address) for _ in range(everyone.parties)))
        assert stats(address)["peak_in_flight"] > 1
    assert set(statuses) == {b"HTTP/1.1 200 OK\r\n"}


def test_key_and_quota():
    with mock(key="secret", quota=2) as address:
        keys = ("secret2", "secret", "secret", "secret")
        replies = [post(address, Authorization=f"Bearer {key}") for key in keys]
    assert [status for status, _, _ in replies] == [401, 200, 200, 429]
    assert b"insufficient_quota" in replies[-1][2]


@pytest.mark.parametrize("limit", [{"rpm": 1}, {"tpm": 10}], ids=str)
@pytest.mark.parametrize("told", [True, False])
def test_limits(limit, told):
    with mock(**limit, limit_headers=told) as address:
        (first, served, _), (second, refused, _) = post(address), post(address)
    name = "x-ratelimit-limit-" + ("requests" if "rpm" in limit else "tokens")
    assert (first, second) == (200, 429)
    assert served.get(name) == (str(*limit.values()) if told else None)
    assert ("retry-after" in refused) == ("retry-after-ms" in refused) == told


def test_a_minutes_limit_is_enforced_by_the_second():
    bucket, served = _Bucket("requests", 600), []
    for now in (1000 + tick / 1000 for tick in range(5000)):
        if bucket.wait(1, now) <= 0:
            bucket.spend(1, now)
            served.append(now)
    assert sum(now < 1000.05 for now in served) == 10
    assert len(served) in (59, 60)


def test_faults_of_every_kind_come_at_the_chosen_rate():
    def outcome(address):
        try:
            status, _, body = post(address)
        except (HTTPException, ConnectionError) as error:
            return type(error).__name__
        return status if status != 200 else next(iter(json.loads(body)))

    with mock(faults=0.5) as address:
        outcomes = [outcome(address) for _ in range(200)]
        counted = stats(address)
    dropped = {"IncompleteRead", "RemoteDisconnected"}
    assert set(outcomes) == {"id", "error", 500, 502, 503, 529, *dropped}
    assert 80 < counted["faults"] == 200 - outcomes.count("id") < 120
    assert counted["conversations"] == outcomes.count("id")


def test_an_outage_begins_and_ends():
    down = provider(outage=(5, 10))
    assert [bool(down._injected_error(now)) for now in (4, 5, 14, 15)] == [False, True, True, False]
