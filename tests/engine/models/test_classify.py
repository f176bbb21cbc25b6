"""Whose failure each provider's error is."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tausweep.errors import (
    CapReached,
    ContentFiltered,
    ContextOverflow,
    Declined,
    EndpointError,
    MalformedCall,
    ModelError,
    Overloaded,
    ProviderError,
    RateLimited,
    RequestRefused,
    TimedOut,
    TransientError,
)
from tausweep.models.providers.classify import classify, classify_inside
from tausweep.models.providers.configure import endpoint_for
from tests.engine.models.wire_kit import ENVIRON, KEY

ENDPOINT = endpoint_for("openai", {}, ENVIRON)


def error(message="No.", **fields):
    return {"error": {"message": message, **fields}}


def judge(status, body, headers=None, endpoint=ENDPOINT):
    raw = body if isinstance(body, bytes) else json.dumps(body).encode()
    return classify(endpoint, "gpt-x", status, headers or {}, raw)


def gemini_quota(quota):
    details = [{"violations": [{"quotaId": quota}]}, {"retryDelay": "17s"}]
    return [error("You exceeded your current quota.", code=429, details=details)]


ECHO = {"loc": ["body", "messages", 3], "msg": "Field required", "input": "prompt is too long"}
CASES = {
    EndpointError: [
        (429, error(code="insufficient_quota")),
        (429, error(code="project_spend_limit_exceeded")),
        (429, error(details={"error_code": "enforced_spend_limit_reached"})),
        (400, error("Your credit balance is too low.", type="invalid_request_error")),
        (402, b""),
        (429, gemini_quota("GenerateRequestsPerDayPerProject")),
        (401, b"Unauthorized"),
        (403, b"<html><h1>Forbidden</h1></html>"),
        (400, [error("API key not valid. Please pass a valid API key.", code=400)]),
        (307, b""),
        (400, error("Budget has been exceeded! Current cost: 10.1", type="budget_exceeded")),
        (429, error(type="insufficient_balance_error")),
        (429, [error("Your project has exceeded its monthly spending cap.")]),
        (429, [error("Your prepayment credits are depleted.")]),
        (429, error("余额不足", code="1113")),
        (400, error(code="Arrearage")),
        (403, error("Your team has used all available credits.")),
        (407, b""),
    ],
    ModelError: [
        (404, error("The model `gpt-x` does not exist.", code="model_not_found")),
        (403, error("This project has no access.", code="model_not_found")),
        (404, error("model: gpt-x", type="not_found_error")),
        (404, error(code="DeploymentNotFound")),
        (429, gemini_quota("GenerateRequestsPerDayPerProjectPerModel-FreeTier")),
        (403, error(code=403, availability={"code": "region_restricted", "retryable": False})),
        (500, error("Jinja Exception: Conversation roles must alternate user/assistant")),
        (500, error("Jinja Exception: System role not supported")),
        (400, error("max_tokens is too large: 99999. It supports at most 16384 completion tokens")),
        (400, error("Range of max_tokens should be [1, 8192]")),
        (400, error("budget_tokens exceeds max_tokens")),
        (404, {"detail": "Not Found"}),
        (400, error("gpt-x is not a valid model ID", code=400)),
        (400, {"object": "error", "message": "auto needs --enable-auto-tool-choice to be set"}),
        (500, error("tools param requires --jinja flag", code=500)),
        (400, {"error": "library/gemma does not support tools"}),
        (400, error("Unsupported value.", param="temperature")),
        (400, error("temperature: Extra inputs are not permitted")),
        (400, error("max_tokens: 99999 > 64000, the most allowed")),
        (422, {"detail": [{"loc": ["body", "x"], "msg": "Extra inputs are not permitted"}]}),
    ],
    ContextOverflow: [
        (400, error("maximum context length is 16384 tokens")),
        (400, error(code="context_length_exceeded", param="messages")),
        (400, error("prompt is too long: 210000 tokens > 200000 maximum")),
        (400, error("input length and `max_tokens` exceed context limit")),
        (400, [error("The count exceeds the maximum number of tokens allowed (1048576).")]),
        (400, {"object": "error", "message": "It is longer than the model's context length"}),
        (400, error(metadata={"error_type": "context_length_exceeded"})),
        (400, error("Provider returned error", metadata={"raw": "prompt is too long"})),
        (500, error(type="exceed_context_size_error")),
        (400, error("Input length (9001 tokens) exceeds the maximum allowed length (8186 tokens)")),
        (400, error("Range of input length should be [1, 8192]")),
        (400, error("Input is too long for requested model")),
        (400, error("The total length of all messages is too long")),
        (400, {"error": "the model is loaded with context length of only 8192 tokens"}),
        (400, error("This model's maximum prompt length is 131072 but the request has more")),
        (400, error("Your request exceeded model token limit: 262144")),
        (400, error("Prompt exceeds max length", code="1261")),
        (400, error("Input tokens exceed the configured limit of 272000 tokens.")),
        (400, error("The prompt (9001) is longer than the maximum model length of 8192.")),
        (400, error("the request exceeds the available context size, try increasing it")),
        (400, error("However, the model's context length is only 8192 tokens")),
        (413, error("Prompt too long")),
    ],
    MalformedCall: [
        (400, error(code="tool_use_failed")),
        (500, error('error parsing tool call: raw=\'{"why":"prompt is too long"}]\', err=x')),
        (500, error("Failed to parse input at pos 31: insufficient funds</tool_call>")),
        (500, error("The output does not match the expected peg-native format")),
        (500, error("unexpected tokens remaining in message header: to=functions.x")),
        (400, error("Unexpected token 12606 while expecting start token 200006")),
        (500, error("Unable to parse the function call")),
    ],
    CapReached: [
        (400, error("Could not finish because max_tokens or model output limit was reached.")),
        (400, error(code=400, metadata={"error_type": "max_tokens_exceeded"})),
    ],
    Overloaded: [
        (500, error("Context size has been exceeded.")),
        (429, error(code=429, availability={"code": "capacity_exhausted", "retryable": True})),
        (404, error("No endpoints for this model", code=404, availability={"retryable": True})),
    ],
    TimedOut: [(504, error()), (524, b"<html>A timeout occurred</html>")],
    ContentFiltered: [
        (400, error(code="content_filter", param="prompt")),
        (400, error(code="invalid_prompt")),
        (400, error(code="cyber_policy")),
        (400, error(code="data_inspection_failed")),
        (400, error("敏感内容", code="1301")),
        (400, error("敏感内容", code=1301)),
        (400, error(code=400, metadata={"error_type": "refusal"})),
        (400, error("Output blocked by content filtering policy")),
        (403, error(code=403, metadata={"reasons": ["violence"]})),
    ],
    RequestRefused: [
        (413, b"<html>Too Large</html>"),
        (429, error("Request too large for gpt-x on tokens per min", code="rate_limit_exceeded")),
        (404, error("Item rs_1 not found. Items are not persisted when `store` is false.")),
        (500, error("Failed to parse tool call arguments as JSON")),
        (400, error("messages.3: `tool_use` ids were found without `tool_result` blocks")),
        (400, error("messages.1.content.0.cache_control: Extra inputs are not permitted")),
        (400, error("A tool message must answer a call.", param="messages.[3].role")),
        (422, {"detail": [ECHO]}),
        (400, b""),
        (400, error(code=400, metadata={"error_type": "invalid_prompt"})),
        (400, {"error_type": "invalid_request", **error(code="invalid_prompt")}),
        (400, error("Invalid 'messages[3].tool_calls[0].id': string too long.")),
        (413, error("Input tokens per minute exceed the limit of 6000.")),
        (400, error("Failed to parse the tool call in message 3")),
    ],
    RateLimited: [
        (429, error("Rate limit reached. Lower max_tokens.", code="rate_limit_exceeded")),
        (429, gemini_quota("GenerateRequestsPerMinutePerProject")),
        (429, b""),
        (429, error("Input tokens exceed your limit of 30000 per minute.")),
        (503, error("Slow Down")),
        (402, error(metadata={"reason": "in_flight_budget_exhausted"})),
    ],
    TransientError: [
        *[(status, error()) for status in (408, 409, 500, 502, 503, 529)],
        (502, b"<html><body>Bad gateway</body></html>"),
        (503, error("Loading model")),
        (500, error("context deadline exceeded")),
        (500, error("failed to parse JSON")),
        (503, error(code="content_filter_error")),
        (500, b"[" * 100_000),
        (500, b"\xff\xfe\x00"),
    ],
}


@pytest.mark.parametrize(
    ("kind", "status", "body"),
    [(kind, *case) for kind, cases in CASES.items() for case in cases],
    ids=lambda value: getattr(value, "__name__", str(value)[:40]),
)
def test_each_error_has_its_owner(kind, status, body):
    assert type(judge(status, body)) is kind


def test_the_wait_comes_from_headers_details_or_words():
    assert judge(429, error("Try again in 9s."), {"retry-after": "2"}).wait == 2
    assert judge(429, error("Please try again in 41.724s.")).wait == 41.724
    assert judge(429, gemini_quota("PerMinute")).wait == 17
    assert judge(503, b"", {"retry-after": "3"}).wait == 3
    assert judge(429, error()).wait is None


def test_the_server_may_say_whether_to_retry():
    assert type(judge(400, error(), {"x-should-retry": "true"})) is TransientError
    assert type(judge(500, error(), {"x-should-retry": "false"})) is RequestRefused
    assert type(judge(429, error(), {"x-should-retry": "false"})) is Declined


@pytest.mark.parametrize(
    ("preset", "status", "body", "kind"),
    [
        ("ollama", 500, error("failed to parse JSON: unexpected end"), MalformedCall),
        ("ollama", 500, error("empty function name"), MalformedCall),
        ("ollama", 500, error("XML syntax error on line 3"), MalformedCall),
        ("vllm", 400, error(code="invalid_prompt"), RequestRefused),
    ],
)
def test_vague_words_count_only_from_their_own_server(preset, status, body, kind):
    assert type(judge(status, body, endpoint=endpoint_for(preset, {}, {}))) is kind


@pytest.mark.parametrize(
    ("body", "kind"),
    [
        (error("error parsing tool call: raw='{'"), MalformedCall),
        (error("Input is too long for requested model"), ContextOverflow),
        (error(code="cyber_policy"), ContentFiltered),
        ({"error_type": "invalid_request", **error(code="invalid_prompt")}, RequestRefused),
        ({"base_resp": {"status_code": 1008, "status_msg": "insufficient balance"}}, EndpointError),
    ],
)
def test_an_error_inside_a_200_has_the_same_owner(body, kind):
    assert type(classify_inside(ENDPOINT, "gpt-x", body)) is kind


def test_messages_give_cause_quote_and_remedy():
    assert str(judge(401, error(f"Incorrect key {KEY}."))) == (
        "Endpoint 'openai' rejected the key (HTTP 401: \"Incorrect key ***.\"). "
        "Set OPENAI_API_KEY to a valid key."
    )
    flags = error('"auto" requires --enable-auto-tool-choice and --tool-call-parser to be set')
    assert "with --enable-auto-tool-choice and --tool-call-parser." in str(judge(400, flags))
    assert "OPENAI_BASE_URL" in str(judge(301, b""))


def test_a_quote_is_short_plain_and_holds_no_part_of_a_key():
    for padding in range(215, 240):
        assert KEY[:5] not in str(judge(401, error("x" * padding + KEY)))
    told = str(judge(500, b"\x1b[2J<p>down\r\n" + b"and out " * 3_000_000))
    assert told.isprintable()
    assert len(told) < 400
    dummy = endpoint_for("openai", {}, {"OPENAI_API_KEY": "x"})
    assert "context" in str(judge(400, error("maximum context length"), endpoint=dummy))


FIELDS = st.sampled_from(["error", "message", "code", "param", "details", "detail", "metadata"])
SHAPES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=5),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(FIELDS, inner, max_size=4),
    max_leaves=8,
)


@given(st.sampled_from([204, 302, 400, 403, 404, 429, 500]), SHAPES)
def test_any_body_gets_a_printable_verdict(status, body):
    verdict = judge(status, body)
    assert isinstance(verdict, ProviderError)
    assert f"HTTP {status}" in str(verdict)
