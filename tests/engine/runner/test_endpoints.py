"""Endpoints that fail, limit, redirect or stand behind a proxy, and the keys that go to them."""

import itertools
import json
import ssl
import threading
import time

import pytest
import trustme

import tausweep
from tausweep.plan.sweep import Sweep
from tests.scripted import (
    ASKS,
    KEY,
    SOLVES,
    by_turn,
    completion,
    in_order,
    library,
    only_row,
    scripted,
)


def scored(run):
    counts = run.episodes["agent"].value_counts().to_pylist()
    return {each["values"]: each["counts"] for each in counts}


@pytest.mark.parametrize("concurrency", [None, 4])
@pytest.mark.parametrize("trouble", ["hangs", "is down"])
def test_one_endpoint_finishes_while_another_is_in_trouble(tmp_path, trouble, concurrency):
    with scripted() as good, scripted() as bad:

        def agent(request):
            if len(good.sent("agent")) >= 2 * 40:
                return by_turn(SOLVES)(request)
            if trouble == "is down":
                return 503, {}
            deadline = time.monotonic() + 60
            while len(good.sent("agent")) < 2 * 40 and time.monotonic() < deadline:
                time.sleep(0.01)
            return by_turn(SOLVES)(request) if time.monotonic() < deadline else (401, {})

        # The troubled endpoint recovers only once the other has done all its work.
        bad.models["agent"] = agent
        options = {"endpoints": {"far": bad.endpoint()}, "concurrency": concurrency}
        run = good.run(tmp_path, library(40), model=["far/agent", "lab/agent"], **options)
    assert scored(run) == {"far/agent": 40, "lab/agent": 40}


@pytest.mark.parametrize("concurrency", [None, 4])
def test_a_dead_model_does_not_stop_its_neighbour_on_the_same_quota(tmp_path, concurrency):
    options = {"concurrency": concurrency, "rpm": 1e6, "endpoints": {"lab": {"patience": 2}}}
    with scripted(dead=[(503, {})]) as server:
        run = server.run(tmp_path, library(60), model=["lab/dead", "lab/agent"], **options)
    assert scored(run) == {"lab/agent": 60}
    (reason,) = run.record.launches[0].stopped
    assert reason.startswith("lab/dead has served nothing")


def test_a_shared_customers_outage_does_not_raise_the_concurrency(tmp_path):
    with scripted(user=[(503, {})]) as lab, scripted() as far:
        endpoints = {"far": far.endpoint(), "lab": {"patience": 1}}
        options = {"model": ["far/agent", "lab/agent"], "concurrency": 10, "endpoints": endpoints}
        run = lab.run(tmp_path, library(60), **options)
    assert run.record.launches[0].peak_in_flight == 10


def test_refusals_that_never_end_stop_the_model_whatever_came_between(tmp_path):
    answers = itertools.chain([(500, {})], itertools.repeat((429, {}, {"retry-after-ms": "50"})))
    with scripted(user=in_order(answers)) as server:
        run = server.run(tmp_path, endpoints={"lab": {"patience": 0.5}})
    assert "served nothing" in run.record.launches[0].stopped[0]


def test_an_endpoint_that_stays_dead_is_given_up(tmp_path):
    far = {"base_url": "http://127.0.0.1:9/v1", "patience": 1}
    with scripted() as server:
        run = server.run(
            tmp_path, library(30), model=["far/agent", "lab/agent"], endpoints={"far": far}
        )
    assert scored(run) == {"lab/agent": 30}
    (reason,) = run.record.launches[0].stopped
    assert "far/agent has served nothing" in reason
    assert "base URL" in reason


def test_an_unknown_model_stops_alone_and_can_be_dropped(tmp_path):
    missing = (404, {"error": {"code": "model_not_found", "message": "No such model."}})
    with scripted(typo=[missing]) as server:
        run = server.run(tmp_path, library(30), model=["lab/typo", "lab/agent"])
    assert (scored(run), run.complete) == ({"lab/agent": 30}, False)
    assert len(server.sent("typo")) < 15
    assert len(run.record.launches[0].stopped) == 1

    objects = {"library": library(30)}
    with pytest.raises(tausweep.UsageError, match="has scored episodes"):
        Sweep.resumed(run, None, {}, objects, drop=["lab/agent"])
    kept = Sweep.resumed(run, None, {}, objects, drop=["lab/typo"])
    assert [setup.measured.label for setup in kept.record.setups] == ["lab/agent"]


def test_retries_are_bounded_and_tried_once_more_when_the_endpoint_works_again(tmp_path):
    failures = iter(range(3))

    def agent(request):
        second_turn = len(request["messages"]) > 2
        return (
            (500, {})
            if second_turn and next(failures, None) is not None
            else by_turn(SOLVES)(request)
        )

    with scripted(agent) as server:
        run = server.run(tmp_path, library(2), concurrency=1, endpoints={"lab": {"attempts": 3}})
    assert run.complete
    assert [error["type"] for error in run.errors()] == ["TransientError"]
    assert len(server.requests) == 2 * 4 + 3


@pytest.mark.parametrize("status", [429, 503])
def test_the_servers_wait_is_obeyed(tmp_path, status):
    times = []

    def user(request):
        times.append(time.monotonic())
        return (
            (status, {}, {"retry-after-ms": "700"}) if len(times) == 1 else by_turn(ASKS)(request)
        )

    with scripted(user=user) as server:
        first = only_row(server.run(tmp_path))["calls"][0]
    assert times[1] - times[0] >= 0.69
    assert (first["attempts"], first["rate_limited"]) == (2, int(status == 429))
    assert first["queue_wait"] + first["retry_wait"] >= 0.69


def test_a_wait_of_hours_stops_the_endpoint(tmp_path):
    with scripted(user=[(429, {}, {"retry-after": "86400"})]) as server:
        run = server.run(tmp_path)
    assert "86400 s" in run.record.launches[0].stopped[0]


@pytest.mark.parametrize(("limit", "per_second"), [({"rpm": 2400}, 40), ({"tpm": 1100 * 2400}, 40)])
def test_a_limit_is_kept_and_few_conversations_wait_on_it(tmp_path, limit, per_second):
    with scripted() as server:
        run = server.run(tmp_path, library(100), concurrency=1000, **limit)
    calls = run.calls.to_pylist()
    sent = sorted(call["started"].timestamp() + call["queue_wait"] for call in calls)
    assert sent[-1] - sent[50] > (len(sent) - 50) / per_second - 1.1
    assert run.record.launches[0].peak_in_flight < 2 * per_second


def test_limits_are_learned_from_headers(tmp_path):
    def announcing(replies):
        headers = {"x-ratelimit-limit-requests": "6000", "x-ratelimit-limit-tokens": "-1"}
        return [(*completion(reply), headers) for reply in replies]

    with scripted(announcing(SOLVES), announcing(ASKS)) as server:
        run = server.run(tmp_path, library(3))
    assert run.record.launches[0].endpoints["lab"]["learned"] == {"requests": 6000}


def test_a_deadline_ends_a_run_that_a_straggler_holds(tmp_path):
    with scripted() as server:
        usual = server.models["user"]
        server.models["user"] = lambda r: (server.hang if "task 0" in json.dumps(r) else usual)(r)
        run = server.run(tmp_path, library(3), deadline="3s")
        assert (run.episodes.num_rows, run.complete) == (2, False)
        assert "deadline" in run.record.launches[0].stopped[0]


def test_a_budget_stops_when_a_model_reports_no_usage(tmp_path):
    with scripted([completion("Hello.", usage=None)]) as server:
        run = server.run(tmp_path, library(100), budget=100, concurrency=1)
    assert len(server.requests) == 2
    assert "cannot be enforced" in run.record.launches[0].stopped[0]


def test_replicas_share_the_load_and_keep_their_conversations(tmp_path):
    with scripted() as one, scripted() as two:
        run = one.run(tmp_path, library(20), endpoints={"lab": {"base_url": [one.url, two.url]}})
    assert run.complete
    for replica in (one, two):
        openings = [r["messages"][0]["content"] for r in replica.sent("user")]
        assert (len(replica.requests), len(set(openings))) == (10 * 4, 10)


def test_a_dead_replicas_conversations_move(tmp_path):
    with scripted() as server:
        urls = [server.url, "http://127.0.0.1:9/v1"]
        run = server.run(tmp_path, library(20), endpoints={"lab": {"base_url": urls}})
    assert run.complete
    assert sum(run.calls["attempts"].to_pylist()) == 20 * 4 + 10


def test_a_private_authority_is_trusted_only_when_named(tmp_path):
    authority, context = trustme.CA(), ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    authority.issue_cert("127.0.0.1").configure_cert(context)
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    with scripted(tls=context) as server:
        refused = server.run(tmp_path / "run")
        assert "ca_file" in refused.record.launches[0].stopped[0]
        trusting = {"lab": {"ca_file": str(tmp_path / "ca.pem")}}
        assert server.run(tmp_path / "run", endpoints=trusting, resume=True).complete


@pytest.mark.parametrize("given_by", ["setting", "environment"])
def test_requests_go_through_a_proxy(tmp_path, monkeypatch, given_by):
    with scripted() as proxy:
        lab = {"base_url": "http://127.0.0.2:9/v1"}
        if given_by == "setting":
            lab["proxy"] = proxy.url.removesuffix("/v1")
        else:
            monkeypatch.setenv("HTTP_PROXY", proxy.url.removesuffix("/v1"))
        assert proxy.run(tmp_path, endpoints={"lab": lab}).complete
    assert set(proxy.paths) == {"http://127.0.0.2:9/v1/chat/completions"}


def test_a_redirect_is_not_followed(tmp_path, monkeypatch):
    monkeypatch.setenv("LAB_API_KEY", KEY)
    with scripted() as elsewhere:
        moved = (307, {}, {"Location": f"{elsewhere.url}/chat/completions"})
        with scripted(user=[moved]) as server:
            assert not server.run(tmp_path).complete
    assert (len(server.requests), elsewhere.requests) == (1, [])


def test_no_key_reaches_a_file_or_the_terminal(tmp_path, monkeypatch, capsys):
    monkeypatch.setenv("LAB_API_KEY", KEY)
    monkeypatch.setenv("GATEWAY_TOKEN", "gateway-token-4711")
    echoed = {"error": {"message": f"Bad key {KEY} or gateway-token-4711."}}
    agent = in_order([f"Your key is {KEY}.", (400, echoed), "Hello.", (401, echoed)])

    async def leaky(view):
        if len(view.messages) > 2:
            raise RuntimeError(f"with {KEY}")
        return await view.model(view.messages)

    lab = {"headers": {"X-Gateway-Token": "${GATEWAY_TOKEN}"}}
    with scripted(agent) as server:
        options = {"concurrency": 1, "endpoints": {"lab": lab}}
        server.run(tmp_path / "plain", library(4), **options)
    with scripted(["Hi."], ["Hi."]) as other:
        other.run(tmp_path / "own", agent=leaky, **options)
    assert server.headers[0]["Authorization"] == f"Bearer {KEY}"
    assert server.headers[0]["X-Gateway-Token"] == "gateway-token-4711"
    written = [
        capsys.readouterr().err,
        str(tausweep.load_run(tmp_path / "plain").episodes.to_pylist()),
    ]
    written += [file.read_text("latin-1") for file in tmp_path.rglob("*") if file.is_file()]
    assert "[redacted]" in written[0]
    assert [text for text in written if KEY in text or "token-4711" in text] == []


def test_only_the_mock_is_told_which_task_it_serves(tmp_path):
    with scripted() as server:
        run = server.run(tmp_path)
    assert not any("X-Tausweep-Episode" in headers for headers in server.headers)
    assert not run.record.setups[0].simulated


def test_a_given_concurrency_is_reached(tmp_path):
    together = threading.Barrier(60, timeout=60)

    def user(request):
        if len(request["messages"]) == 2:
            together.wait()
        return by_turn(ASKS)(request)

    with scripted(user=user) as server:
        run = server.run(tmp_path, library(120), concurrency=60)
    assert (run.complete, run.record.launches[0].peak_in_flight) == (True, 60)
