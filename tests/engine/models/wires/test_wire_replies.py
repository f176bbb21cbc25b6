"""What is made of replies, the odd ones above all."""

import copy
import json

import pytest

from tausweep.errors import (
    ContentFiltered,
    ContextOverflow,
    EndpointError,
    ProviderError,
    RateLimited,
    RequestRefused,
    TransientError,
)
from tausweep.messages import ToolCall, Usage
from tests.engine.models.wire_kit import (
    APIS,
    answered,
    body,
    chat_call,
    chat_reply,
    output_text,
    saying,
    thinking_reply,
    wire,
)


def decode(api, reply):
    return wire(api=api).decode(reply)


@pytest.mark.parametrize("api", APIS)
def test_a_full_reply(api):
    reply = decode(api, thinking_reply(api))
    calls = [(call.id, call.name, json.loads(call.arguments)) for call in reply.message.tool_calls]
    assert calls == [("c1", "find", {"id": "B1"}), ("c2", "find", {"id": "B2"})]
    assert (reply.message.content, reply.reasoning, reply.flags) == ("Looking.", "Hmm.", ())
    assert reply.usage == Usage(100, 20, cached=60, cache_written=10, reasoning=5)
    assert reply.model == "m"


@pytest.mark.parametrize("api", APIS)
@pytest.mark.parametrize(
    "text",
    [
        "",
        "\n\n",
        " I think 3 < 4 [really] {so} `there` ",
        "half a pair \ud83d",
        'Thought:\nLook.\nAction:\n{"name": "find", "arguments": {"id": "B1"}}',
        '{"name": "Mia", "age": 3}',
    ],
)
def test_ordinary_text_is_untouched(api, text):
    reply = decode(api, saying(api, text))
    assert (reply.message.content, reply.flags, reply.usage) == (text, (), None)


@pytest.mark.parametrize("api", APIS)
@pytest.mark.parametrize(
    ("text", "said", "thought"),
    [
        ("<think>Not ###STOP### yet.</think>Swap it?", "Swap it?", "Not ###STOP### yet."),
        ("secret\n</think>\n\nHello.", "Hello.", "secret"),
        ("<think>secret and on and on", None, "secret and on and on"),
        ("Hi <think>secret", None, "Hi\nsecret"),
        ("<think>secret</think>\n", None, "secret"),
        ("<think>a</think>One <THINKING>b</THINKING>two", "One two", "a\nb"),
        ("<think>a<think>b</think>c</think>Hello.", "Hello.", "a\nb\nc"),
        ("<think>\n\n</think>\n\nHello.", "Hello.", None),
        ("[THINK]a[/THINK]Hello.", "Hello.", "a"),
        ("◁think▷a◁/think▷Hello.", "Hello.", "a"),
        ("<|channel|>analysis<|message|>a<|channel|>final<|message|>Hello.", "Hello.", "a"),
    ],
)
def test_reasoning_in_the_text_is_not_speech(api, text, said, thought):
    reply = decode(api, saying(api, text))
    assert (reply.message.content, reply.reasoning) == (said, thought)
    assert reply.flags == ("leaked_reasoning",)


@pytest.mark.parametrize("api", APIS)
@pytest.mark.parametrize(
    "markup",
    [
        '<tool_call>{"name":"find","arguments":{}}</tool_call>',
        "Sure. <function=find><parameter=id>B1</parameter></function>",
        '[TOOL_CALLS]find[ARGS]{"id":"B1"}',
        '<|python_tag|>{"name":"find"}',
        "<｜tool▁calls▁begin｜>find",
        "<|tool_calls_section_begin|>functions.find:0",
        '<minimax:tool_call><invoke name="find">',
        "<|channel|>commentary to=functions.find",
        "```tool_code\nfind(id='B1')\n```",
        ' {"name": "find", "parameters": {"id": "B1"}}',
        '```json\n[{"name": "find", "arguments": {}}]\n```',
    ],
)
def test_a_call_left_as_text_is_flagged_and_not_run(api, markup):
    reply = decode(api, saying(api, markup))
    assert (reply.message.content, reply.message.tool_calls) == (markup, ())
    assert reply.flags == ("unparsed_call",)


def test_markup_in_reasoning_counts_only_when_no_call_came():
    thought = "<tool_call>{}</tool_call>"
    alone = decode("chat", chat_reply(content=None, reasoning=thought, tool_calls=[]))
    assert (alone.message.content, alone.reasoning) == (None, thought)
    assert alone.flags == ("unparsed_call",)
    assert decode("chat", chat_reply(reasoning=thought, tool_calls=[chat_call()])).flags == ()


def incomplete(reason, *output):
    return {"status": "incomplete", "incomplete_details": {"reason": reason}, "output": [*output]}


REFUSAL = {"type": "message", "content": [{"type": "refusal", "refusal": "No."}]}
HALF = [{"type": "text", "text": "It is $1"}]


@pytest.mark.parametrize(
    ("api", "reply", "content", "flag"),
    [
        ("chat", chat_reply("length", content="It is $1"), "It is $1", "truncated"),
        ("chat", {"choices": [{"finish_reason": "length"}]}, None, "truncated"),
        ("chat", chat_reply("content_filter", content=None), None, "filtered"),
        ("chat", {"choices": [{"finish_reason": "content_filter: OTHER"}]}, None, "filtered"),
        ("chat", chat_reply(content=None, refusal="No."), None, "filtered"),
        ("chat", chat_reply("function_call_filter: MALFORMED"), None, "unparsed_call"),
        ("responses", incomplete("max_output_tokens", output_text("It")), "It", "truncated"),
        ("responses", incomplete("content_filter"), None, "filtered"),
        ("responses", {"status": "completed", "output": [REFUSAL]}, None, "filtered"),
        ("anthropic", {"stop_reason": "max_tokens", "content": HALF}, "It is $1", "truncated"),
        ("anthropic", {"stop_reason": "refusal", "content": []}, None, "filtered"),
        (
            "anthropic",
            {"stop_reason": "model_context_window_exceeded", "content": HALF},
            "It is $1",
            "truncated",
        ),
    ],
)
def test_endings(api, reply, content, flag):
    decoded = decode(api, reply)
    assert (decoded.message.content, decoded.flags) == (content, (flag,))


def test_content_as_parts():
    thought = {"type": "thinking", "thinking": [{"type": "text", "text": "Hmm."}]}
    parts = [thought, {"type": "text", "text": "One, "}, "two.", {"type": "image_url"}]
    reply = decode("chat", chat_reply(content=parts))
    assert (reply.message.content, reply.reasoning) == ("One, two.", "Hmm.")
    assert body(wire(), [reply.message])["messages"][0]["content"] == parts


@pytest.mark.parametrize(
    ("call", "read"),
    [
        (chat_call('{"id": "B'), ToolCall("find", '{"id": "B', "c1")),
        (chat_call('"{}"'), ToolCall("find", '"{}"', "c1")),
        (chat_call("", id=""), ToolCall("find", "", "")),
        (chat_call(None, name=None, id=None), ToolCall("", "", "")),
        (chat_call({"a": 2, "b": 2.0}, name=3, id=7), ToolCall("3", '{"a": 2, "b": 2.0}', "7")),
    ],
)
def test_calls_are_read_and_never_repaired(call, read):
    assert decode("chat", chat_reply(tool_calls=[call])).message.tool_calls == (read,)


def test_anthropics_input_becomes_standard_json():
    block = {"type": "tool_use", "id": "c", "name": "f", "input": {"a": [2, 2.0, 10**30]}}
    (call,) = decode("anthropic", {"content": [block]}).message.tool_calls
    assert call.arguments == '{"a": [2, 2.0, 1000000000000000000000000000000]}'


def counts(tokens_in, tokens_out, **more):
    return {"prompt_tokens": tokens_in, "completion_tokens": tokens_out, **more}


@pytest.mark.parametrize(
    ("given", "usage"),
    [
        (counts(10, 0, prompt_tokens_details=None), Usage(10, 0)),
        (counts(10.0, 2.0), Usage(10, 2)),
        (counts(10, 2, total_tokens=50), Usage(10, 40, reasoning=38)),
        (counts(10, None, total_tokens=12), Usage(10, 2)),
        (counts(10, 2, prompt_cache_hit_tokens=8), Usage(10, 2, cached=8)),
        (
            counts(10, 2, prompt_tokens_details={"audio_tokens": 0}, prompt_cache_hit_tokens=8),
            Usage(10, 2, cached=8),
        ),
        (counts(10, 2, cached_tokens=8), Usage(10, 2, cached=8)),
        (counts(9, 2, completion_tokens_details={"reasoning_tokens": 3}), Usage(9, 2, reasoning=2)),
        (counts(10, 2, cost=0.5), Usage(10, 2)),
        (counts(10, 2, prompt_tokens_details={"cached_tokens": 11}), None),
        (counts(10, 2, prompt_tokens_details={"cached_tokens": "many"}), None),
        (counts(0, 0, total_tokens=0), None),
        (counts(10, None), None),
        (counts(10, -2), None),
        (counts("10", 2), None),
        (counts(True, 2), None),
        (counts(10**30, 2), None),
        (counts(10, float("nan")), None),
        ({"total_tokens": 12}, None),
        ([], None),
    ],
)
def test_chat_usage_is_right_or_absent(given, usage):
    assert decode("chat", chat_reply(usage=given, content="Hi.")).usage == usage


@pytest.mark.parametrize(
    ("more", "charged"),
    [
        ({"cost": 0.5}, 0.5),
        ({"cost": 0.25, "is_byok": True, "cost_details": {"upstream_inference_cost": 5}}, 5.25),
        ({"cost": 0.25, "is_byok": True}, None),
        ({"cost": float("nan")}, None),
        ({"cost": -1}, None),
        ({"cost": False}, None),
        ({}, None),
    ],
)
def test_openrouters_charge(more, charged):
    reply = wire("openrouter/a/b").decode(chat_reply(usage=counts(10, 2, **more)))
    assert reply.usage.charged == charged


def test_hour_long_cache_writes():
    reply = thinking_reply("anthropic")
    reply["usage"]["cache_creation"] = {"ephemeral_1h_input_tokens": 4}
    assert decode("anthropic", reply).usage == Usage(100, 20, 60, 10, 4, 5)


def failed(code):
    return {"status": "failed", "output": [], "error": {"code": code, "message": "No."}}


@pytest.mark.parametrize(
    ("api", "reply", "error"),
    [
        ("chat", {"error": {"message": "Upstream failed.", "code": 502}}, TransientError),
        ("chat", {"error": "busy"}, TransientError),
        ("chat", {"error": {"message": "Slow down.", "code": 429}}, RateLimited),
        ("chat", {"error": {"message": "Add credit.", "code": 402}}, EndpointError),
        ("chat", {"choices": [{"error": {"message": "maximum context length"}}]}, ContextOverflow),
        ("chat", chat_reply("error", content="Half"), TransientError),
        ("chat", chat_reply("insufficient_system_resource"), TransientError),
        ("chat", {"choices": []}, TransientError),
        ("responses", failed("server_error"), TransientError),
        ("responses", failed("rate_limit_exceeded"), RateLimited),
        ("responses", failed("invalid_prompt"), RequestRefused),
        ("responses", failed("content_policy_violation"), ContentFiltered),
        ("responses", {"status": "in_progress", "output": []}, TransientError),
        ("anthropic", {"type": "error", "error": {"type": "overloaded_error"}}, TransientError),
        ("anthropic", {"stop_reason": "schema_enforcement_failed", "content": []}, TransientError),
        (
            "anthropic",
            {"stop_reason": "model_context_window_exceeded", "content": []},
            ContextOverflow,
        ),
    ],
)
def test_failures_inside_a_200(api, reply, error):
    with pytest.raises(ProviderError) as raised:
        decode(api, reply)
    assert type(raised.value) is error


JUNK = [None, True, -1, 1.5, 10**30, float("inf"), "", "x", [], [None], [[]], [{}], {}, {"a": []}]


def spoiled(value):
    """`value` with each of its parts in turn removed or replaced by junk."""
    yield from JUNK
    if isinstance(value, dict | list):
        for key in value if isinstance(value, dict) else range(len(value)):
            without = copy.copy(value)
            del without[key]
            yield without
            for part in spoiled(value[key]):
                changed = copy.copy(value)
                changed[key] = part
                yield changed


@pytest.mark.parametrize("api", APIS)
def test_any_shape_is_a_sound_reply_or_a_transient_error(api):
    speaker, outcomes = wire(api=api), set()
    for shape in spoiled(thinking_reply(api) | {"error": None}):
        try:
            reply = speaker.decode(shape)
        except TransientError:
            outcomes.add("retried")
            continue
        outcomes.add("read")
        texts = (reply.message.content, reply.model, reply.finish, reply.reasoning)
        assert all(text is None or type(text) is str for text in texts)
        for call in reply.message.tool_calls:
            assert {type(call.id), type(call.name), type(call.arguments)} == {str}
        if usage := reply.usage:
            cached = 0 if usage.cached is None else usage.cached
            tokens = (usage.input, usage.output, cached, usage.cache_written, usage.reasoning)
            assert all(type(n) is int and 0 <= n < 2**63 for n in tokens)
        assert body(speaker, answered(reply.message))["model"] == "m"
    assert outcomes == {"read", "retried"}
