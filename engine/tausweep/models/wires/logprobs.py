"""The ids and log probabilities of a reply's tokens, for a user who asked for them."""

from typing import Any

from tausweep.messages import Json, TokenLogprob
from tausweep.models.wires.reading import string

_ID_FIELDS = frozenset(("token_ids", "response_token_ids", "prompt_token_ids"))


def has_tokens(body: Json, choice: Json) -> bool:
    has_ids = "prompt_token_ids" in body or not _ID_FIELDS.isdisjoint(choice)
    return has_ids or choice.get("logprobs") is not None


def from_choice(logprobs: Any) -> list[TokenLogprob] | None:
    """Read Chat's `logprobs`. Some hosts answer in the older form, as lists side by side."""
    if type(logprobs) is not dict:
        return None
    listed = _list(logprobs.get("content")) + _list(logprobs.get("refusal"))
    pairs = zip(_list(logprobs.get("tokens")), _list(logprobs.get("token_logprobs")), strict=False)
    return _tokens(listed or [{"token": token, "logprob": logprob} for token, logprob in pairs])


def from_parts(parts: list[Any]) -> list[TokenLogprob] | None:
    """The log probabilities in the parts of a Responses message."""
    return _tokens([each for part in parts for each in _list(part.get("logprobs"))])


def token_ids(body: Json, choice: Json) -> tuple[list[int] | None, list[int] | None]:
    """The prompt's ids and the reply's, from where vLLM, SGLang or llama.cpp puts them."""
    reply = choice.get("token_ids") or choice.get("response_token_ids")
    if not reply and type(scored := choice.get("logprobs")) is dict:
        reply = [type(each) is dict and each.get("id") for each in _list(scored.get("content"))]
    return _ids(body.get("prompt_token_ids") or choice.get("prompt_token_ids")), _ids(reply)


def _ids(listed: Any) -> list[int] | None:
    if not listed or type(listed) is not list:
        return None
    return listed if all(type(each) is int and 0 <= each < 2**31 for each in listed) else None


def _tokens(listed: list[Any]) -> list[TokenLogprob] | None:
    return [
        (
            *_token(each),
            [_token(top) for top in _list(each.get("top_logprobs")) if type(top) is dict],
        )
        for each in listed
        if type(each) is dict
    ] or None


def _token(entry: dict[str, Any]) -> tuple[str | None, float | None, list[int] | None]:
    """A value of the wrong type is null, since it must not cost the episode its row."""
    logprob: Any = entry.get("logprob")
    utf8 = entry.get("bytes")
    is_number = type(logprob) in (int, float) and abs(logprob) < 1e308
    is_bytes = type(utf8) is list and all(type(byte) is int and 0 <= byte < 256 for byte in utf8)
    return (
        string(entry.get("token")),
        float(logprob) if is_number else None,
        utf8 if is_bytes else None,
    )


def _list(value: Any) -> list[Any]:
    return value if type(value) is list else []
