"""Anthropic's Messages API as a stream of content blocks."""

import json
from collections.abc import Iterator

from tausweep.messages import Json
from tausweep.models.streams.events import Assembler, append, pieces

_FIELDS = {
    "text_delta": "text",
    "thinking_delta": "thinking",
    "signature_delta": "signature",
    "input_json_delta": "partial_json",
}
_ENDING = ("stop_reason", "stop_sequence")


class AnthropicAssembler(Assembler):
    def __init__(self) -> None:
        super().__init__()
        self._body: Json = {}
        self._blocks: dict[int, Json] = {}
        self._stopped = False

    def add(self, event: Json) -> None:
        kind = event.get("type")
        if kind == "content_block_delta":
            delta, block = event["delta"], self._blocks[event["index"]]
            if field := _FIELDS.get(delta["type"]):
                append(block, field, delta[field])
            elif delta["type"] == "citations_delta":
                block["citations"] = block.get("citations") or []
                block["citations"].append(delta["citation"])
        elif kind == "content_block_start":
            self._blocks[event["index"]] = {**event["content_block"]}
            self.note_output()
        elif kind == "message_start":
            self._body, self._blocks = {**event["message"]}, {}
        elif kind == "message_delta":
            self._body |= event["delta"]
            # The counts are totals so far, and null stands for no change.
            counts = {k: v for k, v in (event.get("usage") or {}).items() if v is not None}
            self._body["usage"] = (self._body.get("usage") or {}) | counts
        elif kind == "message_stop":
            self._stopped = self.ended = True

    def whole(self) -> Json | None:
        # A gateway whose upstream broke may still close the message, but has no reason to give.
        if not (self._stopped and self._body.get("stop_reason")):
            return None
        for block in self._blocks.values():
            if "partial_json" in block and (written := block.pop("partial_json").getvalue()):
                try:
                    block["input"] = json.loads(written)
                except (ValueError, RecursionError):
                    block["input"] = written  # The cap cut it off, and it is not repaired.
        return {**self._body, "content": list(self._blocks.values())}


def events(body: Json) -> Iterator[Json]:
    usage = body.get("usage") or {}
    begun: Json = {"content": [], "usage": {**usage, "output_tokens": 0}, **dict.fromkeys(_ENDING)}
    yield {"type": "message_start", "message": body | begun}
    for index, block in enumerate(body.get("content") or ()):
        empty, deltas = _split(block)
        yield {"type": "content_block_start", "index": index, "content_block": block | empty}
        for kind, piece in deltas:
            delta = {"type": kind, _FIELDS[kind]: piece}
            yield {"type": "content_block_delta", "index": index, "delta": delta}
        yield {"type": "content_block_stop", "index": index}
    ending = {key: body.get(key) for key in _ENDING}
    yield {"type": "message_delta", "delta": ending, "usage": usage}
    yield {"type": "message_stop"}


def _split(block: Json) -> tuple[Json, list[tuple[str, str]]]:
    """The fields that a block starts without, and the deltas that fill them."""
    kind = block["type"]
    if kind == "tool_use":
        given = block["input"]
        written = given if type(given) is str else json.dumps(given)
        return {"input": {}}, [("input_json_delta", piece) for piece in pieces(written)]
    if kind not in ("text", "thinking"):
        return {}, []
    deltas = [(f"{kind}_delta", piece) for piece in pieces(block[kind])]
    if signature := block.get("signature"):
        return {kind: "", "signature": ""}, [*deltas, ("signature_delta", signature)]
    return {kind: ""}, deltas
