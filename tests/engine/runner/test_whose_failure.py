"""What a whole run makes of a provider's errors: who is scored, who stops, and who goes on."""

import itertools
import json
import re

import pytest

from tausweep import Task
from tausweep.models import model
from tests.scripted import (
    ASKS,
    RENEW,
    SOLVES,
    STOP,
    by_turn,
    in_order,
    library,
    only_row,
    scripted,
)
from tests.support import cli


def error(status, message, **fields):
    return status, {"error": {"message": message, **fields}}


UNPARSED = error(500, "Failed to parse input at pos 31: </tool_call>")
CAPPED = error(400, "Could not finish: max_tokens or model output limit was reached.")
FILTERED = error(400, "No.", code="data_inspection_failed")
WITHHELD = [
    (UNPARSED, "bad_arguments", ["unparsed_call"]),
    (CAPPED, "empty_reply", ["truncated"]),
    (FILTERED, "filtered", []),
]


@pytest.fixture(autouse=True)
def _short_waits(monkeypatch):
    monkeypatch.setattr(model, "_LONGEST_WAIT", 0.02)


def task_of(request):
    return int(re.search(r"task (\d+)", json.dumps(request))[1])


def names_its_task(request):
    return by_turn([f"Please renew L1 (task {task_of(request)}).", STOP])(request)


def stopped(run):
    return run.record.launches[-1].stopped


@pytest.mark.parametrize(("withheld", "stop", "flags"), WITHHELD)
def test_a_withheld_reply_is_the_agents_one_sample(tmp_path, withheld, stop, flags):
    with scripted(in_order([RENEW, withheld, *SOLVES])) as server:
        row = only_row(server.run(tmp_path))
    assert (row["stop"], row["reward"], row["flags"]) == (stop, 0, flags)
    assert (len(server.sent("agent")), row["cost"]) == (2, pytest.approx(0.004))


@pytest.mark.parametrize(("withheld", "stop", "flags"), WITHHELD)
def test_a_withheld_reply_is_not_sampled_again_on_resume(tmp_path, withheld, stop, flags):
    crashes = [RuntimeError("before the row is stored")]

    async def agent(view):
        try:
            return await view.model(view.messages, view.tools)
        finally:
            if crashes:
                raise crashes.pop()

    with scripted([withheld]) as server:
        assert not server.run(tmp_path, agent=agent).complete
    with scripted() as server:
        row = only_row(server.run(tmp_path, agent=agent, resume=True))
    assert (row["stop"], row["flags"], server.requests) == (stop, flags, [])


@pytest.mark.parametrize("withheld", [UNPARSED, CAPPED, FILTERED])
def test_the_customers_withheld_reply_is_asked_for_again_and_flagged(tmp_path, withheld):
    with scripted(user=in_order([ASKS[0], withheld, STOP])) as server:
        row = only_row(server.run(tmp_path))
    assert (row["reward"], row["flags"]) == (1, ["customer_retried"])


@pytest.mark.parametrize("concurrency", [1, 8])
@pytest.mark.parametrize(
    ("failure", "turn", "kind"),
    [
        (error(500, "Internal error."), 1, "passing"),
        (error(500, "Internal error."), 0, "passing"),
        (error(403, "Request blocked."), 0, "refused"),
        (error(403, "Request blocked."), 1, "refused"),
        (error(400, "max_tokens cannot be met here."), 1, "refused"),
        (error(400, "No."), 0, "refused"),
    ],
    ids=str,
)
def test_failing_tasks_do_not_stop_the_healthy(tmp_path, failure, turn, kind, concurrency):
    def agent(request):
        replies = [*SOLVES[:turn], failure] if task_of(request) % 4 == 1 else SOLVES
        return by_turn(replies)(request)

    options = {"concurrency": concurrency, "endpoints": {"lab": {"attempts": 9}}}
    with scripted(agent, names_its_task) as server:
        run = server.run(tmp_path, library(12), trials=2, **options)
    assert (run.episodes.num_rows, stopped(run)) == (18, [])
    errors = {(each["task_id"], each["kind"]) for each in run.errors()}
    assert errors == {("1", kind), ("5", kind), ("9", kind)}


def test_the_report_names_the_failing_tasks(tmp_path):
    def user(request):
        return error(403, "Blocked.") if task_of(request) in (1, 3) else by_turn(ASKS)(request)

    with scripted(user=user) as server:
        server.run(tmp_path, library(4), concurrency=1)
    said = " ".join(cli("report", tmp_path).stdout.split())
    assert "(tasks 1, 3)" in said
    assert "key" not in said


def test_a_resume_gets_past_the_tasks_that_are_still_blocked(tmp_path):
    def user(request):
        blocked = task_of(request) % 2
        return error(403, "Request blocked.") if blocked else by_turn(ASKS)(request)

    with scripted(user=user) as server:
        server.run(tmp_path, library(14), concurrency=1)
        run = server.run(tmp_path, library(14), concurrency=1, trials=2, resume=True)
    assert (run.episodes.num_rows, stopped(run)) == (14, [])


@pytest.mark.parametrize(
    ("refusal", "said", "most"),
    [
        (error(400, "Budget has been exceeded!", type="budget_exceeded"), "out of credit", 1),
        (error(429, "No.", type="insufficient_balance_error"), "out of credit", 1),
        (error(401, "Revoked."), "to a valid key", 3),
        (error(403, "Forbidden."), "denied access", 10),
        (error(400, "The plan is over."), "in the same words", 10),
    ],
)
def test_a_refusal_that_begins_midway_and_lasts_stops_the_run(tmp_path, refusal, said, most):
    count = itertools.count()

    def agent(request):
        return by_turn(SOLVES)(request) if next(count) < 4 else refusal

    with scripted(agent) as server:
        run = server.run(tmp_path, library(50), concurrency=1)
    (reason,) = stopped(run)
    assert said in reason
    assert (run.episodes.num_rows, len(server.sent("agent"))) == (2, 4 + most)


def test_a_judge_that_only_ever_refuses_is_stopped_and_named(tmp_path):
    judged = {"judged": ["It was polite."], "basis": ["judge"]}
    tasks = [Task(str(n), "Renew L1.", **(judged if n % 2 else {})) for n in range(60)]
    ids = itertools.count()

    def judge(request):
        return error(400, f"not support for model [judge] (request id: a{next(ids)}f)")

    with scripted(judge=judge) as server:
        run = server.run(tmp_path, library(tasks=tasks), judge="lab/judge", concurrency=1)
    (reason,) = stopped(run)
    assert "the judge's model (--judge)" in reason
    assert (len(server.sent("judge")), len(server.sent("agent"))) == (5, 2 * 10)


def test_a_template_that_refuses_the_greeting_stops_the_model_at_once(tmp_path):
    with scripted([error(500, "Jinja Exception: Conversation roles must alternate")]) as server:
        (reason,) = stopped(server.run(tmp_path, library(20), concurrency=1))
    assert "begins with the assistant" in reason
    assert ("(--model)" in reason, len(server.sent("agent"))) == (True, 1)


DAILY = [{"violations": [{"quotaId": "GenerateRequestsPerDayPerProjectPerModel"}]}]


@pytest.mark.parametrize(
    "limit",
    [
        error(429, "You exceeded your current quota.", details=DAILY),
        error(403, "No.", availability={"code": "region_restricted"}),
        error(401, "This key may not use that model."),
        (*error(429, "Busy.", availability={"code": "capacity_exhausted"}), {"retry-after": "1e4"}),
    ],
)
def test_one_models_limit_leaves_the_others_alone(tmp_path, limit):
    with scripted(limited=[limit]) as server:
        run = server.run(tmp_path, library(12), model=["lab/limited", "lab/agent"])
    assert (run.episodes["agent"].to_pylist(), len(stopped(run))) == (["lab/agent"] * 12, 1)


@pytest.mark.parametrize(("status", "tries"), [(524, 3), (504, 6)])
def test_a_gateways_timeout_counts_as_one_unless_it_came_at_once(tmp_path, status, tries):
    with scripted([(status, b"")]) as server:
        server.run(tmp_path, endpoints={"lab": {"attempts": 6}})
    assert len(server.sent("agent")) == tries


def test_a_full_shared_context_is_retried_with_advice(tmp_path, capsys):
    full = (*error(500, "Context size has been exceeded."), {"retry-after-ms": "1200"})
    with scripted(in_order([full, *SOLVES])) as server:
        assert only_row(server.run(tmp_path))["reward"] == 1
    assert "larger -c" in capsys.readouterr().err
