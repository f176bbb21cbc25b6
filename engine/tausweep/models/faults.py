"""Whose failure a provider's error is. The body decides first, and the status second."""

import json
import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from tausweep.errors import (
    ContentFiltered,
    ContextOverflow,
    EndpointError,
    MalformedCall,
    ModelError,
    ProviderError,
    RateLimited,
    RequestRefused,
    TransientError,
)
from tausweep.messages import Json
from tausweep.models.endpoint import Endpoint
from tausweep.models.headers import retry_after
from tausweep.models.presets import preset_of, secrets
from tausweep.text import printable

_PARSED_BYTES, _READ_CHARACTERS, _QUOTED_CHARACTERS = 1 << 20, 4000, 240


def _any_of(*patterns: str) -> re.Pattern[str]:
    return re.compile("|".join(patterns), re.IGNORECASE)


# "Exceeded your current quota" is absent on purpose: Gemini says it of ordinary throttling.
_NO_MONEY = _any_of(
    "insufficient_quota|credit_balance_exhausted|billing_not_active|organization_on_hold",
    "usage_limit_exceeded|spend_limit_(exceeded|reached)",
    "credit balance is too low|reached your specified",
)
_BAD_KEY = _any_of("API key not valid|pass a valid API key|API key expired|invalid_api_key")
_OVERFLOW = _any_of(
    "context_length_exceeded|exceed_context_size_error|maximum context length",
    "exceeds the context window|input tokens exceed the configured limit",
    "prompt (is )?too long|exceed context limit|exceeds the maximum number of tokens allowed",
    "context length is only|longer than the (model's context|maximum model) length",
    "exceeds the available context size|reduce the length of the messages",
    r"`inputs` tokens \+ `max_new_tokens`|max_tokens must be at least 1, got -",
)
_FILTERED = _any_of(
    "content_filter|content_policy_violation|invalid_prompt|bio_policy",
    "misalignment_policy_violation|content filtering policy|content exists risk",
)
_OVER_ALLOWANCE = _any_of("request too large|request_too_large")
_BAD_HISTORY = _any_of("items are not persisted|failed to parse tool call")
_MALFORMED_CALL = _any_of("tool_use_failed")
_SERVER_FLAG = re.compile("--(?:enable-auto-tool-choice|tool-call-parser|jinja)")
_NO_TOOLS = _any_of("does not support tools|support tool use|tool calling.? is not supported")
_NO_MODEL = _any_of(
    "model_not_found|DeploymentNotFound|model_decommissioned|invalid_model|model_not_available",
    r"not a valid model ID|(invalid|unknown) model|model not exist",
    r"model \S{1,200} (does not exist|not found)",
)
_ABOUT_HISTORY = _any_of(r"\b(messages|input|contents)(\.\d|\[\d|\W{1,4}\d)|param=(messages|input)")
_ABOUT_PARAMETER = _any_of(
    r"param=\w|(unsupported|unknown)[ _](parameter|value)|unrecognized request argument",
    r"unknown name|extra inputs are not permitted|extra_forbidden|property \S{1,80} is unsupported",
    r"\b(temperature|top_[pk]|max_(completion_|output_)?tokens|reasoning[_.]effort|seed)\b",
    r"\b(tool_choice|parallel_tool_calls|budget_tokens|output_config|service_tier)\b",
    r"cache_control|anthropic-(version|beta)|thinking\.type|adaptive thinking|effort parameter",
    r"\btools(\.\d|\[\d)",
)
_STATUS_OF_CODE = {
    "invalid_request_error": 400,
    "authentication_error": 401,
    "billing_error": 402,
    "permission_error": 403,
    "not_found_error": 404,
    "rate_limit_error": 429,
    "rate_limit_exceeded": 429,
}


@dataclass(frozen=True)
class _Fault:
    """An error reply, whatever shape it came in."""

    endpoint: Endpoint
    model: str
    status: int
    error: Json
    signs: str
    """The codes and the message, for matching."""
    quote: str

    def shows(self, pattern: re.Pattern[str]) -> bool:
        return pattern.search(self.signs) is not None

    def told(self, cause: str, remedy: str = "") -> str:
        return f"Endpoint {self.endpoint.name!r} {cause} ({self.quote}). {remedy}".rstrip()


def classify(
    endpoint: Endpoint, model: str, status: int, headers: Mapping[str, str], body: bytes
) -> ProviderError:
    """The error to raise for a reply that is not a 200."""
    try:
        parsed = json.loads(body[:_PARSED_BYTES])
    except (ValueError, RecursionError):
        page = body[: 4 * _READ_CHARACTERS].decode(errors="replace")
        parsed = re.sub("<[^<>]*>", " ", page)
    return _judge(_read(endpoint, model, status, _error_in(parsed)), headers)


def classify_inside(endpoint: Endpoint, model: str, body: Json) -> ProviderError:
    """The error to raise for a failure that is reported inside a 200."""
    error = _error_in(body)
    code = str(error.get("code"))
    status = _STATUS_OF_CODE.get(code) or _STATUS_OF_CODE.get(str(error.get("type")), 200)
    if re.fullmatch("[45][0-9][0-9]", code):
        status = int(code)
    return _judge(_read(endpoint, model, status, error), {})


def _error_in(body: Any) -> Json:
    if isinstance(body, list) and body:
        body = body[0]
    if not isinstance(body, dict):
        return {"message": body}
    error = body.get("error")
    if isinstance(error, dict):
        return error
    return {**body, "message": body.get("message") or error or body.get("detail")}


def _part(error: Json, key: str) -> Json:
    part = error.get(key)
    return part if isinstance(part, dict) else {}


def _words(message: Any) -> str:
    """A message as text. A validator's report loses its echo of our request."""
    if isinstance(message, dict):
        message = message.get("detail") or message.get("message") or [message]
    if isinstance(message, list):
        problems = [item for item in message[:5] if isinstance(item, dict) and "msg" in item]
        return "; ".join(f"{item.get('loc')} {item['msg']}" for item in problems)
    return message if isinstance(message, str) else ""


def _read(endpoint: Endpoint, model: str, status: int, error: Json) -> _Fault:
    metadata = _part(error, "metadata")
    # OpenRouter's own message is only "Provider returned error"; `raw` has the provider's.
    message = f"{_words(error.get('message'))} {_words(metadata.get('raw'))}"
    codes = [error.get("code"), error.get("type"), _part(error, "details").get("error_code")]
    codes += [metadata.get("error_type"), metadata.get("provider_code")]
    named = " ".join(code for code in codes if isinstance(code, str))
    param = f"param={error['param']}" if isinstance(error.get("param"), str) else ""
    signs = " ".join(text[:_READ_CHARACTERS] for text in (named, param, message))
    said = message.strip() or named
    # Before it is shortened, since half a key would no longer be recognised.
    for secret in secrets(endpoint):
        said = re.sub(_standing_alone(secret), "***", said)
    said = printable(" ".join(said[:_READ_CHARACTERS].split()))
    if len(said) > _QUOTED_CHARACTERS:
        said = said[:_QUOTED_CHARACTERS] + "…"
    quote = f'HTTP {status}: "{said}"' if said else f"HTTP {status}"
    return _Fault(endpoint, model, status, error, signs, quote)


def _standing_alone(secret: str) -> str:
    """A dummy key such as `x` is not to be found inside every word."""
    return re.escape(secret) if len(secret) >= 8 else rf"(?<!\w){re.escape(secret)}(?!\w)"


def _details(fault: _Fault) -> str:
    """Gemini's `details`, which name the quota and the wait."""
    details = fault.error.get("details")
    return str(details)[:_READ_CHARACTERS] if isinstance(details, list) else ""


def _judge(fault: _Fault, headers: Mapping[str, str]) -> ProviderError:
    delay = re.search(r"'retryDelay': '([^']*)'", _details(fault))
    wait = retry_after(headers, f"retry in {delay[1]}" if delay else fault.signs)
    if "in_flight_budget_exhausted" in f"{fault.signs} {_part(fault.error, 'metadata')}":
        return RateLimited(fault.told("has too much credit reserved by requests in flight"), wait)
    if known := _of_account(fault) or _of_conversation(fault) or _of_setup(fault):
        return known
    if fault.status == 429:
        return RateLimited(fault.told("is limiting the rate"), wait)
    passing = fault.status in (408, 409, 425, 498, 499) or not 400 <= fault.status < 500
    if {"true": True, "false": False}.get(headers.get("x-should-retry", ""), passing):
        return TransientError(fault.told("failed"), wait)
    return RequestRefused(fault.told("refused the request"))


def _of_account(fault: _Fault) -> ProviderError | None:
    if fault.status == 402 or fault.shows(_NO_MONEY):
        remedy = "Add credit or raise the account's spending limit, then resume."
        return EndpointError(fault.told("is out of credit", remedy))
    if fault.status == 429 and "PerDay" in _details(fault):
        remedy = "Resume when it is renewed, or move to a higher tier."
        return EndpointError(fault.told("has used up its daily quota", remedy))
    if fault.status == 401 or fault.shows(_BAD_KEY):
        cause = "rejected the key" if fault.endpoint.key else "wants a key"
        return EndpointError(fault.told(cause, f"Set {_key_place(fault)} to a valid key."))
    if fault.status == 407:
        remedy = "Put the user and password in the proxy's URL."
        return EndpointError(fault.told("is behind a proxy that wants credentials", remedy))
    return None


def _of_conversation(fault: _Fault) -> ProviderError | None:
    if fault.shows(_OVERFLOW) and fault.status != 429:
        return ContextOverflow(fault.told(f"cannot fit the conversation in {fault.model}"))
    if fault.status == 413 or fault.shows(_OVER_ALLOWANCE):
        return RequestRefused(fault.told("allows this account no request so large"))
    moderated = fault.status == 403 and {"reasons", "patterns"} & {*_part(fault.error, "metadata")}
    # A 5xx that names the filter is the filter's own outage, not its verdict.
    if moderated or (fault.shows(_FILTERED) and fault.status < 500):
        return ContentFiltered(fault.told("filtered the request"))
    if fault.shows(_MALFORMED_CALL):
        return MalformedCall(fault.told("could not parse the model's tool call"))
    if fault.shows(_BAD_HISTORY):
        return RequestRefused(fault.told("cannot continue this conversation"))
    return None


def _of_setup(fault: _Fault) -> ProviderError | None:
    status, model, preset = fault.status, repr(fault.model), preset_of(fault.endpoint)
    url = " or ".join((*preset.url_envs[:1], "the endpoint's base_url"))
    if flags := _SERVER_FLAG.findall(fault.signs):
        remedy = f"Start the server with {' and '.join(dict.fromkeys(flags))}."
        return ModelError(fault.told(f"is not set up for tool calls with {model}", remedy))
    if 300 <= status < 400:
        remedy = f"Set {url} to the final address: a key does not follow redirects."
        return EndpointError(fault.told("redirects elsewhere", remedy))
    if status >= 500 or status == 429:
        return None
    if fault.shows(_NO_TOOLS):
        remedy = "Choose a model that can, or an agent that needs none (--agent react)."
        return ModelError(fault.told(f"cannot call tools with {model}", remedy))
    if fault.shows(_NO_MODEL) or (status == 404 and "model" in fault.signs.lower()):
        remedy = "Check the model's name, and that this key may use it."
        return ModelError(fault.told(f"does not serve {model}", remedy))
    if status in (404, 405):
        remedy = f"Check {url}, which mostly ends in /v1, the `api` setting and the model's name."
        return ModelError(fault.told(f"has nothing at the address used for {model}", remedy))
    if status == 403:
        remedy = f"Check that the key in {_key_place(fault)} may use {model} from this network."
        return EndpointError(fault.told("denied access", remedy))
    if status in (400, 422) and fault.shows(_ABOUT_PARAMETER) and not fault.shows(_ABOUT_HISTORY):
        remedy = "Change or remove that parameter in the model's settings."
        return ModelError(fault.told(f"rejects a parameter for {model}", remedy))
    return None


def _key_place(fault: _Fault) -> str:
    return fault.endpoint.key_env or "the variable that the endpoint's key_env names"
