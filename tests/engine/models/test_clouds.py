"""Bedrock, Vertex and Entra: their addresses, bodies, errors, tokens and quota."""

import asyncio
import json
import sys
import threading
from dataclasses import replace

import pytest
from botocore.parsers import create_parser

from tausweep import errors
from tausweep.errors import TransientError, UsageError
from tausweep.messages import Call, Message, Reply, ToolCall, Usage
from tausweep.models.limits.limiter import Limiter
from tausweep.models.limits.reservations import Reservations, as_counted
from tausweep.models.prices import service_of
from tausweep.models.providers import auth
from tausweep.models.providers.classify import classify
from tausweep.models.providers.configure import endpoint_for
from tests.cloud import assert_fits_converse, converse_operation
from tests.engine.models.wire_kit import ASK, AWKWARD, ENVIRON, KEY, TOOLS, answered, body, wire

SONNET = "bedrock/us.anthropic.claude-sonnet-4-5-20250929-v1:0"
LLAMA = "bedrock/meta.llama3-3-70b-instruct-v1:0"
POINT = {"cachePoint": {"type": "default"}}
MADE_UP = answered(Message.assistant(None, ToolCall("find it.", "[1]", "x" * 65)))
THOUGHT = {"reasoningContent": {"reasoningText": {"text": "Hmm.", "signature": "SEALED"}}}
USE = {"toolUse": {"toolUseId": "c1", "name": "find", "input": {"id": "B1"}}}


def reply(*content, stop="end_turn", **more):
    output = {"message": {"role": "assistant", "content": list(content)}}
    return {"output": output, "stopReason": stop, **more}


@pytest.mark.parametrize("model", [SONNET, LLAMA])
@pytest.mark.parametrize("history", [ASK, AWKWARD, AWKWARD[:2], ASK[:1], MADE_UP])
@pytest.mark.parametrize("tools", [TOOLS, ()])
def test_converse_requests_fit_botocores_schema(model, history, tools):
    defaults = {
        "temperature": 0,
        "seed": 1,
        "tool_choice": "required",
        "parallel_tool_calls": False,
    }
    for request in ({}, {"defaults": defaults, "params": {"reasoning_effort": "low"}}):
        sent = body(wire(model, **request), history, tools)
        assert_fits_converse(sent, model.partition("/")[2])
        roles = [turn["role"] for turn in sent["messages"]]
        assert roles == ["user", *["assistant", "user"] * (len(roles) // 2)]
        blocks = [block for turn in sent["messages"] for block in turn["content"]]
        assert all(block.get("text", ".").strip() for block in blocks)
        assert ("toolConfig" in sent) == bool(tools or any("toolUse" in each for each in blocks))
        assert (sent["system"][-1] == blocks[-1] == POINT) == (model == SONNET)


def test_converse_puts_each_field_in_its_place():
    thinking, hour = {"type": "enabled", "budget_tokens": 2000}, {"type": "ephemeral", "ttl": "1h"}
    extra = {"thinking": thinking, "cache_control": hour, "service_tier": "flex"}
    extra |= {"inferenceConfig": {"stopSequences": ["x"]}}
    params = {"top_p": 0.9, "reasoning_effort": "low"}
    sent = body(wire(SONNET, params=params, defaults={"temperature": 0}, extra=extra))
    assert_fits_converse(sent)
    assert sent["inferenceConfig"] == {"maxTokens": 20_000, "topP": 0.9, "stopSequences": ["x"]}
    assert sent["additionalModelRequestFields"] == {"thinking": thinking}
    assert (sent["outputConfig"], sent["serviceTier"]) == ({"effort": "low"}, {"type": "flex"})
    assert sent["system"][-1] == {"cachePoint": {"type": "default", "ttl": "1h"}}
    assert "cachePoint" not in str(body(wire(SONNET, {"cache": False})))
    speaker = wire("bedrock/arn:aws:bedrock:us-west-2:1:inference-profile/p")
    assert speaker.path.endswith("%3Ainference-profile%2Fp/converse")
    assert speaker.headers["Authorization"] == f"Bearer {KEY}"


@pytest.mark.parametrize(
    ("model", "request_", "cause"),
    [
        (SONNET, {"params": {"parallel_tool_calls": False}}, "parallel_tool_calls"),
        (LLAMA, {"extra": {"tool_choice": "none"}}, "tool_choice"),
        (LLAMA, {"extra": {"toolConfig": {}}}, "toolConfig"),
        (LLAMA, {"embeds": True}, "embeddings"),
        ("vertex/gemini-2.5-pro", {"api": "responses"}, "no responses API"),
    ],
)
def test_what_a_cloud_cannot_send_is_refused(model, request_, cause):
    with pytest.raises(UsageError, match=cause):
        wire(model, **request_)


def test_a_converse_reply_is_read_as_botocore_reads_it_and_its_reasoning_goes_back():
    counts = {"inputTokens": 30, "outputTokens": 20, "cacheReadInputTokens": 60}
    counts |= {"cacheWriteInputTokens": 10, "cacheDetails": [{"ttl": "1h", "inputTokens": 4}]}
    content = [THOUGHT, {"text": "Looking."}, USE]
    whole = reply(*content, stop="tool_use", usage=counts, serviceTier={"type": "flex"})
    answer = {"body": json.dumps(whole).encode(), "headers": {}, "status_code": 200}
    parsed = create_parser("rest-json").parse(answer, converse_operation().output_shape)
    assert {key: parsed[key] for key in whole} == whole
    read = (speaker := wire(SONNET)).decode(whole)
    assert (read.message.text, read.reasoning, read.flags) == ("Looking.", "Hmm.", ())
    assert (read.usage, service_of(whole).tier) == (Usage(100, 20, 60, 10, 4), "flex")
    assert body(speaker, answered(read.message))["messages"][1]["content"] == content
    assert body(wire(LLAMA), answered(read.message))["messages"][1]["content"] == content[1:]


@pytest.mark.parametrize(
    ("stop", "flag"),
    [
        ("max_tokens", "truncated"),
        ("guardrail_intervened", "filtered"),
        ("content_filtered", "filtered"),
        ("malformed_tool_use", "unparsed_call"),
        ("malformed_model_output", "unparsed_call"),
    ],
)
def test_converses_endings(stop, flag):
    assert wire(LLAMA).decode(reply({"text": "A"}, stop=stop)).flags == (flag,)


@pytest.mark.parametrize(
    "broken", [{}, {"output": 1}, reply(1), reply({"text": 1}), reply({"toolUse": "find"})]
)
def test_a_broken_converse_reply_is_asked_for_again(broken):
    with pytest.raises(TransientError):
        wire(LLAMA).decode(broken)


@pytest.mark.parametrize(
    ("status", "kind", "message", "error"),
    [
        (429, "Throttling", "Too many tokens, please wait before trying again.", "RateLimited"),
        (429, "Throttling", "Too many tokens per day, please wait.", "ModelError"),
        (429, "ModelNotReady", "Model is not ready.", "Overloaded"),
        (408, "ModelTimeout", "", "TimedOut"),
        (503, "ServiceUnavailable", "", "TransientError"),
        (424, "ModelError", "Unexpected error.", "TransientError"),
        (424, "ModelError", "Model produced invalid sequence as part of ToolUse.", "MalformedCall"),
        (400, "Validation", "Input is too long for requested model.", "ContextOverflow"),
        (400, "Validation", "The provided model identifier is invalid.", "ModelError"),
        (400, "Validation", "Invocation with on-demand throughput isn’t supported.", "ModelError"),
        (400, "Validation", "This model doesn't support tool use.", "ModelError"),
        (400, "Validation", "Value at 'inferenceConfig.topP' failed a constraint", "ModelError"),
        (403, "AccessDenied", "You don't have access to the model.", "ModelError"),
        (403, "ExpiredToken", "", "EndpointError"),
    ],
)
def test_bedrocks_errors(status, kind, message, error):
    headers = {"x-amzn-errortype": f"{kind}Exception:http://internal.test/"}
    raw = json.dumps({"message": message}).encode()
    found = classify(endpoint_for("bedrock", {}, ENVIRON), "m", status, headers, raw)
    assert (type(found), found.certainty != "possible") == (getattr(errors, error), True)


@pytest.mark.parametrize(
    ("name", "region", "host"),
    [
        ("bedrock", " EU-West-1 ", "bedrock-runtime.eu-west-1.amazonaws.com"),
        ("vertex", None, "aiplatform.googleapis.com"),
        ("vertex", "eu", "aiplatform.eu.rep.googleapis.com"),
        ("vertex", "us-east5", "us-east5-aiplatform.googleapis.com"),
    ],
)
def test_a_region_picks_the_host(name, region, host):
    endpoint = endpoint_for("lab", {"preset": name, "region": region}, ENVIRON)
    assert (endpoint.urls, endpoint.hosted, endpoint.key) == ((f"https://{host}",), True, KEY)


@pytest.mark.parametrize(
    ("preset", "host"),
    [("bedrock", "lab.us-west-2.elb.amazonaws.com"), ("vertex", "storage.googleapis.com")],
)
def test_a_clouds_credentials_go_to_no_other_host(preset, host):
    endpoint = endpoint_for("lab", {"preset": preset, "base_url": f"https://{host}"}, ENVIRON)
    assert (endpoint.key, endpoint.login) == (None, None)


@pytest.mark.parametrize(
    ("name", "settings", "unset", "cause"),
    [
        ("bedrock", {}, "AWS_REGION", "set AWS_REGION"),
        ("bedrock", {"region": "a.test/"}, "", "not a region"),
        ("bedrock", {}, "AWS_BEARER_TOKEN_BEDROCK", "aws sso login"),
        ("vertex", {}, "GOOGLE_CLOUD_PROJECT", "set GOOGLE_CLOUD_PROJECT"),
        ("vertex", {}, "VERTEX_ACCESS_TOKEN", "gcloud auth"),
        ("azure", {}, "AZURE_OPENAI_API_KEY", "az login"),
        ("openai", {"region": "eu"}, "", "no use for a region"),
        ("vertex", {"scope": "s"}, "", "no use for a scope"),
    ],
)
def test_what_a_cloud_lacks_is_said_before_the_run(name, settings, unset, cause):
    with pytest.raises(UsageError, match=cause):
        endpoint_for(name, settings, ENVIRON | {unset: ""})


def test_a_missing_library_names_its_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "azure.identity", None)
    with pytest.raises(UsageError, match=r"set AZURE_OPENAI_API_KEY .*tausweep\[azure\]"):
        endpoint_for("azure", {}, ENVIRON | {"AZURE_OPENAI_API_KEY": ""})


def test_claude_on_vertex_has_its_version_in_the_body_and_its_blocks_marked():
    speaker = wire("vertex/claude-sonnet-4-5@20250929", defaults={"temperature": 0})
    sent = body(speaker, AWKWARD)
    assert {*sent} == {
        "anthropic_version",
        "max_tokens",
        "temperature",
        "system",
        "messages",
        "tools",
    }
    assert (sent["anthropic_version"], sent["messages"][0]["role"]) == ("vertex-2023-10-16", "user")
    assert sent["messages"][-1]["content"][-1]["cache_control"] == {"type": "ephemeral"}
    assert {*speaker.headers} == {"Content-Type", "Authorization"}
    assert body(wire("vertex/claude-opus-4-7"))["anthropic_version"] == "2026-10-21"
    assert body(wire("vertex/gemini-2.5-pro"))["model"] == "google/gemini-2.5-pro"


async def test_a_token_is_renewed_ahead_off_the_loop_and_once_for_all(monkeypatch):
    now, threads, broken, hidden = [0.0], [], [], set()

    def tokens(endpoint):
        while not broken:
            threads.append(threading.current_thread())
            yield auth.Token((f"t{len(threads)}",), now[0] + 3600, None)
        raise OSError("signed out")

    async def at(moment):
        now[0] = moment
        given = await asyncio.gather(*(credentials.token() for _ in range(50)))
        await credentials._renewal
        return {token.secrets[0] for token in given}

    monkeypatch.setitem(auth._LIBRARIES, "aws", auth._LIBRARIES["aws"]._replace(tokens=tokens))
    monkeypatch.setattr(auth, "time", type("Clock", (), {"time": lambda: now[0]}))
    endpoint = replace(endpoint_for("bedrock", {}, ENVIRON), login="aws")
    credentials = auth.Credentials(endpoint, hidden)
    assert [await at(moment) for moment in (0, 3000, 3400, 3401)] == [{"t1"}] * 3 + [{"t2"}]
    broken.append(True)
    assert await at(6900) == {"t2"}
    with pytest.raises(TransientError, match=r"signed out.*aws sso login"):
        await at(7001)
    broken.clear()
    assert (await at(7002), hidden) == ({"t3"}, {"t1", "t2", "t3"})
    assert threading.current_thread() not in threads


@pytest.mark.parametrize(("cap", "at_once"), [(20_000, 4), (2000, 20), (200_000, 1)])
async def test_bedrocks_quota_holds_back_each_requests_cap(cap, at_once):
    quota = Reservations(Limiter(endpoint_for("bedrock", {"tpm": 100_000}, ENVIRON)))
    flying, peaks = set(), []

    async def attempt():
        flying.add(asyncio.current_task())
        await asyncio.sleep(0)
        peaks.append(len(flying))
        flying.remove(asyncio.current_task())

    call = Call("agent", Reply(Message("assistant"), None), 0)
    sent = {"max_tokens": cap}
    await asyncio.gather(*(quota.around(attempt, call, 10_000, sent) for _ in range(30)))
    assert (max(peaks), len(peaks)) == (at_once, 30)


def test_bedrock_counts_claudes_output_five_times_and_no_cache_reads():
    assert as_counted(SONNET, Usage(100, 20, 60)) == Usage(40, 100, 0)
    assert as_counted(LLAMA, Usage(100, 20)) == Usage(100, 20, 0)
