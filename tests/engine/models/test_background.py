"""Background mode, against a server whose responses are built by OpenAI's own SDK."""

import json
import subprocess
import sys
import threading
from contextlib import contextmanager

import pytest
from openai.types.responses import Response
from openai.types.responses.response_create_params import ResponseCreateParamsNonStreaming
from pydantic import TypeAdapter

import tausweep
from tausweep.errors import UsageError
from tests import scripted as kit
from tests.scripted import KEY, library, only_row, scripted

MODEL = "gpt-5.4"
STANDARD = (1000 * 2.5 + 100 * 15) / 1e6
USAGE = {
    "input_tokens": 1000,
    "output_tokens": 100,
    "total_tokens": 1100,
    "input_tokens_details": {"cached_tokens": 0, "cache_write_tokens": 0},
    "output_tokens_details": {"reasoning_tokens": 0},
}
ARGUMENTS = '{"loan_id": "L1", "weeks": 2}'
RENEW = {"type": "function_call", "call_id": "c", "name": "renew", "arguments": ARGUMENTS}
TEXT = {"type": "output_text", "text": "It runs 5 weeks.", "annotations": []}
SAY = {"type": "message", "id": "m", "role": "assistant", "status": "completed", "content": [TEXT]}


def response(at, request, status):
    done = status == "completed"
    fields = {
        "id": f"resp_{at}", "object": "response", "created_at": 0, "model": MODEL, "tools": [],
        "parallel_tool_calls": True, "tool_choice": "auto", "status": status,
        "background": request.get("background", False), "service_tier": "default",
        "output": [SAY if len(request["input"]) > 1 else RENEW] if done else [],
        "usage": USAGE if done else None,
    }  # fmt: skip
    return 200, Response.model_validate(fields).model_dump(mode="json")


@contextmanager
def provider(monkeypatch, poll):
    """`poll(number of the request, number of the poll)` gives a status, or a whole answer."""
    polls = []

    def submit(request):
        status = "queued" if request.get("background") else "completed"
        return response(len(server.sent(MODEL)) - 1, request, status)

    def do_get(handler):
        assert handler.headers["Authorization"] == f"Bearer {KEY}"
        polls.append(at := int(handler.path.removeprefix("/v1/responses/resp_")))
        answer = poll(at, polls.count(at))
        if isinstance(answer, str):
            answer = response(at, server.sent(MODEL)[at], answer)
        handler.send_response(answer[0])
        handler.send_header("Content-Length", str(len(body := json.dumps(answer[1]).encode())))
        handler.end_headers()
        handler.wfile.write(body)

    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    monkeypatch.setattr("tausweep.models.background._FIRST_POLL", 0.002)
    monkeypatch.setattr(kit._Handler, "do_GET", do_get, raising=False)
    with scripted(**{MODEL: submit}) as server:
        yield server


def options(server, out, tier="background-2h", model=MODEL):
    endpoints = {"openai": {"base_url": server.url, "tier": tier}}
    return server.options(str(out), model=f"openai/{model}", endpoints=endpoints)


def billed(run):
    calls = [call for call in only_row(run)["calls"] if call["by"] == "agent"]
    return [(call["tier"], round(call["cost"] / STANDARD, 6)) for call in calls]


@pytest.mark.parametrize(("window", "share"), [("2h", 0.7), ("8h", 0.6)])
def test_failed_polls_submit_nothing_again(tmp_path, monkeypatch, window, share):
    answers = ["queued", (500, {}), (429, {}), (404, {}), "in_progress", "completed"]
    with provider(monkeypatch, lambda _, number: answers[number - 1]) as server:
        run = tausweep.run(domain=library(), **options(server, tmp_path, f"background-{window}"))
    assert only_row(run)["reward"] == 1
    assert billed(run) == [(f"background-{window}", share)] * 2
    first, second = server.sent(MODEL)
    checked = TypeAdapter(ResponseCreateParamsNonStreaming).validate_python(first)
    assert checked.keys() == first.keys()
    assert checked["background_options"] == second["background_options"]
    assert checked["background_options"]["completion_window"] == window
    assert (first["background"], first["store"]) == (True, True)
    assert "background" not in run.record.setups[0].measured.agent.sent


def test_a_killed_run_collects_its_reply_even_on_another_tier(tmp_path, monkeypatch):
    polled, killed = threading.Event(), threading.Event()

    def poll(at, _):
        if at == 0 or killed.is_set():
            return "completed"
        polled.set()
        return "queued"

    with provider(monkeypatch, poll) as server:
        code = (
            "import tausweep, tests.scripted as kit; "
            f"tausweep.run(domain=kit.library(), **{options(server, tmp_path / 'a')!r})"
        )
        with subprocess.Popen([sys.executable, "-c", code]) as process:
            polled.wait(60)
            process.kill()
        killed.set()
        again = options(server, tmp_path / "a", "standard")
        run = tausweep.run(domain=library(), resume=True, **again)
    assert len(server.sent(MODEL)) == 2
    assert only_row(run)["reward"] == 1
    assert billed(run) == [("background-2h", 0.7)] * 2


def test_a_run_at_its_deadline_leaves_its_requests_for_the_resume(tmp_path, monkeypatch):
    status = "queued"
    with provider(monkeypatch, lambda *_: status) as server:
        run = tausweep.run(domain=library(), deadline=1, **options(server, tmp_path))
        assert not (run.complete or run.errors())
        status = "completed"
        run = tausweep.run(domain=library(), resume=True, **options(server, tmp_path))
    assert (only_row(run)["reward"], len(server.sent(MODEL))) == (1, 2)


def test_a_response_that_cannot_be_found_is_paid_for_once_a_launch(tmp_path, monkeypatch):
    with provider(monkeypatch, lambda at, _: "completed" if at else (404, {})) as server:
        run = tausweep.run(domain=library(), **options(server, tmp_path))
        assert "could not find it" in run.record.launches[0].stopped[0]
        assert len(server.sent(MODEL)) == 1
        run = tausweep.run(domain=library(), resume=True, **options(server, tmp_path))
    assert (only_row(run)["reward"], len(server.sent(MODEL))) == (1, 3)


def test_a_response_that_was_cancelled_is_submitted_again(tmp_path, monkeypatch):
    with provider(monkeypatch, lambda at, _: "completed" if at else "cancelled") as server:
        run = tausweep.run(domain=library(), **options(server, tmp_path))
    assert (only_row(run)["reward"], len(server.sent(MODEL))) == (1, 3)


def test_the_chat_format_has_no_background_mode(tmp_path, monkeypatch):
    with (
        provider(monkeypatch, None) as server,
        pytest.raises(UsageError, match='api = "responses"'),
    ):
        tausweep.run(domain=library(), **options(server, tmp_path, model="gpt-4o"))
