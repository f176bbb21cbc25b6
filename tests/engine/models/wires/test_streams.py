"""From events to the reply that would have come whole."""

import json
import random

import pytest

from tausweep.errors import ProviderError, TransientError
from tausweep.models.bodies import parse_body
from tausweep.models.streams import ASSEMBLERS, to_events
from tausweep.models.streams.events import framed
from tests.engine.models.wire_kit import APIS, saying, thinking_reply, wire

ODD_TEXT = 'Café 😀\r\n\ndata: [DONE]\n\n"error" \u2028 ' * 3


def assembled(api, *chunks):
    assembler = ASSEMBLERS[api]()
    for chunk in chunks:
        assembler.feed(chunk)
    return parse_body(assembler.body())


def cut_anywhere(raw, rng):
    cuts = sorted(rng.sample(range(len(raw)), rng.choice([1, 10, len(raw) // 3, len(raw)])))
    return [raw[start:end] for start, end in zip([0, *cuts], [*cuts, len(raw)], strict=True)]


def chat_stream(*deltas):
    choices = [*({"delta": delta} for delta in deltas), {"delta": {}, "finish_reason": "stop"}]
    return [*(framed({"choices": [choice]}) for choice in choices), b"data: [DONE]\n\n"]


SPELLINGS = {
    "plain": lambda raw: raw,
    "CRLF": lambda raw: raw.replace(b"\n", b"\r\n"),
    "no space": lambda raw: raw.replace(b"data: {", b"data:{"),
    "comments": lambda raw: raw.replace(b"\n\n", b'\n: hi\n\n: data: {"error":1}\n\n\nid: 1\n'),
    "pings": lambda raw: raw.replace(b"\n\n", b'\n\nevent: ping\ndata: {"type":"ping"}\n\n'),
    "several lines": lambda raw: raw.replace(b"data: {", b"data: {\ndata: "),
    "raw UTF-8": lambda raw: raw.replace(rb"\u00e9", "é".encode()),
}


@pytest.mark.parametrize("spelling", SPELLINGS)
@pytest.mark.parametrize("api", APIS)
def test_a_stream_cut_anywhere_decodes_as_the_whole_reply(api, spelling):
    rng, speaker = random.Random(0), wire(api=api)
    for whole in (thinking_reply(api), saying(api, ODD_TEXT)):
        raw = SPELLINGS[spelling](b"".join(to_events(api, whole)))
        for _ in range(6):
            ours = speaker.decode(assembled(api, *cut_anywhere(raw, rng)))
            expected = speaker.decode(whole)
            assert ours == expected
            assert speaker.serialise(ours.message) == speaker.serialise(expected.message)


@pytest.mark.parametrize("api", APIS)
def test_a_stream_that_stops_early_is_never_a_reply(api):
    raw = b"".join(to_events(api, thinking_reply(api))).removesuffix(b"data: [DONE]\n\n")
    ends = [at + 2 for at in range(len(raw) - 2) if raw.startswith(b"\n\n", at)]
    for end in (*ends, *range(0, len(raw), 37)):
        with pytest.raises(TransientError, match="ended before"):
            assembled(api, raw[:end])
    with pytest.raises(TransientError, match="ended before"):
        assembled(api, raw[: ends[3]], b"data: [DONE]\n\n")


@pytest.mark.parametrize(
    ("api", "error", "kind"),
    [
        ("chat", 'data: {"error":{"code":502,"message":"Gone"}}', "TransientError"),
        ("chat", 'data: {"choices":[{"delta":{},"error":{"code":429}}]}', "RateLimited"),
        ("chat", 'data: {"choices":[{"finish_reason":"error"}],"usage":{"a":1}}', "TransientError"),
        ("responses", 'data: {"type":"error","code":"rate_limit_exceeded"}', "RateLimited"),
        ("responses", 'data: {"type":"response.failed","response":{}}', "TransientError"),
        ("anthropic", 'data: {"type":"error","error":{"type":"rate_limit_error"}}', "RateLimited"),
        ("anthropic", 'event: error\ndata: {"message":"error parsing tool call"}', "MalformedCall"),
        *((api, f"data: {junk}", "TransientError") for api in APIS for junk in ("[1]", "{", "7")),
    ],
)
def test_an_error_midway_is_classified_like_any_other(api, error, kind):
    begun = to_events(api, thinking_reply(api))[:4]
    with pytest.raises(ProviderError) as raised:
        wire(api=api).decode(assembled(api, *begun, f"{error}\n\n".encode()))
    assert type(raised.value).__name__ == kind
    assert "ended before" not in str(raised.value)


@pytest.mark.parametrize("api", APIS)
def test_events_of_the_wrong_shape_raise_only_provider_errors(api):
    rng, events = random.Random(1), to_events(api, thinking_reply(api))

    def spoiled(value):
        if rng.random() < 0.03:
            return rng.choice([None, 1, "x", [], [1], {}, {"a": 1}])
        if isinstance(value, dict):
            return {key: spoiled(each) for key, each in value.items()}
        return [*map(spoiled, value)] if isinstance(value, list) else value

    parsed = [json.loads(each.partition(b"data:")[2]) for each in events if b"[DONE]" not in each]
    refused = 0
    for _ in range(200):
        try:
            wire(api=api).decode(assembled(api, *(framed(spoiled(each)) for each in parsed)))
        except ProviderError:
            refused += 1
    assert 0 < refused < 200


@pytest.mark.parametrize("index", [{}, {"index": 0}], ids=["no index", "one index"])
def test_calls_are_told_apart_by_their_ids(index):
    pieces = [
        {"id": "a", "function": {"name": "find", "arguments": '{"id"'}},
        {"id": "a", "function": {"name": "find", "arguments": ":1}"}},
        {"extra_content": {"google": {"thought_signature": "SEALED"}}},
        {"id": "b", "function": {"name": "find", "arguments": "{}"}},
    ]
    events = chat_stream({"content": ""}, *({"tool_calls": [each | index]} for each in pieces))
    message = assembled("chat", *events)["choices"][0]["message"]
    assert message["content"] is None
    assert message["tool_calls"] == [
        {"id": "a", "function": {"name": "find", "arguments": '{"id":1}'}, **pieces[2]},
        pieces[3],
    ]


def test_blocks_of_reasoning_are_joined_up_to_their_signatures():
    parts = [{"text": "a"}, {"text": "b", "signature": ""}, {"signature": "S"}, {"text": "c"}]
    deltas = [{"reasoning_details": [{"type": "reasoning.text", **part}]} for part in parts]
    message = assembled("chat", *chat_stream(*deltas))["choices"][0]["message"]
    assert message["reasoning_details"] == [
        {"type": "reasoning.text", "text": "ab", "signature": "S"},
        {"type": "reasoning.text", "text": "c"},
    ]


def test_content_may_be_parts_and_then_text_with_a_character_cut_in_two():
    thoughts = [[{"type": "thinking", "thinking": [{"type": "text", "text": t}]}] for t in "ab"]
    deltas = [{"content": each} for each in ("", *thoughts, "Hi \ud83d", "\ude00")]
    reply = wire().decode(assembled("chat", *chat_stream(*deltas)))
    assert (reply.reasoning, reply.message.content) == ("ab", "Hi 😀")


def test_a_call_that_the_cap_cut_off_is_not_repaired():
    call = {"type": "tool_use", "id": "c", "name": "find", "input": '{"id": "B'}
    events = to_events("anthropic", {"stop_reason": "max_tokens", "content": [call]})
    reply = wire(api="anthropic").decode(assembled("anthropic", *events))
    assert (reply.message.tool_calls[0].arguments, reply.flags) == ('{"id": "B', ("truncated",))


def test_finished_items_stand_in_for_an_empty_output():
    whole = thinking_reply("responses")
    last = framed({"type": "response.completed", "response": whole | {"output": []}})
    assert assembled("responses", *to_events("responses", whole)[:-1], last) == whole


@pytest.mark.parametrize("api", APIS)
def test_the_opening_events_are_not_the_first_token(api):
    assembler, events = ASSEMBLERS[api](), to_events(api, saying(api, "Hello"))
    assembler.feed(events[0])
    assert assembler.first_token is None
    assembler.feed(b"".join(events[1:3]))
    assert assembler.first_token
