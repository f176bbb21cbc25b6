"""Anthropic's Messages API."""

import re
from collections.abc import Sequence
from typing import Any

import orjson

from tausweep.errors import ContextOverflow, UsageError
from tausweep.messages import Json, Message, Reply, ToolCall, Usage
from tausweep.models.providers.classify import classify_inside
from tausweep.models.providers.endpoint import Api, Endpoint, RequestOptions
from tausweep.models.providers.families import SAMPLING, chosen, claude_version
from tausweep.models.providers.presets import preset_of
from tausweep.models.wires.finishes import UNUSUAL, check_produced, finish_flags
from tausweep.models.wires.reading import (
    count,
    detail,
    malformed,
    objects,
    split_reasoning,
    stated,
    string,
    tool_call,
    usage_from,
)
from tausweep.models.wires.writing import (
    EPHEMERAL,
    Native,
    Wire,
    digest,
    merge_items,
    overridden,
    replayable,
)
from tausweep.text import json_bytes

SAMPLING_VERSION, CURRENT_VERSION = "2023-06-01", "2026-10-21"
PLACEHOLDER = "."
"""This stands for a turn with nothing in it, which the API refuses."""

_KINDS = ("text", "tool_use")
_USER, _ASSISTANT = b'{"role":"user","content":[', b'{"role":"assistant","content":['
_VALID_ID = re.compile("[a-zA-Z0-9_-]+")
_LEAST_BUDGET = 1024


class BlockWire(Wire):
    """Anthropic's API and Bedrock's Converse both hold a turn as a list of typed blocks."""

    output_field: str
    """This field of a reply's usage counts its output tokens."""
    blank: bytes
    """The block that holds `PLACEHOLDER`."""
    assistant_may_open = False

    def serialise(self, message: Message) -> bytes:
        """Its blocks have no comma after them, since a turn may end there."""
        return super().serialise(message)[:-1]

    def split_system(self, messages: Sequence[Message]) -> tuple[bytes, Sequence[Message]]:
        """The blocks of the opening system messages, which are sent apart, and the rest."""
        start = 0
        while start < len(messages) and messages[start].role == "system":
            start += 1
        return b",".join(filter(None, self.serialised(messages[:start]))), messages[start:]

    def add_turns(self, parts: list[bytes], messages: Sequence[Message]) -> None:
        """Each run of one role is a turn. The last is the user's, and is left open."""
        blank, last = self.blank, _USER
        if self.assistant_may_open and messages and messages[0].role == "assistant":
            last = _ASSISTANT
        parts += (last, blank)
        for message, blocks in zip(messages, self.serialised(messages), strict=True):
            role = _ASSISTANT if message.role == "assistant" else _USER
            if role is not last:
                parts += (b"]},", role, blocks or blank)
                last = role
            elif blocks and parts[-1] is blank:
                parts[-1] = blocks
            elif blocks:
                parts += (b",", blocks)
        if last is _ASSISTANT:
            parts += (b"]},", _USER, blank)

    def blocks_in(self, content: Any, stop: str | None) -> list[Json]:
        if content is None and finish_flags(stop) in ((), UNUSUAL):
            raise malformed("it has no content")
        return objects(content, "its content")

    def reply(
        self,
        body: Json,
        stop: str | None,
        blocks: list[Json],
        texts: list[str],
        thoughts: list[str | None],
        calls: list[ToolCall],
    ) -> Reply:
        """Make a reply of the blocks, and of the texts, thoughts and calls that they held."""
        said = "".join(texts) if texts else None
        thought = "\n".join(filter(None, thoughts))
        text, reasoning, flags = split_reasoning(said, thought, bool(calls))
        if stop == "model_context_window_exceeded" and not text and not calls:
            raise ContextOverflow(f"The conversation leaves {self.model} no room to reply.")
        if not stop:
            made = detail(body.get("usage"), self.output_field)
            check_produced(bool(said) or len(blocks) > len(texts), made)
        plain = len(blocks) == len(texts) + len(calls) and text is said
        native = None if plain else Native(self.origin, text, blocks)
        message = Message("assistant", text, tuple(calls), native=native)
        usage, model = self.usage(body.get("usage")), string(body.get("model"))
        return Reply(message, usage, model, stop, reasoning, finish_flags(stop) + flags)


class AnthropicWire(BlockWire):
    api: Api = "anthropic"
    route = "/messages"
    output_field = "output_tokens"
    blank = json_bytes({"type": "text", "text": PLACEHOLDER})

    def __init__(self, endpoint: Endpoint, request: RequestOptions) -> None:
        headers = {name.lower(): value for name, value in endpoint.headers.items()}
        pinned = headers.get("anthropic-version") or endpoint.anthropic_version
        fields = claude_fields(request, sampling=not pinned or pinned < CURRENT_VERSION)
        final = overridden(fields, request.extra)
        sampled = any(key in final for key in SAMPLING)
        old = sampled or not preset_of(endpoint).anthropic_api
        self.version = pinned or (SAMPLING_VERSION if old else CURRENT_VERSION)
        if sampled and self.version >= CURRENT_VERSION:
            raise UsageError(
                f"Version {self.version} of Anthropic's API takes no temperature, top_p or top_k: "
                f"remove them from {request.model!r}, "
                f"or set anthropic_version to {SAMPLING_VERSION}."
            )
        check_budget(request.model, final)
        self.marker = b""
        if endpoint.cache:
            fields["cache_control"] = marker = request.extra.get("cache_control", EPHEMERAL)
            self.marker = b',"cache_control":' + json_bytes(marker)
        super().__init__(endpoint, request, fields)
        self.sent["anthropic_version"] = self.version
        # Anthropic itself lets the assistant speak first; the clouds that resell it may not.
        self.assistant_may_open = endpoint.hosted

    def own_headers(self) -> dict[str, str]:
        endpoint, headers = self.endpoint, {"anthropic-version": self.version}
        is_token = endpoint.key_env == "ANTHROPIC_AUTH_TOKEN"
        if endpoint.key and not is_token:
            headers["x-api-key"] = endpoint.key
        if is_token or not self.preset.anthropic_api:
            headers |= super().own_headers()
        return headers

    def encode(
        self, messages: Sequence[Message], tools: Sequence[Json], conversation: str
    ) -> bytes:
        system, turns = self.split_system(messages)
        parts = [self.head]
        if system:
            parts += (b',"system":[', system[:-1], self.marker, b"}]")
        parts.append(b',"messages":[')
        self.add_turns(parts, turns)
        parts.append(b"]}]")
        if tools:
            parts += (self.tools_field(tools), self.beside_tools)
        elif names := {call.name: None for message in messages for call in message.tool_calls}:
            # Calls in the history are refused unless some tools are declared.
            stubs = [{"function": {"name": name}} for name in names]
            parts += (self.tools_field(stubs), b',"tool_choice":{"type":"none"}')
        parts.append(b"}")
        return b"".join(parts)

    def encode_message(self, message: Message) -> list[Json]:
        if message.role == "tool":
            result: Json = {"type": "tool_result", "tool_use_id": _id(message.tool_call_id or "")}
            # `is_error` is never set: the other formats show a model the text alone.
            return [result | {"content": message.content} if message.text.strip() else result]
        native = self.native(message) if message.role == "assistant" else None
        blocks = merge_items(message, native, _KINDS, _encode_text, _encode_call)
        blocks = [block for block in blocks if block["type"] != "text" or block["text"].strip()]
        return blocks if any(block["type"] in _KINDS for block in blocks) else []

    def encode_tool(self, tool: Json) -> Json:
        if "function" not in tool:
            return tool
        function = tool["function"]
        described = {key: function[key] for key in ("name", "description") if function.get(key)}
        schema = function.get("parameters") or {"properties": {}}
        return {**described, "input_schema": {"type": "object", **schema}}

    def usage(self, usage: Any) -> Usage | None:
        if type(usage) is not dict or (uncached := count(usage.get("input_tokens"))) < 0:
            return None
        cached = stated(usage, "cache_read_input_tokens")
        written = detail(usage, "cache_creation_input_tokens")
        return usage_from(
            uncached + (cached or 0) + written,
            count(usage.get("output_tokens")),
            cached,
            written,
            detail(usage.get("cache_creation"), "ephemeral_1h_input_tokens"),
            detail(usage.get("output_tokens_details"), "thinking_tokens"),
        )

    def decode(self, body: Json) -> Reply:
        blocks, stop = self._content(body)
        texts, thoughts, calls, state = [], [], [], []
        for block in blocks:
            kind = block.get("type")
            if kind == "tool_use":
                calls.append(tool_call(block.get("name"), block.get("input"), block.get("id")))
                block = {key: value for key, value in block.items() if key != "input"}
            elif kind == "text":
                if type(block.get("text")) is not str:
                    raise malformed("a text block has no text")
                texts.append(block["text"])
            elif kind == "thinking":
                thoughts.append(string(block.get("thinking")))
            elif type(kind) is not str:
                raise malformed("a block has no type")
            state.append(block)
        return self.reply(body, stop, state, texts, thoughts, calls)

    def _content(self, body: Any) -> tuple[list[Json], str | None]:
        if type(body) is not dict:
            raise malformed("it is not an object")
        if body.get("error") or body.get("type") == "error":
            raise classify_inside(self.endpoint, self.model, body)
        stop, content = string(body.get("stop_reason")), body.get("content")
        if type(content) is str:
            content = [_encode_text(content, {})]
        return self.blocks_in(content, stop), stop


def claude_fields(request: RequestOptions, sampling: bool) -> Json:
    fields = chosen(request, ("seed",) if sampling else ("seed", *SAMPLING))
    version = claude_version(request.model) or (0, 0)
    effort = fields.pop("reasoning_effort", None)
    if effort not in (None, "none"):
        fields["output_config"] = {"effort": effort}
    if effort and "thinking" not in request.extra and (effort == "none" or version >= (4, 6)):
        fields["thinking"] = {"type": "disabled" if effort == "none" else "adaptive"}
    choice, parallel = fields.pop("tool_choice", None), fields.pop("parallel_tool_calls", None)
    if choice or parallel is not None:
        fields["tool_choice"] = {"type": "any" if choice == "required" else choice or "auto"}
        if parallel is not None and choice != "none":
            fields["tool_choice"]["disable_parallel_tool_use"] = not parallel
    # The API requires a cap. The rate limit does not count it, so it is generous.
    cap = 20_000 if version >= (3, 7) else 8192 if version >= (3, 5) else 4096
    # Anthropic asks for this much at its highest efforts, where less cuts the thinking off.
    config = overridden(fields, request.extra).get("output_config")
    if request.version >= 2 and type(config) is dict and config.get("effort") in ("xhigh", "max"):
        cap = 64_000
    fields.setdefault("max_tokens", max(cap, (_budget(request.extra) or 0) + 4096))
    return fields


def _budget(fields: Any) -> int | None:
    thinking = fields.get("thinking")
    budget = thinking.get("budget_tokens") if isinstance(thinking, dict) else None
    return budget if isinstance(budget, int) else None


def check_budget(model: str, fields: Json) -> None:
    budget, cap = _budget(fields), fields["max_tokens"]
    if budget is not None and isinstance(cap, int) and not _LEAST_BUDGET <= budget < cap:
        raise UsageError(
            f"The thinking budget of {model!r} is {budget} tokens: "
            f"make it at least {_LEAST_BUDGET}, and less than max_tokens ({cap})."
        )


def _id(call_id: str) -> str:
    return call_id if _VALID_ID.fullmatch(call_id) else f"call_{digest(call_id)}"


def _encode_text(text: str, _: Json) -> Json:
    return {"type": "text", "text": text}


def _encode_call(call: ToolCall, block: Json) -> Json:
    arguments = orjson.Fragment(replayable(call.arguments))
    return {**block, "type": "tool_use", "id": _id(call.id), "name": call.name, "input": arguments}
