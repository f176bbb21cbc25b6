"""What the streamed formats share: server-sent events, and text that comes in pieces."""

import json
import time
from abc import ABC, abstractmethod
from io import StringIO

import orjson

from tausweep.errors import RequestRefused, TransientError
from tausweep.messages import Json
from tausweep.models.bodies import parse_body
from tausweep.text import MAX_DEPTH

_PIECE = 16


class Assembler(ABC):
    """It is fed one stream's bytes, however they are cut, and gives the whole reply's body."""

    def __init__(self) -> None:
        self.ended = False
        """The format's last event has come, or an error."""
        self.first_token: float | None = None
        """When the first output came, by the monotonic clock."""
        self._error: Json | None = None
        self._unread = bytearray()

    @abstractmethod
    def add(self, event: Json) -> None:
        """Take in the next event."""

    @abstractmethod
    def whole(self) -> Json | None:
        """The reply, or None if it has not ended properly. Its text may be in a `StringIO`."""

    def note_output(self) -> None:
        self.first_token = self.first_token or time.monotonic()

    def feed(self, chunk: bytes) -> bool:
        """Read more of the stream, and say whether it held an event that is no keep-alive."""
        if b"\r" in chunk:
            chunk = chunk.replace(b"\r", b"")
        if unread := self._unread:
            unread += chunk
            if unread.find(b"\n\n", -len(chunk) - 1) < 0:
                return False
            chunk = bytes(unread)
            unread.clear()
        blocks = chunk.split(b"\n\n")
        unread += blocks.pop()
        heard = False
        try:
            for block in blocks:
                if not self.ended:
                    heard |= self._read(block)
        except (AttributeError, LookupError, TypeError, RecursionError):
            raise TransientError("An event of the stream is not in the expected form.") from None
        return heard

    def _read(self, block: bytes) -> bool:
        head, _, data = block.partition(b"data:")
        try:
            # Nearly every event is one line of strict JSON, with at most its name before it.
            event = None if head and (head[-1] != 10 or b"err" in head) else orjson.loads(data)
        except orjson.JSONDecodeError:
            event = None
        if event is None and (event := self._read_lines(block)) is None:
            return False
        kind = event.get("type")
        if event.get("error") or kind in ("error", "response.error"):
            self._error = event if event.get("error") else {"error": event}
            self.ended = True
        elif kind in ("ping", "keepalive"):
            return False
        else:
            self.add(event)
        return True

    def _read_lines(self, block: bytes) -> Json | None:
        fields = [line.partition(b":") for line in block.split(b"\n")]
        data = b"\n".join(value for name, _, value in fields if name == b"data").strip()
        if data == b"[DONE]":
            self.ended = True
        if self.ended or not data:
            return None
        event = parse_body(data)
        failed = any(name == b"event" and value.strip() == b"error" for name, _, value in fields)
        return {"error": event} if failed and not event.get("error") else event

    def body(self) -> bytes:
        """An error in the stream becomes an error's body, which the wire format then reads."""
        if (body := self._error or self.whole()) is None:
            raise TransientError("The stream ended before the reply did.")
        self.note_output()
        try:
            # Unlike orjson, this keeps NaN, long integers and a character cut between two events.
            return json.dumps(body, separators=(",", ":"), default=StringIO.getvalue).encode()
        except RecursionError:
            raise RequestRefused(f"the reply nests over {MAX_DEPTH} deep") from None


def append(into: Json, key: str, piece: str) -> None:
    """Add to a text, in time that does not grow with its length."""
    text = into.get(key)
    if type(text) is not StringIO:
        start, text = text, StringIO()
        text.write(start or "")
        into[key] = text
    text.write(piece)


def pieces(text: str) -> list[str]:
    return [text[at : at + _PIECE] for at in range(0, len(text), _PIECE)]


def framed(event: Json, name: str | None = None) -> bytes:
    data = json.dumps(event, separators=(",", ":"))
    return (f"event: {name}\ndata: {data}\n\n" if name else f"data: {data}\n\n").encode()
