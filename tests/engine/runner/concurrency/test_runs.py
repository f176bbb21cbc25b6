"""Ladders, automatic concurrency and prices by the hour, in real runs on loopback."""

import json
import random
import threading
import time

import pytest

import tausweep
from tausweep.errors import UsageError
from tausweep.models.hourly import HourlyMeter
from tausweep.plan.ladder import step_ends
from tausweep.runner.concurrency import automatic, controller
from tests import scripted as provider
from tests.scripted import ASKS, SOLVES, by_turn, library, scripted
from tests.support import cli


class Counting:
    """A model that notes, with each request, how many it has in hand."""

    def __init__(self, seconds=0.01):
        self.seconds, self.now, self.seen, self.lock = seconds, 0, [], threading.Lock()

    def __call__(self, request):
        with self.lock:
            self.now += 1
            self.seen.append(self.now)
        time.sleep(self.seconds)
        with self.lock:
            self.now -= 1
        return by_turn(SOLVES)(request)


def launches(run):
    return json.loads((run / "run.json").read_text())["launches"]


def test_a_ladder_runs_each_episode_once_and_is_profiled(tmp_path):
    agent, run = Counting(), tmp_path / "run"
    with scripted(agent=agent, user=ASKS) as server:
        server.run(run, library(4), trials=12, concurrency=" 1, 6", price_per_hour="$36")
    assert len(agent.seen) == 2 * 48
    assert max(agent.seen[:24]) == 1 < max(agent.seen) <= 6
    found = json.loads(cli("profile", run, "--json", "--latency", "1m").stdout)
    assert [(step["concurrency"], step["within_latency"]) for step in found["ladder"]] == [
        (1, False),
        (6, True),
    ]
    assert [step["scores"][0]["episodes"] for step in found["ladder"]] == [16, 32]
    for step in found["ladder"]:
        assert step["output_tokens_per_second"] == pytest.approx(100 * step["replies_per_second"])
    assert found["cost"] == pytest.approx(0.01 * found["seconds"], rel=0.2)


def test_a_resumed_ladder_goes_on_from_its_step(tmp_path):
    run = tmp_path / "run"
    with scripted(agent=SOLVES, user=ASKS) as server:
        server.run(run, library(4), trials=12, concurrency=[1, 6], budget=0.22)
        tausweep.run(out=run, resume=True, domain=library(4), budget="none")
    steps = [[step["concurrency"] for step in each["ladder"]] for each in launches(run)]
    assert steps == [[1, 6], [6]]


@pytest.mark.parametrize(
    ("given", "said"),
    [
        ("32,128", "too few to fill the ladder's steps: it needs 640, so give --trials 160"),
        ("1,024", "write a thousand as 1000"),
        ("2,0", "--concurrency is 0, but must be at least 1"),
        ("2,,4", "--concurrency should be a whole number"),
    ],
)
def test_a_bad_ladder_is_refused_before_any_request(tmp_path, given, said):
    with scripted(agent=SOLVES, user=ASKS) as server, pytest.raises(UsageError, match=said):
        server.run(tmp_path / "run", library(4), concurrency=given)
    assert not server.requests
    assert not (tmp_path / "run").exists()


def test_a_short_ladder_is_warned_of(tmp_path, capsys):
    with scripted(agent=SOLVES, user=ASKS) as server:
        server.run(tmp_path / "run", library(4), concurrency="1,2")
    assert "too few for the ladder's steps to settle" in capsys.readouterr().err


def test_every_step_gets_episodes_and_whole_trials_where_it_can():
    assert step_ends([32, 128, 320], 2000, 50) == [150, 700, 2000]
    draw = random.Random(0)
    for _ in range(500):
        steps = [draw.randint(1, 300) for _ in range(draw.randint(2, 6))]
        per_trial = draw.randint(1, 200)
        episodes = per_trial * (sum(steps) // per_trial + draw.randint(1, 40))
        ends = step_ends(steps, episodes, per_trial)
        assert ends[-1] == episodes
        assert all(a < b for a, b in zip([0, *ends], ends, strict=False))


def test_the_hour_is_shared_among_the_requests_in_flight():
    times = iter([0, 2, 4, 10, 15, 16])
    meter = HourlyMeter(3600, lambda: next(times))
    long, short = meter.sent(1), meter.sent(1)
    charged = []
    for mark in (short, long, None):
        meter.ended(meter.sent(1) if mark is None else mark, 1)
        charged.append(meter.charge())
    assert charged == [1, 2 + 1 + 6, 5 + 1]


def test_a_budget_stops_a_server_that_is_priced_by_the_hour(tmp_path):
    def silent(request):
        time.sleep(0.01)
        return provider.completion(by_turn(SOLVES)(request), usage=None)

    lab = {"lab": {"prices": None, "price_per_hour": 3600}}
    with scripted(agent=silent, user=ASKS) as server:
        server.run(tmp_path / "run", trials=500, budget=0.3, concurrency=2, endpoints=lab)
    assert "budget of $0.3" in launches(tmp_path / "run")[0]["stopped"][0]


METRICS = b"""# TYPE vllm:num_requests_running gauge
vllm:num_requests_running{engine="0",model_name="a b"} 3.0
vllm:num_requests_running{engine="1",model_name="a b"} 1.0
vllm:num_requests_waiting{engine="0",model_name="a b"} 9.0
vllm:num_requests_waiting_by_reason{reason="capacity"} 9.0
"""


def test_metrics_are_summed_over_their_labels():
    names = ("vllm:num_requests_running", "vllm:num_requests_waiting")
    assert automatic.totals(METRICS, names) == [4, 9]


@pytest.mark.parametrize(
    ("status", "body", "queue"), [(200, METRICS, True), (404, b"", False), (200, b"\xff", False)]
)
def test_a_servers_metrics_are_read_but_not_needed(tmp_path, monkeypatch, status, body, queue):
    asked, told = threading.Event(), set()

    def do_get(handler):
        handler.send_response(status if handler.path == "/metrics" else 500)
        handler.send_header("Content-Length", str(len(body)))
        handler.end_headers()
        handler.wfile.write(body)
        asked.set()

    def agent(request):
        assert asked.wait(30)
        time.sleep(0.05)
        return by_turn(SOLVES)(request)

    monkeypatch.setattr(provider._Handler, "do_GET", do_get, raising=False)
    monkeypatch.setattr(automatic, "_POLL_SECONDS", 0.01)
    monkeypatch.setattr(controller.Controller, "update", lambda self, *_: told.add(self.queueing))
    with scripted(agent=agent, user=ASKS) as server:
        lab = {"lab": {"preset": "vllm", "concurrency": 1}}
        server.run(tmp_path / "run", trials=3, endpoints=lab)
    assert (True in told) == queue
    assert launches(tmp_path / "run")[0]["peak_in_flight"] == 1
