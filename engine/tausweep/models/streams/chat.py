"""Chat Completions as a stream of chunks."""

from collections.abc import Iterator
from io import StringIO
from typing import Any

from tausweep.messages import Json
from tausweep.models.streams.events import Assembler, append, pieces
from tausweep.text import json_bytes

_SPOKEN = ("reasoning_content", "reasoning", "content", "refusal")
_TEXTS = frozenset((*_SPOKEN, "arguments", "text", "summary", "thinking", "signature"))
"""These fields come in pieces. Any other string is sent whole, and may be repeated."""
_CONTINUED = ("text", "thinking", "reasoning.text", "reasoning.summary")


class ChatAssembler(Assembler):
    def __init__(self) -> None:
        super().__init__()
        self._body: Json = {}
        self._choice: Json = {}
        self._message: Json = {"role": "assistant", "content": None}
        self._calls: list[Json] = []
        self._by_index: dict[int | None, Json] = {}

    def add(self, event: Json) -> None:
        body = self._body
        for key, value in event.items():
            if value:
                body[key] = value
        for choice in event.get("choices") or ():
            for key, value in choice.items():
                if not value:
                    continue
                if key == "delta":
                    self._add_delta(value)
                else:
                    _merge(self._choice, {key: value})

    def _add_delta(self, delta: Json) -> None:
        if not self.first_token and any(value for key, value in delta.items() if key != "role"):
            self.note_output()
        if "tool_calls" in delta:
            for piece in delta.pop("tool_calls") or ():
                self._add_to_call(piece)
        _merge(self._message, delta)

    def _add_to_call(self, piece: Json) -> None:
        index, function = piece.pop("index", None), piece.get("function") or {}
        call, name = self._by_index.get(index), function.get("name")
        # Some servers give every call the same index, or none.
        if call is None or (name and piece.get("id") and piece["id"] != call.get("id")):
            call = self._by_index[index] = self._by_index[None] = {"function": {}}
            self._calls.append(call)
        if name and (begun := call["function"].get("name")) and begun != name:
            function["name"] = begun + name
        _merge(call, piece)

    def whole(self) -> Json | None:
        choice, message = self._choice, self._message
        # The usage follows the finish reason, so a stream that stops between them was cut.
        closed = self.ended or "usage" in self._body
        if not (choice.get("error") or (choice.get("finish_reason") and closed)):
            return None
        if self._calls:
            message["tool_calls"] = self._calls
            if type(message["content"]) is StringIO and not message["content"].tell():
                message["content"] = None
        self._body.pop("obfuscation", None)
        choices = [{"index": 0, **choice, "message": message}]
        return {**self._body, "object": "chat.completion", "choices": choices}


def _merge(into: Json, delta: Json) -> None:
    for key, value in delta.items():
        held, kind = into.get(key), type(value)
        if kind is str and type(held) is StringIO:
            held.write(value)
        elif kind is str and key in _TEXTS:
            if type(held) is not list:
                append(into, key, value)
            elif value:
                _extend(held, [{"type": "text", "text": value}])
        elif kind is list:
            if type(held) is not list:
                # Mistral's content changes between text and a list of parts.
                said = held.getvalue() if type(held) is StringIO else None
                held = into[key] = [{"type": "text", "text": said}] if said else []
            _extend(held, value)
        elif kind is dict and type(held) is dict:
            _merge(held, value)
        elif value or (held is None and value is not None):
            into[key] = value


def _extend(held: list[Any], items: list[Any]) -> None:
    """A block of text or reasoning goes on until another begins, or its signature has come."""
    for item in items:
        last = held[-1] if held else None
        if (
            type(item) is dict
            and type(last) is dict
            and item.get("type") in _CONTINUED
            and (item["type"], item.get("index")) == (last.get("type"), last.get("index"))
            and not _signed(last)
        ):
            _merge(last, item)
        else:
            held.append(item)


def _signed(block: Json) -> bool:
    signature = block.get("signature")
    return bool(signature.tell() if type(signature) is StringIO else signature)


def events(body: Json, usage: bool) -> Iterator[Json]:
    head = {key: value for key, value in body.items() if key not in ("choices", "usage")}
    head["object"] = "chat.completion.chunk"
    choice = dict(body["choices"][0])
    for delta in _deltas(choice.pop("message")):
        yield {**head, "choices": [{"index": 0, "delta": delta, "finish_reason": None}]}
    yield {**head, "choices": [{"index": 0, **choice, "delta": {}}]}
    if usage and body.get("usage"):
        yield {**head, "choices": [], "usage": body["usage"]}


def _deltas(message: Json) -> Iterator[Json]:
    texts = {key: message[key] for key in _SPOKEN if type(message.get(key)) is str}
    others = {key: value for key, value in message.items() if key != "tool_calls"}
    yield others | dict.fromkeys(texts, "")
    for key, text in texts.items():
        yield from ({key: piece} for piece in pieces(text))
    for index, call in enumerate(message.get("tool_calls") or ()):
        function = call["function"]
        yield {"tool_calls": [{**call, "index": index, "function": {**function, "arguments": ""}}]}
        given = function.get("arguments") or ""
        for piece in pieces(given if isinstance(given, str) else json_bytes(given).decode()):
            yield {"tool_calls": [{"index": index, "function": {"arguments": piece}}]}
