"""Reads a Chat Completions request, as far as the mock needs it, and defines the responses."""

import json
import re
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, Protocol
from urllib.parse import quote, unquote

import orjson

from tausweep.messages import Json

_LABEL = re.compile(r"([^/]+)/([^/]*)/([^/]*)/([0-9]{1,9})")


class MockResponse(NamedTuple):
    status: int
    body: bytes
    headers: Mapping[str, str] = {}
    delay: float = 0.0
    hang_up_after: int | None = None
    """The server closes the connection after this many bytes of the body. At 0 it sends nothing."""
    events: Sequence[bytes] = ()
    """These are streamed in place of the body."""


class ApiError(Exception):
    """The mock answers with this error, in OpenAI's format."""

    def __init__(self, status: int, code: str, message: str) -> None:
        super().__init__(message)
        body = orjson.dumps({"error": {"message": message, "type": code, "code": code}})
        self.response = MockResponse(status, body)


def malformed(message: str) -> ApiError:
    return ApiError(400, "invalid_request_error", message)


def needs_label(cause: str) -> ApiError:
    remedy = "Send the header X-Tausweep-Episode: DOMAIN/SPLIT/TASK_ID/TRIAL."
    return ApiError(428, "episode_required", f"{cause} {remedy}")


class EpisodeLabel(NamedTuple):
    """A label says which episode a request belongs to."""

    domain: str
    split: str
    task: str
    trial: int

    @classmethod
    def parse(cls, text: str) -> "EpisodeLabel":
        found = _LABEL.fullmatch(text)
        if not (found and text.isprintable()):
            raise malformed("X-Tausweep-Episode must be DOMAIN/SPLIT/TASK_ID/TRIAL, URL-quoted.")
        return cls(unquote(found[1]), unquote(found[2]), unquote(found[3]), int(found[4]))

    def __str__(self) -> str:
        return "/".join(quote(str(part), safe="") for part in self)


class Chat:
    """`label` is the text of the header X-Tausweep-Episode, if it was sent."""

    __slots__ = ("has_tools", "label", "messages", "model", "roles", "stream", "streams_usage")

    def __init__(self, body: bytes, label: str | None) -> None:
        self.label = label
        try:
            request = _parse(body)
            self.model: str = request["model"]
            self.messages: list[Json] = request["messages"]
            self.roles: list[str] = [message["role"] for message in self.messages]
        except (ValueError, RecursionError, KeyError, TypeError):
            self.roles = []
        if not (self.roles and isinstance(self.model, str) and self.model.isprintable()):
            raise malformed("Send JSON with a model's name and a list of messages with roles.")
        self.stream, options = bool(request.get("stream")), request.get("stream_options")
        self.streams_usage = isinstance(options, dict) and bool(options.get("include_usage"))
        self.has_tools = bool(request.get("tools"))

    def text(self, position: int) -> str:
        content = self.messages[position].get("content")
        if isinstance(content, list):
            return "".join(str(part.get("text", "")) for part in content if isinstance(part, dict))
        return content if isinstance(content, str) else ""

    @property
    def opening(self) -> int:
        """Returns the position of the other side's first message."""
        return self.roles.index("user") if "user" in self.roles else 0

    @property
    def turn(self) -> int:
        """Counts the model's messages, leaving out a greeting that was written for it."""
        return self.roles[self.opening :].count("assistant")


def _parse(body: bytes) -> Any:
    try:
        return orjson.loads(body)
    except orjson.JSONDecodeError:
        # orjson refuses half a surrogate pair, which a history may hold.
        return json.loads(body)


class Answer(NamedTuple):
    message: bytes
    """This is the assistant's message, as JSON."""
    finish: bytes = b"stop"
    counter: str | None = None
    """The answer adds one to this counter of /stats."""


class Responder(Protocol):
    """A responder writes the models' answers, by simulation or from recordings."""

    def answer(self, chat: Chat) -> Answer:
        """Raises `ApiError` if the request has no answer."""
