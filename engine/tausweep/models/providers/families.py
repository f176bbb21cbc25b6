"""Which of a request's parameters go out, given what each family of models refuses."""

import re
from collections.abc import Collection, Iterator, Mapping
from dataclasses import replace
from typing import Any

import orjson

from tausweep.errors import UsageError
from tausweep.messages import Json
from tausweep.models.providers.endpoint import Endpoint, RequestOptions
from tausweep.models.providers.presets import preset_of
from tausweep.models.providers.tiers import Tier
from tausweep.text import json_bytes

SAMPLING = ("temperature", "top_p", "top_k")

_GPT = re.compile(r"gpt-(\d)(?:\.(\d+))?(?!\d)")
_OTHER_REASONER = re.compile(r"o\d(-|$)|codex-|gpt-(daybreak|rosalind)")
_RESPONSES_ONLY = re.compile("-pro(-|$)|codex|deep-research|-cyber|^gpt-(daybreak|rosalind)")
_CLAUDE = re.compile(r"claude-(?:[a-z]+-)?(\d)(?:[-.](\d)(?!\d))?")
_GEMINI = re.compile(r"gemini-(?:(\d+)(?:\.(\d+))?(-flash-lite)?|flash(?:-lite)?-latest)")
_NEWEST = (99, 0)
_CONVERSATION = ("messages", "input", "tools", "system", "instructions")


def check(request: RequestOptions) -> None:
    """Refuse extra fields that no wire format can work with."""
    extra, where = request.extra, f"The extra fields of {request.model!r}"
    for field in _CONVERSATION:
        if field in extra:
            raise UsageError(f"{where} set {field!r}, which the conversation fills: remove it.")
    if extra.get("stream"):
        raise UsageError(f"{where} set 'stream': remove it, and give --stream instead.")
    if extra.get("background"):
        raise UsageError(f"{where} set 'background': remove it, and give --tier instead.")
    if extra.get("n") not in (None, 1):
        raise UsageError(f"{where} set 'n', but a turn is one sample: use more trials instead.")
    if "api_key" in extra:
        raise UsageError(f"{where} hold a key: put it in the endpoint's key variable instead.")
    try:
        json_bytes(dict(extra))
    except orjson.JSONEncodeError as error:
        raise UsageError(f"{where} cannot be written as JSON ({error}): correct them.") from None


def chosen(request: RequestOptions, refused: Collection[str] = ()) -> Json:
    """The user's parameters, over those of the benchmark's defaults that are not `refused`."""
    if refuses_sampling(request):
        refused = (*refused, *SAMPLING)
    defaults = {key: value for key, value in request.defaults.items() if key not in refused}
    merged = {**defaults, **request.params}
    return {key: value for key, value in merged.items() if value is not None}


def ignored(endpoint: Endpoint, request: RequestOptions) -> tuple[str, ...]:
    """The parameters that this model or its server accepts, and then does not use."""
    if request.version < 2:
        return ()
    preset = preset_of(endpoint)
    if preset.ignored:
        return preset.ignored
    if found := _GEMINI.match(_bare(request.model)):
        version = (int(found[1]), int(found[2] or 0)) if found[1] else _NEWEST
        return SAMPLING if version >= ((3, 5) if found[3] else (3, 6)) else ()
    off = request.extra.get("thinking") == {"type": "disabled"} or effort(request) == "none"
    return () if off or request.model == "deepseek-chat" else preset.ignored_when_thinking


def without_ignored(endpoint: Endpoint, request: RequestOptions) -> RequestOptions:
    """Drop ignored parameters, so that the run manifest lists only those that had an effect."""
    unused = ignored(endpoint, request)

    def used(fields: Mapping[str, Any]) -> Json:
        return {key: value for key, value in fields.items() if key not in unused}

    return replace(request, params=used(request.params), defaults=used(request.defaults))


def cautions(endpoint: Endpoint, request: RequestOptions) -> Iterator[str]:
    """What the user should know of settings that can be run. Each follows the model's name."""
    for key in ignored(endpoint, request):
        if key in request.extra:
            yield f"ignores {key}, though it is sent and recorded as an extra field."
        elif request.params.get(key) is not None:
            yield f"ignores {key}, so it is neither sent nor recorded, and changes nothing."
    if endpoint.stream and (request.api or endpoint.api or preset_of(endpoint).api) == "converse":
        yield "is not streamed, as Converse's replies are read whole: a long one needs --timeout."


def effort(request: RequestOptions) -> object:
    """The reasoning effort, wherever it was set."""
    reasoning = request.extra.get("reasoning")
    if isinstance(reasoning, dict) and "effort" in reasoning:
        return reasoning["effort"]
    return {**request.defaults, **request.params, **request.extra}.get("reasoning_effort")


def gpt_version(model: str) -> tuple[int, int] | None:
    found = _GPT.match(_bare(model))
    return (int(found[1]), int(found[2] or 0)) if found else None


def claude_version(model: str) -> tuple[int, int] | None:
    """Give None for another maker's model. A Claude with no number in its name is a recent one."""
    if found := _CLAUDE.search(model.lower()):
        return int(found[1]), int(found[2] or 0)
    return _NEWEST if _bare(model).startswith("claude-") else None


def is_openai_reasoner(model: str) -> bool:
    if version := gpt_version(model):
        return version >= (5, 0)
    return _OTHER_REASONER.match(_bare(model)) is not None


def needs_responses(endpoint: Endpoint, request: RequestOptions) -> bool:
    """Whether OpenAI serves this model, or its tools while it reasons, only through Responses."""
    if not preset_of(endpoint).openai_api or not is_openai_reasoner(request.model):
        return False
    if _RESPONSES_ONLY.search(_bare(request.model)):
        return True
    return (gpt_version(request.model) or (0, 0)) >= (5, 4) and effort(request) != "none"


def tier_for(endpoint: Endpoint, request: RequestOptions) -> Tier | None:
    """The tier that these requests ask for. Embeddings have none."""
    if not endpoint.tier or request.embeds:
        return None
    tier, name = preset_of(endpoint).tiers[endpoint.tier], f"{endpoint.name}/{request.model}"
    if twice := tier.fields.keys() & request.extra.keys():
        raise UsageError(
            f"{name} is given both a tier and the extra field {min(twice)}: remove one of them."
        )
    usual = "responses" if needs_responses(endpoint, request) else "chat"
    if tier.window and (request.api or endpoint.api or usual) != "responses":
        raise UsageError(
            f"The {endpoint.tier} tier needs the Responses format, which {name} is not asked in: "
            'set api = "responses" for it, which makes another setup, or give it another tier.'
        )
    if tier.ended_with_gpt and (gpt_version(request.model) or (0, 0)) >= tier.ended_with_gpt:
        others = (each for each in preset_of(endpoint).tiers if each != endpoint.tier)
        raise UsageError(f"{name} has no {endpoint.tier} tier: it has {', '.join(others)}.")
    return tier


def refuses_sampling(request: RequestOptions) -> bool:
    if is_openai_reasoner(request.model):
        return effort(request) != "none"
    if version := claude_version(request.model):
        thinking = request.extra.get("thinking")
        thinks = isinstance(thinking, dict) and thinking.get("type") != "disabled"
        thinks = thinks or effort(request) not in (None, "none")
        # Claude takes a temperature or a top_p, not both.
        top_p = request.params.get("top_p") is not None or "top_p" in request.extra
        return version >= (4, 7) or thinks or top_p
    return False


def _bare(model: str) -> str:
    """The model's name without a router's `vendor/` or a fine-tune's `ft:`."""
    return model.lower().rpartition("/")[2].removeprefix("ft:")
