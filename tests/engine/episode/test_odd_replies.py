"""Odd replies through the real client: whose fault each is, and what is kept."""

import itertools
import json
import time

import pytest

import tausweep
from tausweep import Rules, Task
from tests.scripted import (
    ASKS,
    OVERFLOW,
    RENEW,
    SOLVES,
    STOP,
    USAGE,
    by_turn,
    call,
    calls,
    completion,
    in_order,
    library,
    only_row,
    scripted,
)
from tests.support import cli, reference

ORDER = {"order_id": "#W5918442"}
LOOK = call("get_order_details", ORDER)


@pytest.fixture
def play(tmp_path):
    """Plays one task, and gives the run and the server."""
    folders = (tmp_path / str(number) for number in itertools.count())

    def play(agent=SOLVES, user=ASKS, domain=None, others=None, **options):
        if isinstance(domain, str):
            reference()
            options.setdefault("task_ids", "0")
        if domain == "tau3-retail":
            options.setdefault("judge", "none")
        # τ³'s greeting is already in the agent's history.
        if isinstance(agent, list) and str(domain).startswith("tau3"):
            agent = [None, *agent]
        with scripted(agent, user, **others or {}) as server:
            return server.run(next(folders), domain, **options), server

    return play


def ending(run):
    row = only_row(run)
    return row["stop"], row["reward"], row["flags"]


def results(run):
    return [m["content"] for m in only_row(run)["messages"] if m["role"] == "tool"]


def test_a_sound_episode_has_no_flag(play):
    assert ending(play()[0]) == ("user_stop", 1, [])


@pytest.mark.parametrize("domain", ["retail", "tau3-retail"])
def test_reasoning_alone_is_an_empty_reply(play, domain):
    run, server = play(
        [{"content": None, "reasoning": "Look first.", "tool_calls": []}], domain=domain
    )
    assert ending(run) == ("empty_reply", 0, [])
    assert only_row(run)["calls"][-1]["reasoning"] == "Look first."
    assert len(server.sent("agent")) == 1


def test_blank_text_is_relayed_under_2024_rules_only(play):
    run, server = play(["\n\n"], domain="retail")
    assert ending(run)[0] == "user_stop"
    assert server.sent("user")[-1]["messages"][-1]["content"] == "\n\n"
    assert ending(play(["\n\n"], domain="tau3-retail")[0])[0] == "empty_reply"


@pytest.mark.parametrize(
    ("message", "stop"),
    [
        ("It now runs 5 w", "user_stop"),
        ({"content": None}, "empty_reply"),
        (calls(call("renew", '{"loan_id": "L')), "bad_arguments"),
    ],
)
def test_a_cut_reply_is_flagged(play, message, stop):
    run, _ = play([RENEW, completion(message, "length")])
    assert ending(run) == (stop, float(stop == "user_stop"), ["truncated"])


def test_an_unparsed_call_is_text_and_draws_a_warning(play, capsys):
    markup = '<tool_call>{"name":"renew","arguments":{"loan_id":"L1","weeks":2}}</tool_call>'
    run, _ = play([markup], domain=library(6))
    assert {tuple(flags) for flags in run.episodes["flags"].to_pylist()} == {("unparsed_call",)}
    assert set(run.episodes["reward"].to_pylist()) == {0}
    assert capsys.readouterr().err.count("may lack a tool parser") == 1


def test_the_agents_overflow_is_scored_and_not_retried(play):
    run, server = play([RENEW, OVERFLOW])
    assert ending(run) == ("context_overflow", 0, [])
    assert len(server.sent("agent")) == 2


def test_the_customers_overflow_restarts_the_episode_once(play):
    run, server = play(user=in_order([ASKS[0], OVERFLOW, *ASKS]))
    assert ending(run) == ("user_stop", 1, ["restarted"])
    assert [each["spent"] for each in only_row(run)["calls"]] == [True] * 3 + [False] * 4
    assert only_row(run)["cost"] == pytest.approx(7 * 0.002)

    run, server = play(user=[ASKS[0], OVERFLOW])
    assert (run.complete, len(server.sent("user"))) == (False, 4)
    assert [(error["by"], error["requests"]) for error in run.errors()] == [("user", 6)]


def test_overflow_on_every_first_request_stops_that_model(play):
    run, server = play([OVERFLOW], domain=library(200), concurrency=2)
    assert run.episodes.num_rows == 0
    assert len(server.sent("agent")) < 20
    assert "larger context" in run.record.launches[0].stopped[0]


@pytest.mark.parametrize(
    "arguments", ['{"order_id": "#W00', json.dumps(json.dumps(ORDER)), "[]", "7"]
)
@pytest.mark.parametrize("domain", ["retail", "tau3-retail"])
def test_arguments_that_are_no_object_run_nothing(play, domain, arguments):
    run, _ = play([calls(call("get_order_details", arguments))], domain=domain)
    assert ending(run) == ("bad_arguments", 0, [])
    assert only_row(run)["messages"][-1]["tool_calls"][0]["arguments"] == arguments
    assert results(run) == []


def test_only_the_first_calls_arguments_matter_under_2024_rules(play):
    both = [calls(LOOK, call("think", "{", "call_2")), "Done."]
    assert ending(play(both, domain="retail")[0])[0] == "user_stop"
    run, _ = play(both, domain="tau3-retail")
    assert (ending(run)[0], results(run)) == ("bad_arguments", [])


def test_empty_arguments_are_none_and_a_departure(play):
    agent = [calls(call("list_all_product_types", "")), calls(call("get_order_details", "")), "Ok."]
    run, server = play(agent, domain="retail")
    listed, refused = results(run)
    assert "Backpack" in listed
    assert "missing 1 required positional argument" in refused
    assert (only_row(run)["flags"], only_row(run)["departure"]) == (["empty_arguments"], True)
    assert server.sent("agent")[1]["messages"][2]["tool_calls"][0]["function"]["arguments"] == "{}"


def test_a_wrong_type_reaches_the_tool_unchanged(play):
    name = {"first_name": "Yusuf", "last_name": "Rossi"}
    agent = [
        calls(call("find_user_id_by_name_zip", name | {"zip": zip})) for zip in (19122, "19122")
    ]
    run, _ = play([*agent, "Ok."], domain="retail")
    assert results(run) == ["Error: user not found", "yusuf_rossi_9620"]
    assert (only_row(run)["flags"], only_row(run)["departure"]) == (["schema_mismatch"], False)


def test_missing_and_repeated_ids_are_paired_by_position(play):
    def turn(*ids):
        return calls(*(call("get_loan", {"loan_id": f"L{n}"}, id) for n, id in enumerate(ids, 1)))

    agent = [turn("", None), turn("c0", "c0"), turn("c0"), "Ok."]
    run, server = play(agent)
    for history in (only_row(run)["messages"], server.sent("agent")[-1]["messages"]):
        asked = [each["id"] for message in history for each in message.get("tool_calls") or ()]
        assert asked == [m["tool_call_id"] for m in history if m["role"] == "tool"]
        assert (len(set(asked)), asked[2], asked[4]) == (4, "c0", "c0")
    assert [json.loads(text)["weeks"] for text in results(run)] == [3, 1, 3, 1, 3]
    assert only_row(play(agent)[0])["messages"] == only_row(run)["messages"]


@pytest.mark.parametrize(
    ("domain", "task", "name", "text", "reward"),
    [
        ("airline", "12", "refund_everything", "Unknown action refund_everything", 1),
        ("tau3-airline", "0", "refund_everything", "Error: Tool 'refund_everything' not found.", 1),
        ("tau3-telecom", None, "reboot_device", "Error: Tool 'reboot_device' not found.", 0),
    ],
)
def test_an_unknown_tool_changes_nothing(play, domain, task, name, text, reward):
    reference()
    task = task or tausweep.load_domain(domain).split()[0].id
    run, _ = play([calls(call(name, {})), "No."], domain=domain, task_ids=[task])
    assert (results(run), only_row(run)["reward"]) == ([text], reward)


def test_several_calls_with_text_beside_them(play):
    cancel = call("cancel_pending_order", ORDER | {"reason": "no longer needed"}, "call_2")
    agent = [calls(LOOK, cancel, LOOK | {"id": "call_3"}, content="That is 48 dollars."), "Bye."]

    run, server = play(agent, domain="tau3-retail")
    assert [json.loads(text)["status"] for text in results(run)] == ["pending", *["cancelled"] * 2]
    assert "48" not in json.dumps(server.sent("user")[-1]["messages"][1:])

    run, server = play(agent, domain="retail")
    assert len(results(run)) == 1
    assert len(only_row(run)["calls"][1]["dropped_calls"]) == 2
    assert "48" not in json.dumps(server.sent("user")[-1]["messages"][1:])


@pytest.mark.parametrize("run_all_calls", [True, False])
def test_text_beside_a_call_is_said_only_where_all_calls_run(play, run_all_calls):
    domain = library(rules=Rules(run_all_calls=run_all_calls))
    run, _ = play([RENEW | {"content": "That makes 5."}, "Bye."], domain=domain)
    assert only_row(run)["reward"] == run_all_calls


def test_the_customers_reasoning_is_not_speech(play):
    thinking = f"<think>My fallback is a refund. Not time for {STOP} yet.</think>Can I renew?"
    run, server = play(user=["Hi.", thinking, STOP], agent=["Yes?", *SOLVES])
    assert ending(run) == ("user_stop", 1, ["leaked_reasoning"])
    assert only_row(run)["departure"]
    assert "fallback" not in json.dumps(server.sent("agent"))


def test_the_agents_reasoning_is_neither_shown_nor_searched(play):
    run, server = play([RENEW, "<think>That makes 5.</think>Renewed."])
    assert ending(run) == ("user_stop", 0, ["leaked_reasoning"])
    assert server.sent("user")[-1]["messages"][-1]["content"] == "Renewed."
    assert ending(play([RENEW, "<think>That makes 5."])[0])[0] == "empty_reply"


def test_agreeing_and_hanging_up_is_scored_and_flagged(play):
    run, server = play(["Shall I renew it?"], ["Renew L1.", f"Yes please. {STOP}"])
    assert ending(run) == ("user_stop", 0, ["suspected_early_stop"])
    assert len(server.sent("agent")) == 1
    assert ending(play(user=["Renew L1.", f"Thanks! {STOP}"])[0])[2] == []
    assert ending(play([RENEW, "Done."], ["Renew L1.", f"Thanks! {STOP}"])[0])[2] == []


@pytest.mark.parametrize(
    "unusable",
    [
        "",
        {"content": None},
        completion("I can't", "content_filter"),
        calls(call("toggle_data", "{")),
    ],
)
def test_an_unusable_turn_of_the_customer_is_asked_again_then_unscored(play, unusable):
    run, server = play(user=in_order([ASKS[0], unusable, STOP]))
    assert ending(run) == ("user_stop", 1, ["customer_retried"])
    assert only_row(run)["cost"] == pytest.approx(5 * 0.002)
    assert server.sent("user")[1] == server.sent("user")[2]

    run, server = play(user=[ASKS[0], unusable])
    (error,) = run.errors()
    assert (run.episodes.num_rows, len(server.sent("user"))) == (0, 4)
    assert (error["by"], error["cost"], len(error["messages"])) == ("user", pytest.approx(0.012), 4)


def test_a_spent_reply_is_billed_and_never_replayed(tmp_path):
    with scripted(user=[ASKS[0], ""]) as server:
        server.run(tmp_path)
    with scripted() as server:
        run = server.run(tmp_path, resume=True)
    assert [request["model"] for request in server.requests] == ["user"]
    assert (only_row(run)["reward"], only_row(run)["requests"]) == (1, 7)


def test_a_customer_who_loops_or_loses_its_role_meets_the_step_limit(play):
    user = ["Thanks for contacting us! What is your order number?", "You too, goodbye!"]
    run, server = play(["Goodbye!"], user, max_steps=4)
    assert ending(run) == ("max_steps", 0, ["repeated_message", "suspected_role_swap"])
    assert len(server.sent("agent")) == 4


def test_the_same_outcome_written_differently_is_named(play):
    reference()
    (booking,) = tausweep.load_domain("airline").task("0").actions
    wanted = dict(booking.arguments)

    def kinds(**changes):
        agent = [calls(call(booking.name, wanted | changes)), "Booked."]
        row = only_row(play(agent, domain="airline")[0])
        return row["reward"], {(each["path"], each["kind"]) for each in row["diff"]}

    assert kinds() == (1, set())
    assert kinds(payment_methods=wanted["payment_methods"][::-1]) == (
        0,
        {("payment_history", "order")},
    )
    spelled = float(wanted["nonfree_baggages"])
    assert kinds(nonfree_baggages=spelled) == (0, {("nonfree_baggages", "spelling")})


STATEMENTS = ["The agent was polite.", "The agent renewed it."]
JUDGED = library(tasks=[Task("0", "Renew L1.", judged=STATEMENTS, basis=["judge"])])


def verdicts(*met, statements=STATEMENTS):
    pairs = zip(statements, met, strict=False)
    found = [{"expectedOutcome": s, "metExpectation": m, "reasoning": "So."} for s, m in pairs]
    return json.dumps({"results": found})


def test_a_fenced_or_reordered_verdict_is_accepted(play):
    fenced = f"```json\n{verdicts(False, True, statements=STATEMENTS[::-1])}\n```"
    run, _ = play(domain=JUDGED, judge="lab/judge", others={"judge": [fenced]})
    checks = [(c["name"], c["passed"]) for c in only_row(run)["checks"] if c["kind"] == "judge"]
    assert checks == [(STATEMENTS[0], True), (STATEMENTS[1], False)]
    assert (only_row(run)["reward"], only_row(run)["calls"][-1]["by"]) == (0, "judge")


@pytest.mark.parametrize(
    "fault",
    [
        verdicts(),
        verdicts(True),
        verdicts(True, True, statements=STATEMENTS[:1] * 2),
        verdicts(True, "false"),
        "All good!",
        (403, {"error": {"message": "Forbidden."}}),
    ],
)
def test_a_judges_fault_is_no_pass_and_never_replays_the_conversation(tmp_path, fault):
    with scripted(judge=[fault]) as server:
        run = server.run(tmp_path, JUDGED, judge="lab/judge")
    assert (run.episodes.num_rows, [error["by"] for error in run.errors()]) == (0, ["judge"])
    with scripted(judge=[verdicts(True, True)]) as server:
        run = server.run(tmp_path, JUDGED, judge="lab/judge", resume=True)
    assert ([request["model"] for request in server.requests], only_row(run)["reward"]) == (
        ["judge"],
        1,
    )


@pytest.mark.parametrize("word", ["none", "None", " NONE "])
def test_the_judge_is_switched_off_in_any_letter_case(tmp_path, word):
    with scripted() as server:
        run = server.run(tmp_path, JUDGED, judge=word)
    assert (run.record.setups[0].measured.judge, only_row(run)["reward"]) == (None, 1)


def test_the_judges_missing_key_is_caught_only_when_a_task_needs_it(tmp_path):
    reference()
    common = ["run", "--domain", "tau3-retail", "--model", "mock/a", "--user-model", "mock/u"]
    refused = cli(*common, "--task-ids", "2", "--out", tmp_path / "run")
    assert (refused.returncode, (tmp_path / "run").exists()) == (2, False)
    assert "OPENAI_API_KEY" in refused.stderr
    assert "--judge" in refused.stderr
    assert (
        cli(*common, "--task-ids", "33", "--deadline", "0.5", "--out", tmp_path / "run").returncode
        == 3
    )


def test_holes_are_never_a_bare_score(play):
    passes = iter([True])

    def user(request):
        opening = len(request["messages"]) == 2
        if opening and not next(passes, False):
            return 500, {}
        return by_turn(ASKS)(request)

    options = {"trials": 2, "concurrency": 1, "endpoints": {"lab": {"attempts": 1}}}
    run, _ = play(user=user, domain=library(2), **options)
    report = cli("report", run.path)
    assert report.returncode == 3
    assert "1 of 4" in report.stdout
    assert "0.250" in report.stdout


def test_a_straggler_meets_the_total_time_limit(play):
    def drip():
        for _ in range(200):
            time.sleep(0.05)
            yield b"\n"

    def user(request):
        return (
            (200, drip())
            if "task 2" in request["messages"][0]["content"]
            else by_turn(ASKS)(request)
        )

    run, server = play(user=user, domain=library(3), timeout=1)
    assert sorted(run.episodes["task_id"].to_pylist()) == ["0", "1"]
    assert [error["type"] for error in run.errors()] == ["TimedOut"]
    assert sum("task 2" in json.dumps(request) for request in server.requests) == 3


def test_no_usage_is_null_with_one_warning(play, capsys):
    run, _ = play([completion(each, usage=None) for each in SOLVES], domain=library(3))
    row = run.episodes.to_pylist()[0]
    assert (row["cost"], row["unpriced_requests"], row["priced_cost"]) == (None, 2, 0.004)
    assert (row["calls"][1]["input_tokens"], row["calls"][1]["cost"]) == (None, None)
    assert capsys.readouterr().err.count("cost of lab/agent is unknown") == 1


@pytest.mark.parametrize(
    "filtered",
    [
        (400, {"error": {"code": "content_filter", "message": "Blocked."}}),
        completion({"content": None}, "content_filter"),
    ],
)
def test_a_filtered_agent_is_scored(play, filtered):
    run, server = play([RENEW, filtered])
    assert (ending(run), len(server.sent("agent"))) == (("filtered", 0, []), 2)


def test_a_refused_history_is_the_agents_fault_only_after_its_own_respond_call(play):
    refused = (400, {"error": {"message": "tool_calls must be followed by tool messages"}})
    spoke = [calls(call("respond", {"content": "Hello."})), refused]
    run, _ = play(spoke, ["Hi.", "Well?"], domain="retail")
    assert ending(run)[:2] == ("bad_history", 0)
    run, server = play([RENEW, refused])
    assert (run.episodes.num_rows, len(server.sent("agent"))) == (0, 2)


def test_a_server_that_comes_back_too_small_is_not_the_agents_failure(tmp_path):
    with scripted() as server:
        server.run(tmp_path)
    with scripted([OVERFLOW]) as server:
        run = server.run(tmp_path, resume=True, trials=4)
    assert run.episodes["reward"].to_pylist() == [1]


def test_a_call_that_the_provider_could_not_parse_is_the_agents_one_draw(play):
    run, server = play([(400, {"error": {"code": "tool_use_failed", "message": "Failed."}})])
    assert (ending(run)[0], len(server.sent("agent"))) == ("bad_arguments", 1)


def test_an_unreadable_reply_that_states_its_usage_is_billed(play):
    run, _ = play(in_order([(200, {"choices": [], "usage": USAGE}), *SOLVES]))
    assert ending(run) == ("user_stop", 1, ["unused_reply"])
    assert only_row(run)["cost"] == pytest.approx(5 * 0.002)


def test_a_history_that_the_customers_filter_blocks_is_restarted_on_resume(tmp_path):
    def user(request):
        blocked = "darn" in request["messages"][-1]["content"]
        return (400, {"error": {"code": "content_filter"}}) if blocked else by_turn(ASKS)(request)

    with scripted(["Oh, darn."], user) as server:
        assert not server.run(tmp_path).complete
    with scripted(user=user) as server:
        assert ending(server.run(tmp_path, resume=True)) == ("user_stop", 1, ["restarted"])


def test_half_a_surrogate_pair_gets_through(play):
    agent = [calls(call("get_loan", '{"loan_id": "\ud83d"}')), RENEW, "5 weeks \ud83d"]
    run, server = play(agent)
    assert only_row(run)["reward"] == 1
    assert only_row(run)["messages"][-2]["content"] == "5 weeks \ufffd"
    assert server.sent("user")[-1]["messages"][-1]["content"] == "5 weeks \ufffd"


def test_nan_and_long_integers_reach_the_tool(play):
    arguments = '{"user_id": "mia_li_3668", "amount": %s}'
    agent = [calls(call("send_certificate", arguments % n)) for n in ("NaN", 10**30)]
    run, _ = play([*agent, "Sent."], domain="airline")
    assert [text.rpartition(" ")[2] for text in results(run)] == ["nan.", f"{10**30}."]


def endless():
    return itertools.repeat(b" " * 65536, 100_000)


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        (lambda: completion("x" * (9 << 20))[1], "over the limit"),
        (endless, "over the limit"),
        (lambda: b'{"choices": ' + b"[" * 200 + b"]" * 200 + b"}", "nests over"),
        (lambda: b"[" * 1_000_000, "nests over"),
    ],
)
def test_a_reply_past_the_limits_harms_no_other_episode(play, body, cause):
    def user(request):
        return (
            (200, body())
            if "task 1" in request["messages"][0]["content"]
            else by_turn(ASKS)(request)
        )

    run, _ = play(user=user, domain=library(3))
    assert run.episodes["reward"].to_pylist() == [1, 1]
    (error,) = run.errors()
    assert cause in error["error"]


def test_arguments_nested_past_the_limit_are_bad_arguments(play):
    for depth in (150, 100_000):
        nested = '{"loan_id": ' + "[" * depth + "]" * depth + "}"
        assert ending(play([calls(call("get_loan", nested))])[0])[0] == "bad_arguments"
