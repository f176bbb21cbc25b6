"""Just enough HTTP/1.1 for a provider. A framework would cost more than the client it measures."""

import asyncio
import re
from collections import Counter
from collections.abc import Callable
from http import HTTPStatus
from typing import Any, NamedTuple

from tausweep.mock.request import Refusal, malformed

MAX_HEAD, MAX_BODY = 64 << 10, 16 << 20
_LINGER_SECONDS = 2.0

_REQUEST_LINE = re.compile(rb"([A-Z]+) ([^ ?]+)[^ ]* HTTP/1\.([01])")
_REASONS = {status.value: status.phrase.encode() for status in HTTPStatus}
_HEAD = (
    b"HTTP/1.1 %d %b\r\nX-Tausweep-Mock: 1\r\nContent-Type: %b\r\nContent-Length: %d\r\n%b\r\n%b"
)


class Head(NamedTuple):
    method: bytes
    path: bytes
    headers: dict[bytes, bytes]
    length: int
    keep_alive: bool


class Response(NamedTuple):
    data: bytes
    delay: float = 0.0
    hang_up: bool = False


def http(
    status: int, body: bytes, headers: bytes = b"", kind: bytes = b"application/json"
) -> bytes:
    return _HEAD % (status, _REASONS.get(status, b"Error"), kind, len(body), headers, body)


def _read_head(raw: bytes) -> Head:
    first, *lines = raw.split(b"\r\n")
    start = _REQUEST_LINE.fullmatch(first)
    if not start:
        raise malformed("This is not an HTTP/1.1 request.")
    headers = {}
    for line in lines:
        name, _, value = line.partition(b":")
        headers[name.lower()] = value.strip()
    if b"transfer-encoding" in headers:
        raise Refusal(411, "length_required", "Send the body whole, with a Content-Length.")
    length = headers.get(b"content-length", b"0")
    if not length.isdigit():
        raise malformed("Content-Length must be a number.")
    if len(length) > 20 or int(length) > MAX_BODY:
        raise Refusal(413, "request_too_large", f"A body may have {MAX_BODY:,} bytes at most.")
    keep_alive = start[3] == b"1" and headers.get(b"connection", b"").lower() != b"close"
    return Head(start[1], start[2], headers, int(length), keep_alive)


class Connection(asyncio.Protocol):
    """Answers a client's requests one at a time, in order."""

    transport: asyncio.Transport

    def __init__(
        self,
        respond: Callable[[Head, bytes], Response],
        stats: Counter[str],
        everyone: set["Connection"],
    ) -> None:
        self._respond, self._stats, self._everyone = respond, stats, everyone
        self._loop = asyncio.get_running_loop()
        self._buffer = bytearray()
        self._head: Head | None = None
        self._waiting = self._congested = self._refused = False

    def connection_made(self, transport: Any) -> None:
        self.transport = transport
        self._stats["connections"] += 1
        self._everyone.add(self)

    def connection_lost(self, error: Exception | None) -> None:
        self._everyone.discard(self)

    def pause_writing(self) -> None:
        self._congested = True

    def resume_writing(self) -> None:
        self._congested = False
        self._loop.call_soon(self._resume)

    def data_received(self, data: bytes) -> None:
        if self._refused:
            return
        self._buffer += data
        if self._waiting or self._congested:
            self.transport.pause_reading()
        else:
            self._serve()

    def _resume(self) -> None:
        if not self.transport.is_closing():
            self.transport.resume_reading()
            self._serve()

    def _serve(self) -> None:
        while self._buffer and not (self._waiting or self._congested):
            try:
                head = self._head = self._head or self._take_head()
            except Refusal as refusal:
                self._refuse(refusal)
                return
            if head is None or len(self._buffer) < head.length or self.transport.is_closing():
                return
            body = bytes(self._buffer[: head.length])
            del self._buffer[: head.length]
            self._head = None
            self._reply(self._respond(head, body), head.keep_alive)

    def _take_head(self) -> Head | None:
        end = self._buffer.find(b"\r\n\r\n", 0, MAX_HEAD)
        if end < 0:
            if len(self._buffer) >= MAX_HEAD:
                raise Refusal(431, "request_too_large", f"Headers may have {MAX_HEAD:,} bytes.")
            return None
        head = _read_head(bytes(self._buffer[:end]))
        del self._buffer[: end + 4]
        if b"expect" in head.headers:
            self.transport.write(b"HTTP/1.1 100 Continue\r\n\r\n")
        return head

    def _refuse(self, refusal: Refusal) -> None:
        self._refused = True
        self._buffer.clear()
        self._stats["refused"] += 1
        self.transport.write(http(refusal.status, refusal.body, b"Connection: close\r\n"))
        # Closing on a client that is still sending would reset it before it read the reason.
        self.transport.write_eof()
        self._loop.call_later(_LINGER_SECONDS, self.transport.close)

    def _reply(self, response: Response, keep_alive: bool) -> None:
        if not response.delay:
            self._send(response, keep_alive)
            return
        stats, self._waiting = self._stats, True
        stats["in_flight"] += 1
        stats["peak_in_flight"] = max(stats["peak_in_flight"], stats["in_flight"])
        self._loop.call_later(response.delay, self._send_late, response, keep_alive)

    def _send_late(self, response: Response, keep_alive: bool) -> None:
        self._waiting = False
        self._stats["in_flight"] -= 1
        self._send(response, keep_alive)
        if self._buffer:
            self._resume()

    def _send(self, response: Response, keep_alive: bool) -> None:
        if not self.transport.is_closing():
            self.transport.write(response.data)
            if response.hang_up or not keep_alive:
                self.transport.close()
