"""Amazon Bedrock's Converse API."""

import re
from collections.abc import Sequence
from typing import Any
from urllib.parse import quote

import orjson

from tausweep.errors import UsageError
from tausweep.messages import Json, Message, Reply, ToolCall, Usage
from tausweep.models.providers.classify import classify_inside
from tausweep.models.providers.endpoint import Api, Endpoint, RequestOptions
from tausweep.models.providers.families import chosen, claude_version
from tausweep.models.wires.anthropic import PLACEHOLDER, BlockWire, check_budget, claude_fields
from tausweep.models.wires.reading import (
    count,
    detail,
    malformed,
    stated,
    string,
    tool_call,
    usage_from,
)
from tausweep.models.wires.writing import (
    digest,
    merge_items,
    overridden,
    replayable,
)
from tausweep.text import json_bytes

_KINDS = ("text", "toolUse")
_VALID_ID, _VALID_NAME = re.compile("[a-zA-Z0-9_.:-]{1,64}"), re.compile("[a-zA-Z0-9_-]{1,64}")
_INFERENCE = {
    "max_tokens": "maxTokens",
    "temperature": "temperature",
    "top_p": "topP",
    "stop": "stopSequences",
}
_MODELS_OWN = "additionalModelRequestFields"
_OWN_FIELDS = (
    *("inferenceConfig", "outputConfig", "guardrailConfig", "performanceConfig", "serviceTier"),
    *("requestMetadata", "projectIdentifier", "additionalModelResponseFieldPaths", _MODELS_OWN),
)
_CACHING = re.compile(r"amazon\.nova-(?:\d-)?(?:micro|lite|pro)|claude-3-5-haiku")
"""These have a cache, as has Claude from 3.7 on. Any other model refuses a cache point."""


class ConverseWire(BlockWire):
    api: Api = "converse"
    streams = False
    output_field = "outputTokens"
    blank = json_bytes({"text": PLACEHOLDER})

    def __init__(self, endpoint: Endpoint, request: RequestOptions) -> None:
        model = str(request.extra.get("model", request.model))
        self.route = f"/model/{quote(model, safe='')}/converse"
        fields = _fields(request)
        super().__init__(endpoint, request, fields)
        # `sent` keeps the names of Anthropic's format, so that runs on the two can be compared.
        self.head = json_bytes(_body(self.sent))[:-1]
        self.head += b"," * (self.head != b"{")
        self.beside_tools = _tool_choice(model, self.sent)
        self.marker = b""
        asked = request.extra.get("cache_control")
        caches = (claude_version(model) or (0, 0)) >= (3, 7) or _CACHING.search(model)
        if endpoint.cache and (asked or caches):
            lifetime = {"ttl": asked["ttl"]} if isinstance(asked, dict) and "ttl" in asked else {}
            self.marker = b"," + json_bytes({"cachePoint": {"type": "default", **lifetime}})

    def encode(
        self, messages: Sequence[Message], tools: Sequence[Json], conversation: str
    ) -> bytes:
        system, turns = self.split_system(messages)
        parts = [self.head]
        if system:
            parts += (b'"system":[', system, self.marker, b"],")
        parts.append(b'"messages":[')
        self.add_turns(parts, turns)
        parts += (self.marker, b"]}]")
        if tools:
            parts += (b',"toolConfig":{', self.tools_field(tools)[1:], self.beside_tools, b"}")
        elif names := {_name(call): None for message in messages for call in message.tool_calls}:
            # Calls in the history are refused unless some tools are declared.
            stubs = [{"function": {"name": name}} for name in names]
            parts += (b',"toolConfig":{', self.tools_field(stubs)[1:], b"}")
        parts.append(b"}")
        return b"".join(parts)

    def encode_message(self, message: Message) -> list[Json]:
        if message.role == "tool":
            content = [{"text": message.content}] if message.text.strip() else []
            return [{"toolResult": {"toolUseId": _id(message.tool_call_id), "content": content}}]
        native = self.native(message) if message.role == "assistant" else None
        items = merge_items(message, native, _KINDS, _encode_text, _encode_call)
        items = [item for item in items if item["type"] != "text" or item["value"].strip()]
        if not any(item["type"] in _KINDS for item in items):
            return []
        return [{item["type"]: item["value"]} for item in items]

    def encode_tool(self, tool: Json) -> Json:
        if "function" not in tool:
            return tool
        function = tool["function"]
        described = {key: function[key] for key in ("name", "description") if function.get(key)}
        schema = {"type": "object", **(function.get("parameters") or {"properties": {}})}
        return {"toolSpec": {**described, "inputSchema": {"json": schema}}}

    def usage(self, usage: Any) -> Usage | None:
        if type(usage) is not dict or (uncached := count(usage.get("inputTokens"))) < 0:
            return None
        cached = stated(usage, "cacheReadInputTokens")
        written = detail(usage, "cacheWriteInputTokens")
        writes = usage.get("cacheDetails")
        long = sum(
            detail(each, "inputTokens")
            for each in (writes if type(writes) is list else ())
            if type(each) is dict and each.get("ttl") == "1h"
        )
        output = count(usage.get("outputTokens"))
        return usage_from(uncached + (cached or 0) + written, output, cached, written, long, 0)

    def decode(self, body: Json) -> Reply:
        items, stop = self._content(body)
        texts, thoughts, calls = [], [], []
        for item in items:
            kind, value = item["type"], item["value"]
            if kind in _KINDS and type(value) is not (str if kind == "text" else dict):
                raise malformed(f"a {kind} block holds something else")
            if kind == "toolUse":
                calls.append(tool_call(*map(value.get, ("name", "input", "toolUseId"))))
                item["value"] = None
            elif kind == "text":
                texts.append(value)
            elif kind == "reasoningContent":
                thoughts.append(string(_inside(value, "reasoningText", "text")))
        return self.reply(body, stop, items, texts, thoughts, calls)

    def _content(self, body: Any) -> tuple[list[Json], str | None]:
        """A block's one key is its type. `merge_items` wants the two apart."""
        if type(body) is not dict:
            raise malformed("it is not an object")
        if body.get("error") or (body.get("message") and not body.get("output")):
            raise classify_inside(self.endpoint, self.model, body)
        stop = string(body.get("stopReason"))
        blocks = self.blocks_in(_inside(body, "output", "message", "content"), stop)
        pairs = (pair for block in blocks for pair in block.items())
        items = [{"type": kind, "value": value} for kind, value in pairs if value is not None]
        return items, stop


def _fields(request: RequestOptions) -> Json:
    if request.params.get("parallel_tool_calls") is not None:
        raise UsageError(
            f"Converse cannot send parallel_tool_calls to {request.model!r}: remove the setting."
        )
    if "toolConfig" in request.extra:
        raise UsageError(
            f"The extra fields of {request.model!r} set 'toolConfig', which the conversation "
            "fills: remove it."
        )
    if claude_version(request.model):
        fields = claude_fields(request, sampling=True)
        fields.get("tool_choice", {}).pop("disable_parallel_tool_use", None)
        check_budget(request.model, overridden(fields, request.extra))
        return fields
    fields = chosen(request, ("seed", "parallel_tool_calls"))
    if effort := fields.pop("reasoning_effort", None):
        fields["output_config"] = {"effort": effort}
    return fields


def _body(sent: Json) -> Json:
    """Put each field in its place. One that Converse does not know goes to the model itself."""
    rest = {key: value for key, value in sent.items() if key not in ("model", "tool_choice")}
    own = {key: rest.pop(key) for key in _OWN_FIELDS if key in rest}
    body = {
        "inferenceConfig": {new: rest.pop(old) for old, new in _INFERENCE.items() if old in rest}
    }
    if isinstance(config := rest.get("output_config"), dict) and [*config] == ["effort"]:
        body["outputConfig"] = rest.pop("output_config")
    if tier := rest.pop("service_tier", None):
        body["serviceTier"] = {"type": tier}
    body[_MODELS_OWN] = rest
    return {key: value for key, value in overridden(body, own).items() if value}


def _tool_choice(model: str, sent: Json) -> bytes:
    """`auto` is the default, and most models refuse to be told any choice."""
    choice = sent.get("tool_choice", "auto")
    if choice in ("auto", {"type": "auto"}):
        return b""
    if choice in ("required", {"type": "any"}):
        return b',"toolChoice":{"any":{}}'
    raise UsageError(
        f"Converse cannot send the tool_choice {choice!r} to {model!r}: use 'auto' or 'required'."
    )


def _inside(value: Any, *path: str) -> Any:
    for key in path:
        value = value.get(key) if type(value) is dict else None
    return value


def _id(call_id: str | None) -> str:
    return call_id if call_id and _VALID_ID.fullmatch(call_id) else f"call_{digest(call_id or '')}"


def _name(call: ToolCall) -> str:
    """A model may make up a name that Converse then refuses in the history."""
    if _VALID_NAME.fullmatch(call.name):
        return call.name
    return re.sub("[^a-zA-Z0-9_-]", "_", call.name)[:64] or "_"


def _encode_text(text: str, _: Json) -> Json:
    return {"type": "text", "value": text}


def _encode_call(call: ToolCall, _: Json) -> Json:
    arguments = orjson.Fragment(replayable(call.arguments))
    used = {"toolUseId": _id(call.id), "name": _name(call), "input": arguments}
    return {"type": "toolUse", "value": used}
