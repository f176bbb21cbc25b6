"""A provider's error reply, whatever its shape, becomes the error that its sign names."""

import json
import re
from collections.abc import Mapping
from typing import Any, NamedTuple

from tausweep.errors import (
    ProviderError,
    TransientError,
)
from tausweep.messages import Json
from tausweep.models.providers.endpoint import Endpoint, secrets
from tausweep.models.providers.headers import retry_after
from tausweep.models.providers.preset import Preset
from tausweep.models.providers.presets import PLAIN, preset_of
from tausweep.models.providers.signs import ERROR_PATTERNS, SERVER_FLAG, Sign
from tausweep.text import printable, shortened

_PARSED_BYTES, _READ_CHARACTERS, _QUOTED_CHARACTERS = 1 << 20, 4000, 240
_STATUS_OF_CODE = {
    "invalid_request_error": 400,
    "authentication_error": 401,
    "billing_error": 402,
    "permission_error": 403,
    "not_found_error": 404,
    "rate_limit_error": 429,
    "rate_limit_exceeded": 429,
}


class _ErrorReply(NamedTuple):
    """An error reply, whatever shape it came in."""

    status: int
    preset: Preset
    text: str
    """The codes and the message, for matching."""
    quote: str
    wait: float | None

    def shows(self, sign: Sign) -> bool:
        return (
            self.status in sign.statuses
            and (not sign.only or sign.only(self.preset))
            and self._says("|".join(sign.words))
            and not (sign.unless and self._says(sign.unless))
        )

    def _says(self, pattern: str) -> bool:
        return re.search(pattern, self.text, re.IGNORECASE) is not None


def classify(
    endpoint: Endpoint, model: str, status: int, headers: Mapping[str, str], body: bytes
) -> ProviderError:
    """The error to raise for a reply that is not a 200."""
    try:
        parsed = json.loads(body[:_PARSED_BYTES])
    except (ValueError, RecursionError):
        page = body[: 4 * _READ_CHARACTERS].decode(errors="replace")
        parsed = re.sub("<[^<>]*>", " ", page)
    return _error_for(endpoint, model, _read(endpoint, status, headers, _error_in(parsed)))


def classify_inside(endpoint: Endpoint, model: str, body: Json) -> ProviderError:
    """The error to raise for a failure that is reported inside a 200."""
    error = _error_in(body)
    code = str(error.get("code"))
    status = _STATUS_OF_CODE.get(code) or _STATUS_OF_CODE.get(str(error.get("type")), 200)
    if re.fullmatch("[45][0-9][0-9]", code):
        status = int(code)
    return _error_for(endpoint, model, _read(endpoint, status, {}, error))


def _error_in(body: Any) -> Json:
    if isinstance(body, list) and body:
        body = body[0]
    if not isinstance(body, dict):
        return {"message": body}
    error = body.get("error")
    if isinstance(error, dict):
        return {"error_type": body.get("error_type"), **error}
    said = body.get("message") or body.get("Message") or error or body.get("detail")
    return {**body, "message": said or _part(body, "base_resp").get("status_msg")}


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


def _read(endpoint: Endpoint, status: int, headers: Mapping[str, str], error: Json) -> _ErrorReply:
    metadata, availability = _part(error, "metadata"), _part(error, "availability")
    # OpenRouter's own message is only "Provider returned error"; `raw` has the provider's.
    message = f"{_words(error.get('message'))} {_words(metadata.get('raw'))}"
    typed = error.get("error_type") or metadata.get("error_type")
    given = [error.get("code"), error.get("type"), _part(error, "details").get("error_code"), typed]
    given += [
        *map(metadata.get, ("provider_code", "reason", "limit_source")),
        *availability.values(),
        headers.get("x-amzn-errortype", "").partition(":")[0] or None,
    ]
    codes = [str(code)[:_QUOTED_CHARACTERS] for code in given if type(code) in (str, int)]
    if {"reasons", "patterns"} & {*metadata}:
        codes.append("moderated")
    fields = {
        "param": error.get("param"),
        "retryable": availability.get("retryable"),
        "should-retry": headers.get("x-should-retry"),
    }
    marks = [f"code={code}" for code in codes]
    marks += [f"{name}={value}" for name, value in fields.items() if type(value) in (str, bool)]
    # Gemini's `details` name the quota and the wait.
    details = str(error["details"]) if isinstance(error.get("details"), list) else ""
    quotas = " ".join(re.findall(r"'quotaId': '([^']*)'", details))
    delay = re.search(r"'retryDelay': '([^']*)'", details)
    text = "\n".join(part[:_READ_CHARACTERS] for part in (" ".join(marks), quotas, message))
    said = message.strip() or " ".join(code for code in codes if code != str(status))
    return _ErrorReply(
        status,
        # Only OpenRouter types its errors so, whichever preset it is reached through.
        PLAIN if typed else preset_of(endpoint),
        text,
        _quote(endpoint, status, said),
        retry_after(headers, f"retry in {delay[1]}" if delay else text),
    )


def _quote(endpoint: Endpoint, status: int, said: str) -> str:
    # Before it is shortened, since half a key would no longer be recognised.
    for secret in secrets(endpoint):
        said = re.sub(_standing_alone(secret), "***", said)
    said = shortened(printable(" ".join(said[:_READ_CHARACTERS].split())), _QUOTED_CHARACTERS)
    return f'HTTP {status}: "{said}"' if said else f"HTTP {status}"


def _standing_alone(secret: str) -> str:
    """A dummy key such as `x` is not to be found inside every word."""
    return re.escape(secret) if len(secret) >= 8 else rf"(?<!\w){re.escape(secret)}(?!\w)"


def _error_for(endpoint: Endpoint, model: str, reply: _ErrorReply) -> ProviderError:
    sign = next(filter(reply.shows, ERROR_PATTERNS))
    key = endpoint.key_env or "the variable that the endpoint's key_env names"
    blanks = {
        "model": repr(model),
        "caller": f"the key in {key}",
        "new_key": f"Set {key} to a valid key.",
        "url": " or ".join((*preset_of(endpoint).url_envs[:1], "the endpoint's base_url")),
        "flags": " and ".join(dict.fromkeys(re.findall(SERVER_FLAG, reply.text))),
        "lacks": "rejected the key" if endpoint.key else "wants a key",
    }
    if endpoint.login:
        blanks["lacks"], blanks["caller"] = "rejected the credentials", "the account signed in"
        blanks["new_key"] = f"Sign in with an account that may use {model!r}, or set {key}."
    cause, remedy = sign.cause.format_map(blanks), sign.remedy.format_map(blanks)
    error = sign.error(f"Endpoint {endpoint.name!r} {cause} ({reply.quote}). {remedy}".rstrip())
    error.status, error.quote, error.remedy = reply.status, reply.quote, remedy
    error.certainty = sign.certainty
    if isinstance(error, TransientError):
        error.wait = reply.wait
    return error
