"""The Responses API as a stream, whose last event holds the whole reply."""

from collections.abc import Iterator

from tausweep.messages import Json
from tausweep.models.streams.events import Assembler, pieces

_ENDINGS = ("response.completed", "response.incomplete", "response.failed")
_UNWRITTEN: dict[str, Json] = {"message": {"content": []}, "function_call": {"arguments": ""}}


class ResponsesAssembler(Assembler):
    def __init__(self) -> None:
        super().__init__()
        self._items: list[Json] = []
        self._body: Json | None = None

    def add(self, event: Json) -> None:
        kind = event.get("type", "")
        if kind == "response.output_item.done":
            self._items.append(event["item"])
        elif kind in _ENDINGS:
            self._body = body = {"status": kind.removeprefix("response."), **event["response"]}
            # A gateway may leave the output out of the last event.
            body["output"] = body.get("output") or self._items
            self.ended = True
        elif not self.first_token and kind.endswith((".delta", "output_item.added")):
            self.note_output()

    def whole(self) -> Json | None:
        return self._body


def events(body: Json) -> Iterator[Json]:
    for number, (kind, fields) in enumerate(_steps(body)):
        yield {"type": f"response.{kind}", "sequence_number": number, **fields}


def _steps(body: Json) -> Iterator[tuple[str, Json]]:
    begun: Json = {**body, "status": "in_progress", "output": [], "usage": None}
    yield "created", {"response": begun}
    yield "in_progress", {"response": begun}
    for index, item in enumerate(body["output"]):
        place = {"output_index": index, "item_id": item.get("id")}
        empty = _UNWRITTEN.get(item["type"])
        added = {**item, **empty, "status": "in_progress"} if empty else item
        yield "output_item.added", {"output_index": index, "item": added}
        if item["type"] == "function_call":
            for piece in pieces(item["arguments"]):
                yield "function_call_arguments.delta", {**place, "delta": piece}
            called = {"name": item["name"], "arguments": item["arguments"]}
            yield "function_call_arguments.done", place | called
        elif item["type"] == "message":
            for at, part in enumerate(item["content"]):
                yield from _part_steps(part, {**place, "content_index": at})
        yield "output_item.done", {"output_index": index, "item": item}
    status = body.get("status")
    yield status if status in ("incomplete", "failed") else "completed", {"response": body}


def _part_steps(part: Json, place: Json) -> Iterator[tuple[str, Json]]:
    kind = part["type"]
    key, more = ("refusal", place) if kind == "refusal" else ("text", {**place, "logprobs": []})
    yield "content_part.added", {**place, "part": {**part, key: ""}}
    for piece in pieces(part[key]):
        yield f"{kind}.delta", {**more, "delta": piece}
    yield f"{kind}.done", {**more, key: part[key]}
    yield "content_part.done", {**place, "part": part}
