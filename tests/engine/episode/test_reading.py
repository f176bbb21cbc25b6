"""Other servers' words and wrappers, through the real client: what each reply is taken for."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tausweep import Message, ToolCall
from tausweep.episode.diagnostics import unparsed_call
from tausweep.episode.judge import read_verdicts
from tausweep.errors import TransientError
from tests.engine.models.wire_kit import APIS, chat_reply, output_text, saying, wire
from tests.scripted import ASKS, SOLVES, STOP, completion, in_order, only_row, scripted

NO_OUTPUT = {"prompt_tokens": 1000, "completion_tokens": 0}


def played(tmp_path, agent=SOLVES, user=ASKS):
    with scripted(agent, user) as server:
        row = only_row(server.run(tmp_path))
    return (row["stop"], row["reward"], row["flags"]), server


def ended(api, finish, text="It is"):
    details = {"status": "incomplete", "incomplete_details": {"reason": finish}}
    reply = {
        "chat": chat_reply(finish, content=text),
        "responses": {**(details if finish else {}), "output": [output_text(text)]},
        "anthropic": {"stop_reason": finish, "content": [{"type": "text", "text": text}]},
    }[api]
    return wire(api=api).decode(reply)


@pytest.mark.parametrize("api", APIS)
@pytest.mark.parametrize("finish", ["network_error", "server_interrupted", "ERROR", "timeout"])
def test_a_reply_that_was_given_up_on_is_no_reply(api, finish):
    with pytest.raises(TransientError, match=finish):
        ended(api, finish)


@pytest.mark.parametrize("api", APIS)
@pytest.mark.parametrize(
    ("finish", "flags"),
    [
        *((word, ()) for word in ("STOP", "eos", "end_turn", None)),
        *((word, ("filtered",)) for word in ("sensitive", "SAFETY", "RECITATION", "ERROR_TOXIC")),
        *((word, ("unusual_finish",)) for word in ("repetition", "pause_turn", "OTHER")),
        ("MAX_TOKENS", ("truncated",)),
        ("malformed_tool_use", ("unparsed_call",)),
    ],
)
def test_a_finish_reason_is_known_or_flagged(api, finish, flags):
    assert ended(api, finish).flags == flags


@pytest.mark.parametrize("api", APIS)
def test_no_output_and_no_finish_reason_is_no_reply(api):
    with pytest.raises(TransientError, match="produced nothing"):
        ended(api, None, "")


@pytest.mark.parametrize("by", ["agent", "user"])
@pytest.mark.parametrize(
    "failure",
    [
        completion("", "network_error", None),
        completion("Half a sen", "server_interrupted", None),
        completion("", None, None),
        completion({"content": None}, None, NO_OUTPUT),
    ],
)
def test_the_providers_failure_is_asked_again(tmp_path, by, failure):
    replies = in_order([failure, *(SOLVES if by == "agent" else ASKS)])
    (stop, reward, _), server = played(tmp_path, **{by: replies})
    assert (stop, reward) == ("user_stop", 1)
    assert server.sent(by)[0] == server.sent(by)[1]


def routed(finish, native):
    choice = {"message": {"content": None}, "finish_reason": finish}
    return 200, {"choices": [choice | {"native_finish_reason": native}]}


@pytest.mark.parametrize(
    ("reply", "stop", "flags"),
    [
        (completion("", "sensitive"), "filtered", []),
        ((200, {"choices": [{"finish_reason": "SAFETY"}]}), "filtered", []),
        (completion({"content": None}, None), "empty_reply", []),
        (completion({"content": None}, "repetition"), "empty_reply", ["unusual_finish"]),
        (routed("error", "MALFORMED_FUNCTION_CALL"), "empty_reply", ["unparsed_call"]),
    ],
)
def test_what_the_agent_drew_is_not_drawn_again(tmp_path, reply, stop, flags):
    ending, server = played(tmp_path, [reply])
    assert (ending, len(server.sent("agent"))) == ((stop, 0, flags), 1)


WRAPPERS = [
    "<|channel>thought\n{}<channel|>{}",
    "analysis{}assistantfinal{}",
    "{}assistantfinal{}",
    "<reasoning>{}</reasoning>{}",
    "<unused94>thought\n{}<unused95>{}",
    "<|START_THINKING|>{}<|END_THINKING|><|START_RESPONSE|>{}<|END_RESPONSE|>",
    "<|inner_prefix|>{}<|inner_suffix|>{}",
    "Here is my thought process:\n{}\nHere is my response:\n{}",
    "Here are my reasoning steps:\n{}\n[BEGIN FINAL RESPONSE]\n{}\n[END FINAL RESPONSE]",
]
SENTENCES = st.text("abc XY.,?#\n", min_size=1).map(str.strip).filter(bool)


@given(st.sampled_from(APIS), st.sampled_from(WRAPPERS), SENTENCES, SENTENCES)
def test_any_wrapper_parts_thought_from_speech(api, wrapper, thought, said):
    reply = wire(api=api).decode(saying(api, wrapper.format(thought, said)))
    assert (reply.reasoning, reply.message.content) == (thought, said)
    assert reply.flags == ("leaked_reasoning",)


@pytest.mark.parametrize("wrapper", WRAPPERS[:2])
def test_a_stop_token_in_the_customers_reasoning_ends_nothing(tmp_path, wrapper):
    user = ["Hello.", wrapper.format(f"Too early for {STOP}.", "Renew L1."), STOP]
    ending, server = played(tmp_path, ["Yes?", *SOLVES], user)
    assert ending == ("user_stop", 1, ["leaked_reasoning"])
    assert server.sent("agent")[1]["messages"][-1]["content"] == "Renew L1."


@pytest.mark.parametrize(
    ("text", "said", "flags"),
    [
        ("analysisWe must look and look", None, 1),
        ("analysisLook.assistantcommentary to=functions.find json{}", None, 2),
        ("analysis of your bill: it is due.", "analysis of your bill: it is due.", 0),
        ("Here is my thought process: pay.", "Here is my thought process: pay.", 0),
        ("Here is my response: no.", "Here is my response: no.", 0),
    ],
)
def test_wrappers_that_are_only_words(text, said, flags):
    reply = wire().decode(chat_reply(content=text))
    assert reply.message.content == said
    assert reply.flags == ("leaked_reasoning", "unparsed_call")[:flags]


def test_a_python_style_call_is_flagged_and_not_run(tmp_path):
    ending, _ = played(tmp_path, ['It is 5. [renew(loan_id="L1", weeks=2)]'])
    assert ending == ("user_stop", 0, ["unparsed_call"])


@pytest.mark.parametrize(
    ("said", "flagged"),
    [
        ("[find()]", True),
        ("find('B1')", True),
        ('find{"id": "B1"}', True),
        ('find\n{"id": "B1"}', True),
        ("call:find{id:B1}", True),
        ('One moment. {"arguments": {}, "name": "find"}', True),
        ("<find><id>B1</id></find>", True),
        (ToolCall("find<|channel|>commentary"), True),
        (ToolCall("functions.find"), True),
        (ToolCall('find(id="B1")'), True),
        (ToolCall("find", '{"id": "B1</parameter>"}'), True),
        (ToolCall("find", '{"id": "<b>1 < 2"}'), False),
        (ToolCall("refund_everything"), False),
        ("I could not find (or refund) it.", False),
        ("I ran find() as you asked.", False),
        ('Please run reboot(hard="yes") and find out.', False),
    ],
)
def test_calls_are_known_by_the_tools_names(said, flagged):
    message = Message.assistant(said) if isinstance(said, str) else Message.assistant(None, said)
    assert unparsed_call(message, {"find"}) == flagged


def verdict(met):
    return json.dumps({"results": [{"expectedOutcome": "A", "metExpectation": met}]}, indent=1)


@pytest.mark.parametrize(
    "text",
    [
        'The tool gave {"status": "ok"}, so both hold.\n```json\nVERDICT\n```',
        "VERDICT\nThe set {a, b} is covered.",
        'The search gave {"results": []} and {"broken": \nVERDICT',
        '{"answer": VERDICT}',
        "Draft: VERDICT Final: VERDICT",
    ],
)
def test_a_verdict_is_found_wherever_it_stands(text):
    (check,) = read_verdicts(text.replace("VERDICT", verdict(True)), ["A"])
    assert check.passed


@pytest.mark.parametrize(
    "text", [verdict(True) + verdict(False), '{"a":' * 20_000, "Yes."], ids=len
)
def test_no_verdict_is_guessed(text):
    with pytest.raises(ValueError, match=r"disagree|not the JSON"):
        read_verdicts(text, ["A"])


@pytest.mark.parametrize(
    ("said", "detail"),
    [
        ("Your ticket 4451 is open.", "Your ticket 4451 is open."),
        (f"{'a' * 99} 1,500\n{'b' * 99}", f"…{'a' * 37} 1,500 {'b' * 37}…"),
        ("It is renewed.", None),
    ],
    ids=["by accident", "in a long text", "not said"],
)
def test_a_matched_output_quotes_its_match(tmp_path, said, detail):
    with scripted([said]) as server:
        (_, output, _) = only_row(server.run(tmp_path))["checks"]
    assert (output["passed"], output["detail"]) == (bool(detail), detail)


TOKEN = {"token": "It", "logprob": -0.25, "bytes": [73, 116]}
BARE = {"token": "It", "logprob": -1.0, "bytes": None, "top_logprobs": []}


@pytest.mark.parametrize(
    ("api", "given", "kept"),
    [
        (
            "chat",
            {"content": [TOKEN | {"top_logprobs": [TOKEN]}]},
            TOKEN | {"top_logprobs": [TOKEN]},
        ),
        ("responses", [TOKEN], TOKEN | {"top_logprobs": []}),
        ("chat", {"tokens": ["It"], "token_logprobs": [-1]}, BARE),
        ("chat", {"content": [7, BARE | {"bytes": [999], "top_logprobs": "x"}]}, BARE),
    ],
)
def test_logprobs_are_kept(tmp_path, api, given, kept):
    reply = saying(api, "It")
    (reply["choices"][0] if api == "chat" else reply["output"][0]["content"][0])["logprobs"] = given
    sweep = tmp_path / "sweep.toml"
    sweep.write_text(f'[[agents]]\nmodel = "lab/agent"\napi = "{api}"\nextra.logprobs = true\n')
    with scripted(lambda _: (200, reply)) as server:
        run = server.run(tmp_path / "run", model=None, sweep=sweep)
    assert run.calls["logprobs"].to_pylist() == [None, [kept], None]
