"""OpenAI's Responses API, used without state on the server."""

from collections.abc import Sequence
from typing import Any

from tausweep.errors import TransientError
from tausweep.messages import Json, Message, Reply, ToolCall, Usage
from tausweep.models.providers.classify import classify_inside
from tausweep.models.providers.endpoint import Api, Endpoint, RequestOptions
from tausweep.models.providers.families import chosen, gpt_version
from tausweep.models.wires.finishes import check_produced, finish_flags
from tausweep.models.wires.logprobs import from_parts
from tausweep.models.wires.reading import (
    cache_counts,
    count,
    detail,
    malformed,
    objects,
    split_reasoning,
    string,
    text_of,
    tool_call,
    usage_from,
)
from tausweep.models.wires.writing import Native, Wire, merge_items, once_each, replayable
from tausweep.text import json_bytes

_KINDS = ("message", "function_call")
_UNFINISHED = ("queued", "in_progress", "cancelled")


class ResponsesWire(Wire):
    api: Api = "responses"
    route = "/responses"

    def __init__(self, endpoint: Endpoint, request: RequestOptions) -> None:
        fields = chosen(request, ("seed",))
        if "max_tokens" in fields:
            fields["max_output_tokens"] = fields.pop("max_tokens")
        if "reasoning_effort" in fields:
            fields["reasoning"] = {"effort": fields.pop("reasoning_effort")}
        fields["store"] = False
        # GPT-4 and older refuse to be asked for reasoning.
        if (gpt_version(request.model) or (5, 0)) >= (5, 0):
            fields["include"] = ["reasoning.encrypted_content"]
        super().__init__(endpoint, request, fields)
        self.cap = self.sent.get("max_output_tokens")

    def encode(
        self, messages: Sequence[Message], tools: Sequence[Json], conversation: str
    ) -> bytes:
        opening = self.head + b',"input":['
        if len(messages) > 1 and messages[0].role == "system":
            (instructions,) = once_each(messages[:1], "instructions", _instructions)
            opening = b"".join((self.head, instructions, b',"input":['))
            messages = messages[1:]
        return self.joined(opening, self.serialised(messages), tools, conversation)

    def encode_message(self, message: Message) -> list[Json]:
        if message.role == "tool":
            call_id = message.tool_call_id or ""
            return [{"type": "function_call_output", "call_id": call_id, "output": message.text}]
        if message.role != "assistant":
            return [{"role": message.role, "content": message.text}]
        items = merge_items(message, self.native(message), _KINDS, _encode_text, _encode_call)
        kept = [item for item in items if not _is_lost(item)]
        if len(kept) < len(items):
            # An item's id ties it to the reasoning before it, which would then be asked for.
            kept = [{key: item[key] for key in item if key != "id"} for item in kept]
        return kept or [_encode_text("", {})]

    def encode_tool(self, tool: Json) -> Json:
        if "function" not in tool:
            return tool
        # Left unsaid, strict mode is on, and makes optional arguments required.
        return {"type": "function", "parameters": None, "strict": False, **tool["function"]}

    def usage(self, usage: Any) -> Usage | None:
        if type(usage) is not dict:
            return None
        return usage_from(
            count(usage.get("input_tokens")),
            count(usage.get("output_tokens")),
            *cache_counts(usage.get("input_tokens_details")),
            detail(usage.get("output_tokens_details"), "reasoning_tokens"),
        )

    def decode(self, body: Json) -> Reply:
        items = self._output(body)
        texts, thoughts, calls, refused = [], [], [], False
        scored: list[Json] = []
        for item in items:
            kind, content = item.get("type"), item.get("content")
            if kind == "function_call":
                call_id = item.get("call_id") or item.get("id")
                calls.append(tool_call(item.get("name"), item.get("arguments"), call_id))
            elif kind == "reasoning":
                thoughts.append(text_of(content) or text_of(item.get("summary")))
            elif kind == "message":
                parts = [] if type(content) is str else objects(content, "a message's content")
                texts.append(text_of(content))
                scored += parts
                if refusal := text_of(parts, "refusal"):
                    thoughts.append(refusal)
                    refused = True
        spoken = [text for text in texts if text is not None]
        text, reasoning, flags = split_reasoning(
            "\n\n".join(spoken) if spoken else None, "\n".join(filter(None, thoughts)), bool(calls)
        )
        finish, ending = _ending(body, refused)
        if not finish:
            made = detail(body.get("usage"), "output_tokens")
            check_produced(any(spoken) or len(items) > len(texts) or refused, made)
        usage = self.usage(body.get("usage"))
        # llama.cpp calls a reply completed even when the cap cut it off.
        if not ending and usage and usage.output == self.cap:
            ending = ("truncated",)
        native = Native(self.origin, text, items)
        return Reply(
            Message("assistant", text, tuple(calls), native=native),
            usage,
            string(body.get("model")),
            finish,
            reasoning,
            ending + flags,
            logprobs=from_parts(scored),
        )

    def _output(self, body: Any) -> list[Json]:
        if type(body) is not dict:
            raise malformed("it is not an object")
        if body.get("error") or body.get("status") == "failed":
            raise classify_inside(self.endpoint, self.model, body)
        if body.get("status") in _UNFINISHED:
            raise TransientError(f"The provider did not finish the reply ({body['status']}).")
        if body.get("output") is None:
            raise malformed("it has no output")
        return objects(body["output"], "its output")


def _instructions(system: Message) -> bytes:
    return b',"instructions":' + json_bytes(system.text)


def _encode_text(text: str, item: Json) -> Json:
    if item:
        return {**item, "content": [{"type": "output_text", "text": text, "annotations": []}]}
    return {"type": "message", "role": "assistant", "content": text}


def _encode_call(call: ToolCall, item: Json) -> Json:
    fields = {"call_id": call.id, "name": call.name, "arguments": replayable(call.arguments)}
    return {**item, "type": "function_call", **fields}


def _is_lost(item: Json) -> bool:
    """Reasoning that is only an id, which a server that stores nothing cannot look up."""
    held = item.get("encrypted_content") or item.get("content")
    return item.get("type") == "reasoning" and not held


def _ending(body: Json, refused: bool) -> tuple[str | None, tuple[str, ...]]:
    status, details = string(body.get("status")), body.get("incomplete_details")
    reason = string(details.get("reason")) if type(details) is dict else None
    finish = reason or status
    if refused:
        return finish, ("filtered",)
    return finish, ("truncated",) if finish == "incomplete" else finish_flags(finish)
