"""When a run streams, and what it does when a stream stalls or is refused."""

import itertools
import time

import pytest

import tausweep
from tausweep.models import transport
from tausweep.models.streams import to_events
from tausweep.models.streams.choice import Streaming
from tests.engine.models.wire_kit import wire
from tests.scripted import ASKS, SOLVES, by_turn, completion, only_row, scripted
from tests.support import cli, mock_provider

EVENTS = {"Content-Type": "text/event-stream; charset=utf-8"}
ONCE = {"lab": {"attempts": 1}}


def streaming(replies, deliver=iter, whole=None):
    """It streams when asked to, through `deliver`. Otherwise it answers with `whole`, if given."""

    def answer(request):
        status, body = completion(by_turn(replies)(request))
        if request.get("stream"):
            return status, deliver(to_events("chat", body)), EVENTS
        return whole or (status, body)

    return answer


def streamed(server, name="agent"):
    return [bool(request.get("stream")) for request in server.sent(name)]


def test_a_streamed_run_is_the_same_setup_and_resumes_without_streams(tmp_path):
    def first_turn_only(request):
        return streaming(SOLVES)(request) if len(request["messages"]) == 2 else (402, {})

    with scripted(first_turn_only, streaming(ASKS)) as server:
        server.run(tmp_path / "run", stream=True)
        assert server.requests[0]["stream_options"] == {"include_usage": True}
        server.models["agent"] = streaming(SOLVES)
        server.requests.clear()
        resumed = server.run(tmp_path / "run", resume=True, stream=False)
        assert (streamed(server), streamed(server, "user")) == ([False], [False])
        whole = server.run(tmp_path / "whole")
    assert resumed.record.setups == whole.record.setups
    ours, theirs = only_row(resumed), only_row(whole)
    assert (ours["messages"], ours["cost"]) == (theirs["messages"], theirs["cost"])
    assert [call["first_token"] is None for call in ours["calls"]] == [False, False, True, True]


def test_a_server_may_answer_a_request_for_a_stream_whole(tmp_path):
    with scripted() as server:
        row = only_row(server.run(tmp_path, stream=True))
    assert (row["reward"], {call["first_token"] for call in row["calls"]}) == (1, {None})


@pytest.mark.parametrize("wanted", [None, False])
def test_a_gateways_time_out_turns_streaming_on(tmp_path, wanted):
    with scripted(streaming(SOLVES, whole=(524, {}))) as server:
        run = server.run(tmp_path, stream=wanted)
    assert streamed(server)[:3] == [False, wanted is None, wanted is None]
    assert not any(streamed(server, "user"))
    assert run.episodes["reward"].to_pylist() == ([1] if wanted is None else [])


def test_a_model_that_only_streams_is_streamed(tmp_path):
    refusal = 400, {"error": {"message": "This model only support stream mode."}}
    with scripted(streaming(SOLVES, whole=refusal)) as server:
        assert only_row(server.run(tmp_path))["reward"] == 1
    assert streamed(server) == [False, True, True]


def test_a_stream_that_nobody_asked_for_is_given_up_when_it_is_refused(tmp_path):
    refusal = 400, {"error": {"message": "You must be verified to stream.", "param": "stream"}}
    replies = iter([(524, {}), refusal, *SOLVES])
    with scripted(lambda request: next(replies)) as server:
        assert only_row(server.run(tmp_path))["reward"] == 1
    assert streamed(server) == [False, True, False, False]


@pytest.mark.parametrize(
    ("name", "request_", "on"),
    [
        ("anthropic/claude-opus-4-7", {"params": {"max_tokens": 21_333}}, False),
        ("anthropic/claude-opus-4-7", {"params": {"max_tokens": 21_334}}, True),
        ("anthropic/claude-opus-4-7", {"params": {"reasoning_effort": "max"}}, True),
        ("anthropic/claude-opus-4-7", {"extra": {"max_tokens": 64_000, "stream": False}}, False),
        ("vllm/qwen", {"params": {"max_tokens": 64_000}}, False),
    ],
)
def test_a_long_reply_of_claude_is_streamed_by_default(name, request_, on):
    assert Streaming(wire(name, **request_), None, set()).on is on
    assert not Streaming(wire(name, **request_), False, set()).on


def test_embeddings_are_never_streamed():
    assert not Streaming(wire(embeds=True), True, set()).on


def test_a_reply_may_take_longer_than_the_time_out_while_it_keeps_coming(tmp_path):
    def slowly(events):
        yield events[0]
        for _ in range(30):
            time.sleep(0.05)
            yield b": still here\n\n"
        yield from events[1:]

    with scripted(streaming(["Bye."], slowly)) as server:
        row = only_row(server.run(tmp_path, stream=True, timeout=1, endpoints=ONCE))
    assert row["calls"][1]["first_token"] > 1.5


@pytest.mark.parametrize("filler", [b"", b": still here\n\n"], ids=["silence", "keep-alives"])
def test_a_stream_that_stalls_times_out(tmp_path, filler):
    def stalling(events):
        yield from events[:2]
        while not server.over.wait(0.02):
            yield filler

    with scripted(streaming(SOLVES, stalling)) as server:
        endpoints = {"people": server.endpoint(), "lab": {"attempts": 1, "timeout": 0.1}}
        run = server.run(tmp_path, stream=True, user_model="people/user", endpoints=endpoints)
    assert run.episodes.num_rows == 0
    assert "silent for 0.1 s" in (tmp_path / "log.jsonl").read_text()


def test_a_finished_stream_is_kept_though_its_connection_stays_open(tmp_path, monkeypatch):
    def lingering(events):
        yield from events
        server.over.wait(100)

    monkeypatch.setattr(transport, "_CLOSING_SECONDS", 0.01)
    with scripted(streaming(SOLVES, lingering)) as server:
        assert only_row(server.run(tmp_path, stream=True, endpoints=ONCE))["reward"] == 1


def test_an_endless_stream_is_refused(tmp_path):
    with scripted(streaming(SOLVES, lambda _: itertools.repeat(b"x" * 65536, 2000))) as server:
        assert server.run(tmp_path, stream=True).episodes.num_rows == 0
    assert "over the limit of 67,108,864 bytes" in (tmp_path / "log.jsonl").read_text()


def test_the_flag_streams_from_the_mock_and_profile_shows_the_first_token(tmp_path):
    with mock_provider("--domain", "hotel", "--faults", 0.2, "--latency", 0.002) as mock:
        flags = ["--model", "openai/perfect", "--num-tasks", 4, "--stream", "--out", tmp_path]
        done = cli("run", "--domain", "hotel", *flags, env=mock.env)
    assert done.returncode == 0, done.stderr
    run = tausweep.load_run(tmp_path)
    assert set(run.episodes["reward"].to_pylist()) == {1}
    assert run.calls["first_token"].null_count == run.calls["input_tokens"].null_count == 0
    assert "Time to first token" in cli("profile", tmp_path).stdout
