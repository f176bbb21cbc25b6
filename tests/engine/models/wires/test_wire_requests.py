"""What goes out, in each wire format."""

import json
import pickle
from collections.abc import Iterator
from dataclasses import asdict, dataclass, replace
from functools import cache

import pytest
from hypothesis import given
from hypothesis import strategies as st
from pydantic import TypeAdapter, ValidationError

from tausweep.errors import UsageError
from tausweep.messages import Message, ToolCall, ToolSchemas
from tausweep.models.providers.configure import endpoint_for
from tausweep.models.providers.endpoint import RequestOptions
from tausweep.models.wires import wire_for
from tests.engine.models.wire_kit import (
    APIS,
    ASK,
    AWKWARD,
    FIND,
    KEY,
    LOOPBACK,
    PARAMETERS,
    TOOLS,
    answered,
    body,
    chat_call,
    chat_reply,
    saying,
    thinking_reply,
    wire,
)
from tests.support import reference_json

DEFAULTS = {"temperature": 0.0, "seed": 7, "tool_choice": "auto"}
EPHEMERAL = {"type": "ephemeral"}
SONNET = "anthropic/claude-sonnet-4-5"


def as_message(entry):
    calls = [ToolCall(**call["function"], id=call["id"]) for call in entry.get("tool_calls", ())]
    fields = {key: entry.get(key) for key in ("role", "content", "tool_call_id", "name")}
    return Message(tool_calls=tuple(calls), **fields)


def test_chat_bodies_equal_the_original_benchmarks():
    recorded = reference_json("tau1/requests.jsonl.gz")
    requests = [exchange["request"] for case in recorded for exchange in case["exchanges"]]
    assert len(requests) > 100
    for request in requests:
        defaults = {"temperature": request.get("temperature")}
        speaker = wire(f"openai/{request['model']}", {"base_url": LOOPBACK}, defaults=defaults)
        messages = [as_message(entry) for entry in request["messages"]]
        assert body(speaker, messages, ToolSchemas(request.get("tools", ()))) == request


@cache
def sdk_type(api):
    if api == "anthropic":
        from anthropic.types.message_create_params import MessageCreateParamsNonStreaming as Params
    elif api == "chat":
        from openai.types.chat.completion_create_params import (
            CompletionCreateParamsNonStreaming as Params,
        )
    else:
        from openai.types.responses.response_create_params import (
            ResponseCreateParamsNonStreaming as Params,
        )
    return TypeAdapter(Params)


def drained(value):
    """Pydantic checks an Iterable only as it is read."""
    if isinstance(value, dict):
        return {key: drained(item) for key, item in value.items()}
    return [drained(item) for item in value] if isinstance(value, list | Iterator) else value


def as_the_sdk_reads(api, sent):
    """Keys that the SDK does not know are dropped, so a comparison shows them."""
    return drained(sdk_type(api).validate_python(sent))


@pytest.mark.parametrize("api", APIS)
@pytest.mark.parametrize("tools", [TOOLS, ()], ids=["tools", "no tools"])
def test_requests_fit_the_vendors_sdk_types(api, tools):
    params = {"max_tokens": 900, "reasoning_effort": "low", "parallel_tool_calls": False}
    model = "anthropic/claude-opus-5" if api == "anthropic" else "openai/gpt-5"
    speaker = wire(model, api=api, params=params, defaults=DEFAULTS, tool_names=False)
    turn = speaker.decode(saying(api, "Hi.") if api == "chat" else thinking_reply(api)).message
    edited = replace(turn, content="Other words.", tool_calls=turn.tool_calls[:1])
    for history in (ASK, AWKWARD, answered(turn), answered(edited)):
        sent = body(speaker, history, tools)
        assert as_the_sdk_reads(api, sent) == sent


@pytest.mark.parametrize("api", APIS)
def test_the_sdk_check_notices_a_wrong_message(api):
    sent = body(wire(api=api))
    sent["input" if api == "responses" else "messages"][-1]["role"] = "customer"
    with pytest.raises(ValidationError):
        as_the_sdk_reads(api, sent)


@pytest.mark.parametrize(
    ("model", "request_", "api", "path"),
    [
        ("openai/gpt-4o", {}, "chat", "/chat/completions"),
        ("openai/gpt-5.2", {}, "chat", "/chat/completions"),
        ("openai/gpt-oss-120b", {}, "chat", "/chat/completions"),
        ("openai/gpt-5.4-mini", {}, "responses", "/responses"),
        ("openai/gpt-6-sol", {"params": {"reasoning_effort": "none"}}, "chat", "/chat/completions"),
        ("openai/gpt-6-sol", {"api": "chat"}, "chat", "/chat/completions"),
        ("openai/o3-pro", {}, "responses", "/responses"),
        ("azure/gpt-5-codex", {}, "responses", "/responses"),
        ("azure/gpt-35-turbo", {}, "chat", "/chat/completions"),
        ("openrouter/openai/gpt-6-sol", {}, "chat", "/chat/completions"),
        ("openai/gpt-4o", {"settings": {"api": "responses"}}, "responses", "/responses"),
        ("vllm/m", {"settings": {"api": "chat"}, "api": "anthropic"}, "anthropic", "/messages"),
        (SONNET, {}, "anthropic", "/v1/messages"),
        (SONNET, {"api": "chat"}, "chat", "/v1/chat/completions"),
    ],
)
def test_the_choice_of_format(model, request_, api, path):
    speaker = wire(model, **request_)
    assert (speaker.api, speaker.path) == (api, path)


AUTO, OLD, NEW = {"type": "auto"}, "2023-06-01", "2026-10-21"
STATELESS = {"store": False, "include": ["reasoning.encrypted_content"]}


def claude(version, **fields):
    return {"tool_choice": AUTO, "max_tokens": 20_000, "anthropic_version": version, **fields}


@pytest.mark.parametrize(
    ("model", "params", "sent"),
    [
        ("openai/gpt-4o", {"max_tokens": 9}, {**DEFAULTS, "max_completion_tokens": 9}),
        ("vllm/qwen", {"max_tokens": 9}, {**DEFAULTS, "max_tokens": 9}),
        ("openai/gpt-4o", {"temperature": None}, {"seed": 7, "tool_choice": "auto"}),
        ("openai/o3", {}, {"seed": 7, "tool_choice": "auto"}),
        ("openai/o3", {"temperature": 0.5}, {**DEFAULTS, "temperature": 0.5}),
        ("openai/gpt-5.2", {"reasoning_effort": "none"}, {**DEFAULTS, "reasoning_effort": "none"}),
        (
            "openai/gpt-6-sol",
            {"reasoning_effort": "high", "max_tokens": 99},
            {"tool_choice": "auto", "reasoning": {"effort": "high"}, "max_output_tokens": 99}
            | STATELESS,
        ),
        ("gemini/gemini-3-pro", {}, {"temperature": 0.0, "tool_choice": "auto"}),
        ("gemini/gemini-3.5-flash", {}, {"temperature": 0.0, "tool_choice": "auto"}),
        ("gemini/gemini-3.5-flash-lite", {}, {"tool_choice": "auto"}),
        ("gemini/gemini-3.8-flash", {"top_p": 0.5}, {"tool_choice": "auto"}),
        ("gemini/gemini-4-argon", {}, {"tool_choice": "auto"}),
        ("openrouter/google/gemini-3.6-flash", {}, {"seed": 7, "tool_choice": "auto"}),
        ("deepseek/deepseek-reasoner", {}, {"seed": 7, "tool_choice": "auto"}),
        ("deepseek/deepseek-chat", {}, DEFAULTS),
        ("ollama/qwen", {"parallel_tool_calls": False}, {"temperature": 0.0, "seed": 7}),
        ("mistral/m", {}, {"temperature": 0.0, "tool_choice": "auto", "random_seed": 7}),
        (
            "openrouter/a/b",
            {"reasoning_effort": "low"},
            {**DEFAULTS, "reasoning": {"effort": "low"}},
        ),
        (SONNET, {}, claude(OLD, temperature=0.0)),
        (SONNET, {"top_p": 0.9}, claude(OLD, top_p=0.9)),
        ("anthropic/claude-sonnet-4-20250514", {}, claude(OLD, temperature=0.0)),
        ("anthropic/claude-3-5-haiku-latest", {}, claude(OLD, temperature=0.0, max_tokens=8192)),
        ("anthropic/claude-opus-4-7", {}, claude(NEW)),
        ("anthropic/claude-fable-5-1", {"max_tokens": None}, claude(NEW)),
        (
            "anthropic/claude-opus-4-6",
            {"reasoning_effort": "max"},
            claude(NEW, thinking={"type": "adaptive"}, output_config={"effort": "max"})
            | {"max_tokens": 64_000},
        ),
        (
            "anthropic/claude-opus-4-6",
            {"reasoning_effort": "high"},
            claude(NEW, thinking={"type": "adaptive"}, output_config={"effort": "high"}),
        ),
        (
            "anthropic/claude-opus-5",
            {"parallel_tool_calls": False},
            claude(NEW, tool_choice={**AUTO, "disable_parallel_tool_use": True}),
        ),
    ],
)
def test_what_is_recorded_is_what_goes_out(model, params, sent):
    speaker = wire(model, params=params, defaults=DEFAULTS)
    assert speaker.sent == {"model": model.split("/", 1)[1], **sent}
    unrecorded = {"messages", "input", "system", "instructions", "tools"}
    unrecorded |= {"cache_control", "prompt_cache_key"}
    fields = {key: value for key, value in body(speaker).items() if key not in unrecorded}
    if speaker.api == "anthropic":
        fields["anthropic_version"] = speaker.headers["anthropic-version"]
    assert fields == speaker.sent


@pytest.mark.parametrize("api", APIS)
def test_tool_settings_go_only_with_tools(api):
    speaker = wire(api=api, params={"parallel_tool_calls": False}, defaults=DEFAULTS)
    assert not {"tools", "tool_choice", "parallel_tool_calls"} & set(body(speaker, tools=()))
    assert "tool_choice" in body(speaker)


def test_extra_fields_override_ours_and_tables_merge():
    extra = {"reasoning": {"summary": "auto"}, "store": True}
    sent = body(wire("openai/gpt-6-sol", params={"reasoning_effort": "low"}, extra=extra))
    assert (sent["reasoning"], sent["store"]) == ({"effort": "low", "summary": "auto"}, True)


def test_a_thinking_budget_gets_room_and_no_temperature():
    extra = {"thinking": {"type": "enabled", "budget_tokens": 30_000}}
    sent = wire(SONNET, defaults=DEFAULTS, extra=extra).sent
    assert sent["max_tokens"] > 30_000
    assert "temperature" not in sent


def test_a_pinned_version_drops_only_the_default_temperature():
    settings = {"anthropic_version": NEW}
    assert wire(SONNET, settings, defaults=DEFAULTS).sent == claude(NEW, model="claude-sonnet-4-5")
    with pytest.raises(UsageError, match=OLD):
        wire(SONNET, settings, params={"temperature": 0.5})


@pytest.mark.parametrize(
    ("extra", "cause"),
    [
        ({"stream": True}, "stream"),
        ({"n": 2}, "one sample"),
        ({"messages": []}, "messages"),
        ({"api_key": KEY}, "key variable"),
        ({"seed": 10**30}, "JSON"),
        ({"thinking": {"type": "enabled", "budget_tokens": 100}}, "at least 1024"),
        ({"thinking": {"type": "enabled", "budget_tokens": 2000}, "max_tokens": 2000}, "less than"),
    ],
)
def test_settings_that_cannot_work_are_refused(extra, cause):
    with pytest.raises(UsageError, match=cause) as refusal:
        wire(SONNET, extra=extra)
    assert KEY not in str(refusal.value)


def test_headers_carry_the_key_as_each_server_reads_it():
    content, bearer = {"Content-Type": "application/json"}, {"Authorization": f"Bearer {KEY}"}
    assert wire("openai/m").headers == content | bearer
    assert wire(SONNET).headers == content | {"anthropic-version": NEW, "x-api-key": KEY}
    assert wire("vllm/m", api="anthropic").headers.items() >= bearer.items()
    own = {"authorization": "Basic abc"}
    assert wire("openai/m", {"headers": own}).headers == content | own
    token = endpoint_for("anthropic", {}, {"ANTHROPIC_AUTH_TOKEN": KEY})
    assert wire_for(token, RequestOptions(model="m")).headers == content | bearer | {
        "anthropic-version": NEW
    }
    assert wire_for(endpoint_for("mock", {}, {}), RequestOptions(model="m")).headers == content
    with pytest.raises(UsageError, match="password"):
        wire("openai/m", {"base_url": "http://me:pw@127.0.0.1:9/v1"})


@pytest.mark.parametrize("api", ["chat", "responses"])
def test_a_cache_key_goes_only_to_hosts_that_take_it(api):
    azure = wire("azure/m", api=api)
    keys = {json.loads(azure.encode(ASK, (), str(n)))["prompt_cache_key"] for n in range(100)}
    assert len(keys) == 4
    for model, settings in [
        ("openai/m", {}),
        ("azure/m", {"base_url": LOOPBACK}),
        ("azure/m", {"cache": False}),
        ("groq/m", {}),
    ]:
        assert "prompt_cache_key" not in body(wire(model, settings, api=api))


@pytest.mark.parametrize("model", [SONNET, "openrouter/anthropic/claude-sonnet-4.5"])
def test_claudes_cache_is_on_by_default(model):
    for marker, extra in [(EPHEMERAL, {}), (hour := {**EPHEMERAL, "ttl": "1h"}, None)]:
        sent = body(wire(model, extra={"cache_control": hour} if extra is None else extra))
        system = sent.get("system") or sent["messages"][0]["content"]
        assert system == [{"type": "text", "text": "Be brief.", "cache_control": marker}]
        assert sent["cache_control"] == marker
    assert b"cache_control" not in wire(model, {"cache": False}).encode(ASK, TOOLS, "")
    assert b"cache_control" not in wire("openrouter/qwen/qwen3").encode(ASK, TOOLS, "")


@pytest.mark.parametrize(
    ("model", "setting", "benchmark", "named"),
    [
        ("mock/m", None, True, True),
        ("mock/m", None, False, False),
        ("mock/m", False, True, False),
        ("mock/m", True, False, True),
        ("gemini/m", None, False, True),
    ],
)
def test_names_on_tool_results(model, setting, benchmark, named):
    sent = body(wire(model, {"tool_names": setting}, tool_names=benchmark), AWKWARD)
    assert ("name" in sent["messages"][5]) is named


def test_chat_histories_suit_each_vendor():
    def messages(model, history=AWKWARD):
        return body(wire(model), history)["messages"]

    turns = [entry for entry in messages("deepseek/m") if entry["role"] == "assistant"]
    assert [turn["reasoning_content"] for turn in turns] == ["", "", ""]
    first, second = messages("gemini/m")[4]["tool_calls"]
    assert "skip_" in first["extra_content"]["google"]["thought_signature"]
    assert "extra_content" not in second
    assert second["function"]["arguments"] == "{}"
    turn, *results = messages("mistral/m")[4:7]
    ids = [call["id"] for call in turn["tool_calls"]]
    assert ids == [result["tool_call_id"] for result in results]
    assert all(len(id_) == 9 and id_.isalnum() for id_ in ids)
    assert messages("openai/m", [Message.assistant()]) == [{"role": "assistant", "content": ""}]


def test_an_awkward_history_in_anthropics_form():
    def text(words):
        return {"type": "text", "text": words}

    sent = body(wire(SONNET), AWKWARD)
    made = sent["messages"][2]["content"][0]["id"]
    use = {"type": "tool_use", "name": "find"}
    assert [(turn["role"], turn["content"]) for turn in sent["messages"]] == [
        ("assistant", [text("Hi! How can I help?")]),
        ("user", [text("Two bookings."), text("B1 and B2, café.")]),
        (
            "assistant",
            [{**use, "id": made, "input": {"id": "B1"}}, {**use, "id": "b", "input": {}}],
        ),
        (
            "user",
            [
                {"type": "tool_result", "tool_use_id": made, "content": "Room 4"},
                {"type": "tool_result", "tool_use_id": "b"},
            ],
        ),
        ("assistant", [text(".")]),
        ("user", [text(".")]),
    ]
    assert "." not in made
    assert sent["tools"] == [
        {"name": "find", "description": FIND["description"], "input_schema": PARAMETERS}
    ]
    resold = body(wire(SONNET, {"base_url": LOOPBACK}), AWKWARD)
    assert resold["messages"] == [{"role": "user", "content": [text(".")]}, *sent["messages"]]
    toolless = body(wire(SONNET), AWKWARD, ())
    assert (toolless["tools"][0]["name"], toolless["tool_choice"]) == ("find", {"type": "none"})


def test_responses_tools_are_never_strict():
    assert body(wire(api="responses"))["tools"] == [{"type": "function", "strict": False, **FIND}]


TEXTS = st.sampled_from([None, "", " \n", "Hello", 'a "b" \\ ]},', "half \ud83d"])
ARGUMENTS = st.sampled_from(["", "{}", "[]", '{"a', '{"a":NaN}', '{"a":"\\ud83d"}', '{"a":1e999}'])
CALLS = st.lists(st.builds(ToolCall, st.just("find"), ARGUMENTS, st.text(max_size=2)), max_size=2)
MESSAGES = st.one_of(
    st.builds(Message, st.sampled_from(["system", "user", "tool"]), TEXTS),
    st.builds(Message, st.just("assistant"), TEXTS, CALLS.map(tuple)),
)


@given(st.lists(MESSAGES, max_size=7), st.sampled_from([TOOLS, ()]))
def test_any_history_gives_stable_json(history, tools):
    for model, api in [(SONNET, "anthropic"), *(("mock/m", api) for api in APIS)]:
        speaker = wire(model, api=api)
        fresh = speaker.encode([replace(message) for message in history], list(tools), "c")
        assert speaker.encode(history, tools, "c") == fresh
        assert speaker.encode(history, tools, "c") == fresh
        sent = json.loads(fresh.decode(), parse_constant=pytest.fail)
        if api == "anthropic":
            roles = [turn["role"] for turn in sent["messages"]]
            assert roles == (["assistant", "user"] * len(roles))[-len(roles) :]
            assert all(turn["content"] for turn in sent["messages"])
            blocks = [block for turn in sent["messages"] for block in turn["content"]]
            assert all(block.get("text", "-").strip() for block in blocks + sent.get("system", []))


@pytest.mark.parametrize("api", APIS)
def test_messages_and_schemas_are_serialised_once(api):
    speaker, message = wire(api=api), Message.user("before")
    tool = {"type": "function", "function": {"name": "before"}}
    schemas, listed = ToolSchemas([tool]), [tool]
    first = speaker.encode([message], schemas, "")
    assert speaker.encode([message], listed, "") == first
    object.__setattr__(message, "content", "after")
    tool["function"]["name"] = "after"
    assert speaker.encode([message], schemas, "") == first
    assert speaker.encode([message], listed, "").count(b"after") == 1


def test_a_sent_message_is_still_plain_data():
    @dataclass(frozen=True)
    class Tagged(Message):
        tag: str = ""

    message = Tagged("user", "Hello.", tag="mine")
    assert body(wire(), [message])["messages"] == [{"role": "user", "content": "Hello."}]
    assert json.loads(json.dumps(asdict(message)))["tag"] == "mine"


def test_a_history_may_go_to_several_formats_in_turn():
    speakers = [*(wire(api=api) for api in APIS), wire("openrouter/anthropic/claude-sonnet-4.5")]
    history = [replace(message) for message in AWKWARD]
    for speaker in speakers * 2:
        assert body(speaker, history) == body(speaker, [replace(each) for each in AWKWARD])


@pytest.mark.parametrize("api", APIS)
def test_reasoning_goes_back_whole_and_only_to_its_origin(api):
    speaker, reply = wire(api=api), thinking_reply(api)
    turn = pickle.loads(pickle.dumps(speaker.decode(reply).message))
    sent = body(speaker, answered(turn))
    if api == "chat":
        assert sent["messages"][2] == reply["choices"][0]["message"]
    elif api == "responses":
        assert sent["input"][1:5] == reply["output"]
    else:
        assert sent["messages"][1]["content"] == reply["content"]
    strangers = [wire("mock/other", api=api), wire("vllm/m", api=api)]
    strangers += [wire(api=other) for other in APIS if other != api]
    for stranger in strangers:
        encoded = stranger.encode(answered(turn), TOOLS, "")
        assert b"Looking." in encoded
        assert b"SEALED" not in encoded
        assert b"Hmm" not in encoded
    relayed = replace(turn, role="user", tool_calls=())
    assert b"Hmm" not in speaker.encode([relayed], (), "")


@pytest.mark.parametrize("api", APIS)
def test_a_changed_copy_wins_over_the_state_it_keeps(api):
    speaker = wire(api=api)
    turn = speaker.decode(thinking_reply(api)).message
    call = ToolCall("find", '{"id":"Z9"}', "made_1")
    encoded = speaker.encode(answered(replace(turn, content="New.", tool_calls=(call,))), TOOLS, "")
    assert all(kept in encoded for kept in (b"SEALED", b"New.", b"Z9"))
    assert encoded.count(b"made_1") == 2
    assert not any(gone in encoded for gone in (b"Looking.", b"B2", b'"c1"', b'"c2"'))
    more = replace(turn, content=None, tool_calls=(*turn.tool_calls, call))
    encoded = speaker.encode(answered(more), TOOLS, "")
    assert b"Looking." not in encoded
    assert encoded.index(b"B2") < encoded.index(b"Z9")


@pytest.mark.parametrize("api", APIS)
def test_a_model_gets_its_own_think_block_back(api):
    speaker = wire(api=api)
    turn = speaker.decode(saying(api, "<think>Plan.</think>Hello.")).message
    assert b"<think>Plan.</think>Hello." in speaker.encode(answered(turn), (), "")
    assert b"Plan." not in wire("mock/other", api=api).encode(answered(turn), (), "")


def test_reasoning_that_cannot_be_looked_up_is_not_sent():
    speaker, reply = wire(api="responses"), thinking_reply("responses")
    del reply["output"][0]["encrypted_content"]
    items = body(speaker, answered(speaker.decode(reply).message))["input"]
    assert [item["type"] for item in items[1:4]] == ["message", "function_call", "function_call"]
    assert not any("id" in item for item in items)


def test_state_that_json_cannot_hold_is_left_behind():
    speaker = wire()
    turn = speaker.decode(chat_reply(content="Hi.", trace=10**40)).message
    assert body(speaker, [turn])["messages"] == [{"role": "assistant", "content": "Hi."}]


def test_null_and_empty_fields_of_a_reply_are_not_echoed():
    speaker = wire()
    reply = chat_reply(content=None, refusal=None, annotations=[], tool_calls=[chat_call(index=0)])
    sent = body(speaker, [speaker.decode(reply).message])
    assert sent["messages"] == [{"role": "assistant", "tool_calls": [chat_call()]}]


def test_numbers_keep_their_spelling_on_the_way_back_to_anthropic():
    arguments = '{"a": 2, "b": 2.0, "c": 123456789012345678901234567890}'
    turn = Message.assistant(None, ToolCall("find", arguments, "c1"))
    assert arguments.encode() in wire(SONNET).encode(answered(turn), TOOLS, "")
