"""Chat Completions, as OpenAI and the many servers like it speak it."""

import math
import re
import sys
from collections.abc import Sequence
from typing import Any, NamedTuple

from tausweep.messages import Json, Message, Reply, ToolCall, Usage
from tausweep.models.providers.classify import classify_inside
from tausweep.models.providers.endpoint import Api, Endpoint, RequestOptions
from tausweep.models.providers.families import chosen, claude_version, is_openai_reasoner
from tausweep.models.providers.presets import preset_of, vendor_of
from tausweep.models.wires.finishes import UNUSUAL, check_produced, finish_flags
from tausweep.models.wires.logprobs import from_choice, has_tokens, token_ids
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
from tausweep.models.wires.writing import EPHEMERAL, Native, Wire, digest, once_each, replayable
from tausweep.text import json_bytes

_MESSAGE_KEYS = frozenset(("role", "content", "tool_calls"))
_CALL_KEYS = frozenset(("id", "type", "function", "index"))
_SHORT_ID = re.compile("[a-zA-Z0-9]{9}")


class _Turn(NamedTuple):
    """What a reply held that a `Message` does not."""

    content: Any
    fields: Json
    call_fields: Sequence[Json]


class ChatWire(Wire):
    api: Api = "chat"
    route = "/chat/completions"

    def __init__(self, endpoint: Endpoint, request: RequestOptions) -> None:
        preset = preset_of(endpoint)
        self.names = endpoint.tool_names
        if self.names is None:
            self.names = request.tool_names or preset.needs_tool_names
        fields = _fields(endpoint, request)
        self.marker = None
        if preset.marks_claude_cache and endpoint.cache and claude_version(request.model):
            self.marker = fields["cache_control"] = request.extra.get("cache_control", EPHEMERAL)
        super().__init__(endpoint, request, fields, self.names)
        self.opening = self.head + b',"messages":['
        self.marked_key = sys.intern(f"{self.key}{self.marker}")
        roles = ("user",) if preset.turn_defaults else ("user", "assistant")
        self._speech = {role: b'{"role":"%b","content":' % role.encode() for role in roles}
        self.charges = vendor_of(endpoint).states_cost

    def encode(
        self, messages: Sequence[Message], tools: Sequence[Json], conversation: str
    ) -> bytes:
        if self.marker and messages and messages[0].role == "system" and messages[0].content:
            parts = once_each(messages[:1], self.marked_key, self._marked)
            parts += self.serialised(messages[1:])
        else:
            parts = self.serialised(messages)
        return self.joined(self.opening, parts, tools, conversation)

    def serialise(self, message: Message) -> bytes:
        """Most messages are plain speech, which needs no dict."""
        opening = self._speech.get(message.role)
        plain = message.content is not None and message.native is None and not message.tool_calls
        if not (opening and plain):
            return super().serialise(message)
        return b"%b%b}," % (opening, json_bytes(message.content))

    def encode_message(self, message: Message) -> list[Json]:
        encoded: Json = {"role": message.role}
        if message.role == "tool":
            encoded["tool_call_id"] = self._id(message.tool_call_id or "")
            if self.names and message.name:
                encoded["name"] = message.name
        if message.content is not None:
            encoded["content"] = message.content
        elif self.endpoint.hosted and not message.tool_calls:
            encoded["content"] = ""
        if message.role == "assistant":
            self._complete_turn(message, encoded)
        return [encoded]

    def encode_tool(self, tool: Json) -> Json:
        return tool

    def _complete_turn(self, message: Message, encoded: Json) -> None:
        calls = [self._encode_call(call) for call in message.tool_calls]
        if calls:
            encoded["tool_calls"] = calls
        if message.native is not None and (native := self.native(message)):
            turn: _Turn = native.state
            encoded |= turn.fields
            if native.said == message.content and turn.content:
                encoded["content"] = turn.content
            for call, fields in zip(calls, turn.call_fields, strict=False):
                call |= fields
        for name, value in self.preset.turn_defaults.items():
            encoded.setdefault(name, value)
        for name, value in self.preset.call_defaults.items() if calls else ():
            calls[0].setdefault(name, value)

    def _encode_call(self, call: ToolCall) -> Json:
        function = {"name": call.name, "arguments": replayable(call.arguments)}
        return {"id": self._id(call.id), "type": "function", "function": function}

    def _id(self, call_id: str) -> str:
        if self.preset.short_call_ids and not _SHORT_ID.fullmatch(call_id):
            return digest(call_id)[:9]
        return call_id

    def _marked(self, system: Message) -> bytes:
        """The system prompt as a cache entry of its own, which all conversations share."""
        block = {"type": "text", "text": system.content, "cache_control": self.marker}
        return json_bytes({"role": "system", "content": [block]}) + b","

    def decode(self, body: Json) -> Reply:
        turn, finish, ending = self._choice(body)
        text = content = turn.get("content")
        reasoning, fields, calls, call_fields = None, {}, (), ()
        if not _MESSAGE_KEYS.issuperset(turn) and (fields := _others(turn, _MESSAGE_KEYS)):
            reasoning = _reasoning(fields)
            if string(fields.get("refusal")) and "filtered" not in ending:
                ending += ("filtered",)
        if content is not None and type(content) is not str:
            text, thought = _parts(content)
            reasoning = reasoning or thought
        if listed := turn.get("tool_calls"):
            calls, call_fields = _calls(listed)
        text, reasoning, flags = split_reasoning(text, reasoning, bool(calls))
        if not (finish or ending):
            made = detail(body.get("usage"), "completion_tokens")
            check_produced(bool(text or calls or reasoning or flags), made)
        native = None
        if fields or call_fields or text is not content:
            native = Native(self.origin, text, _Turn(content, fields, call_fields))
        reply = Reply(
            Message("assistant", text, calls, native=native),
            self.usage(body.get("usage")),
            string(body.get("model")),
            finish,
            reasoning,
            tuple(dict.fromkeys(ending + flags)) if ending else flags,
        )
        if has_tokens(body, choice := body["choices"][0]):
            reply.logprobs = from_choice(choice.get("logprobs"))
            reply.prompt_token_ids, reply.token_ids = token_ids(body, choice)
        return reply

    def _choice(self, body: Any) -> tuple[Json, str | None, tuple[str, ...]]:
        """The message, why it ended, and the flags for that ending."""
        if type(body) is not dict:
            raise malformed("it is not an object")
        if body.get("error") or body.get("object") == "error":
            raise classify_inside(self.endpoint, self.model, body)
        choices = body.get("choices")
        # MiniMax reports a failure in a field of its own.
        if not choices and body.get("base_resp"):
            raise classify_inside(self.endpoint, self.model, body)
        if type(choices) is not list or not choices or type(choice := choices[0]) is not dict:
            raise malformed("it has no choices")
        if choice.get("error"):
            raise classify_inside(self.endpoint, self.model, choice)
        turn, finish = choice.get("message"), string(choice.get("finish_reason"))
        ending = finish_flags(finish, string(choice.get("native_finish_reason")))
        if turn is None and ending and ending != UNUSUAL:
            turn = {}
        if type(turn) is not dict:
            raise malformed("its choice has no message")
        return turn, finish, ending

    def usage(self, usage: Any) -> Usage | None:
        if type(usage) is not dict:
            return None
        tokens_in = count(usage.get("prompt_tokens"))
        tokens_out = count(usage.get("completion_tokens"))
        # Gemini counts its thinking only in the total.
        rest = count(usage.get("total_tokens")) - tokens_in
        reasoning = 0
        cached, written, long = cache_counts(usage.get("prompt_tokens_details"))
        for key in ("prompt_cache_hit_tokens", "cached_tokens"):
            if not cached and usage.get(key) is not None:
                cached = count(usage[key])
        if details := usage.get("completion_tokens_details"):
            reasoning = detail(details, "reasoning_tokens")
        if rest > tokens_out:
            reasoning = reasoning or (rest - tokens_out if tokens_out >= 0 else 0)
            tokens_out = rest
        counted = usage_from(tokens_in, tokens_out, cached, written, long, reasoning)
        if self.charges and counted:
            counted.charged = _charge(usage)
        return counted


def _fields(endpoint: Endpoint, request: RequestOptions) -> Json:
    preset = preset_of(endpoint)
    fields = chosen(request, preset.refused_defaults)
    if not preset.url_often_overridden or endpoint.hosted or is_openai_reasoner(request.model):
        fields |= {new: fields.pop(old) for old, new in preset.renamed.items() if old in fields}
    if "reasoning_effort" in fields and preset.nests_effort:
        fields["reasoning"] = {"effort": fields.pop("reasoning_effort")}
    return fields


def _others(item: Json, known: frozenset[str]) -> Json:
    return {
        key: value for key, value in item.items() if key not in known and value not in (None, [])
    }


def _reasoning(fields: Json) -> str | None:
    """A refusal is not speech either, and is kept with the reasoning."""
    details = fields.get("reasoning_details")
    return (
        string(fields.get("reasoning_content"))
        or string(fields.get("reasoning"))
        or text_of(details)
        or text_of(details, "summary")
        or string(fields.get("refusal"))
    )


def _parts(content: Any) -> tuple[str | None, str | None]:
    """The text and the reasoning of content that is a list of parts."""
    if type(content) is not list:
        raise malformed("its content is neither text nor a list of parts")
    said, thought = [], []
    for part in content:
        if type(part) is dict and part.get("type") in ("thinking", "reasoning", "reasoning_text"):
            thought.append(text_of(part.get("thinking")) or part)
        else:
            said.append(part)
    return text_of(said), text_of(thought)


def _calls(listed: Any) -> tuple[Any, Any]:
    """The calls, and the unknown fields of each if any has some."""
    calls, plain = [], True
    for call in objects(listed, "tool_calls"):
        function = call.get("function")
        if type(function) is not dict:
            raise malformed("a tool call has no function")
        calls.append(tool_call(function.get("name"), function.get("arguments"), call.get("id")))
        plain = plain and _CALL_KEYS.issuperset(call)
    return tuple(calls), () if plain else [_others(call, _CALL_KEYS) for call in listed]


def _charge(usage: Json) -> float | None:
    """OpenRouter's charge. With the user's own provider key, that is only its fee."""
    amounts: list[Any] = [usage.get("cost")]
    if usage.get("is_byok"):
        details = usage.get("cost_details")
        amounts.append(details.get("upstream_inference_cost") if type(details) is dict else None)
    sound = all(type(amount) in (int, float) and 0 <= amount < 1e6 for amount in amounts)
    return math.fsum(amounts) if sound else None
