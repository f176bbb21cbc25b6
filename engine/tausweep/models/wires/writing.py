"""What the wire formats share in writing a request: bytes made once, and then only joined."""

import json
import sys
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any
from urllib.parse import urlsplit

import orjson
import xxhash

from tausweep.errors import UsageError
from tausweep.messages import Json, Message, Reply, ToolCall, ToolSchemas, Usage
from tausweep.models.providers.endpoint import Api, Endpoint, RequestOptions
from tausweep.models.providers.presets import preset_of
from tausweep.text import json_bytes, well_formed

EPHEMERAL = {"type": "ephemeral"}

_WITH_TOOLS = ("tool_choice", "parallel_tool_calls")
_CACHE_FIELDS = ("cache_control", "prompt_cache_key")
_AZURE_CACHE_KEYS = 4
"""Each key pays for the prefix once, and one key alone overflows its machine in a sweep."""


@dataclass(frozen=True, slots=True)
class Native:
    """A turn in its server's own form: the value of `Message.native`."""

    origin: tuple[str, str, Api]
    """The endpoint's name, the model and the wire format."""
    said: str | None
    """The content as it was decoded, to tell whether someone has changed it since."""
    state: Any


class Wire(ABC):
    """One role's requests to one endpoint, and their replies. `wire_for` makes one."""

    api: Api
    route: str
    streams = True
    """Whether its route can answer with server-sent events."""
    stream_path: str | None = None
    """Where a stream is asked for, if not at `path`."""

    def __init__(
        self, endpoint: Endpoint, request: RequestOptions, fields: Json, *style: object
    ) -> None:
        """`style` is whatever, besides the origin, changes how a message is encoded."""
        self.endpoint, self.model = endpoint, request.model
        self.preset = preset = preset_of(endpoint)
        self.origin = (endpoint.name, request.model, self.api)
        self.key = sys.intern(repr((self.origin, endpoint.preset, endpoint.hosted, style)))
        # Anthropic's base URLs stop short of the version; all others include it.
        bare = "anthropic" in (self.api, preset.api) and not endpoint.urls[0].endswith("/v1")
        self.path = f"/v1{self.route}" if bare else self.route
        self.headers: Mapping[str, str] = self._all_headers()
        body = overridden({"model": request.model, **fields}, request.extra)
        # The run manifest records these. Fields that only steer caching change no result.
        self.sent = {key: value for key, value in body.items() if key not in _CACHE_FIELDS}
        beside_tools = {key: body.pop(key) for key in _WITH_TOOLS if key in body}
        self.head = json_bytes(body)[:-1]
        self.beside_tools = b"," + json_bytes(beside_tools)[1:-1] if beside_tools else b""
        # Different keys keep caches apart, and OpenAI routes by the prefix without one.
        self.key_per_episode = request.version < 2
        known = endpoint.hosted and (
            preset.openai_api if self.key_per_episode else preset.needs_cache_key
        )
        self.keyed = known and endpoint.cache and "prompt_cache_key" not in body

    @abstractmethod
    def encode(
        self, messages: Sequence[Message], tools: Sequence[Json], conversation: str
    ) -> bytes:
        """The request's body. `conversation` is a stable id, which picks a cache key.

        The same arguments give the same bytes in every process: the journal is keyed by their hash.
        """

    @abstractmethod
    def decode(self, body: Json) -> Reply:
        """Read a 200's parsed body. A failure inside it raises the fitting `ProviderError`."""

    @abstractmethod
    def usage(self, usage: Any) -> Usage | None:
        """Read a body's `usage`."""

    @abstractmethod
    def encode_message(self, message: Message) -> list[Json]:
        """The message as elements of the body's list."""

    @abstractmethod
    def encode_tool(self, tool: Json) -> Json:
        """A Chat Completions tool in this format."""

    def own_headers(self) -> dict[str, str]:
        return {"Authorization": f"Bearer {self.endpoint.key}"} if self.endpoint.key else {}

    def native(self, message: Message) -> Native | None:
        """The turn's state, if this very model made it."""
        native = message.native
        return native if isinstance(native, Native) and native.origin == self.origin else None

    def serialised(self, messages: Sequence[Message]) -> list[bytes]:
        return once_each(messages, self.key, self.serialise)

    def serialise(self, message: Message) -> bytes:
        """The message's elements, each followed by a comma."""
        try:
            listed = json_bytes(self.encode_message(message))
        except orjson.JSONEncodeError:
            # State that JSON cannot carry back, such as a 100-digit number.
            listed = json_bytes(self.encode_message(replace(message, native=None)))
        return listed[1:-1] + b"," if listed != b"[]" else b""

    def tools_field(self, tools: Sequence[Json]) -> bytes:
        cache = tools.encoded if isinstance(tools, ToolSchemas) else {}
        if (encoded := cache.get(self.api)) is None:
            listed = [self.encode_tool(tool) for tool in tools]
            encoded = cache[self.api] = b',"tools":' + json_bytes(listed)
        return encoded

    def joined(
        self, opening: bytes, parts: list[bytes], tools: Sequence[Json], conversation: str
    ) -> bytes:
        """The body, from an opening that ends in `[` and messages that end in commas."""
        if parts:
            parts[-1] = parts[-1][:-1]
        parts.insert(0, opening)
        parts += (b"]", self.tools_field(tools), self.beside_tools) if tools else (b"]",)
        if self.keyed and conversation:
            if not self.key_per_episode:
                conversation = f"tausweep-{int(digest(conversation), 16) % _AZURE_CACHE_KEYS}"
            parts += (b',"prompt_cache_key":', json_bytes(conversation))
        parts.append(b"}")
        return b"".join(parts)

    def _all_headers(self) -> dict[str, str]:
        endpoint = self.endpoint
        ours = {"Content-Type": "application/json", **self.own_headers()}
        folded = {
            name.lower(): (name, value) for name, value in (ours | {**endpoint.headers}).items()
        }
        if "authorization" in folded and any("@" in urlsplit(url).netloc for url in endpoint.urls):
            raise UsageError(
                f"Endpoint {endpoint.name!r} has both a key and a password in its URL, "
                "and only one can be sent: remove the other."
            )
        return dict(folded.values())


def once_each(
    messages: Sequence[Message], key: str, serialise: Callable[[Message], bytes]
) -> list[bytes]:
    """Serialise the messages that do not yet hold their bytes under this interned key."""
    parts = []
    for message in messages:
        try:
            held, part = message.encoded
        except AttributeError:
            held = ""
        if held is not key:
            object.__setattr__(message, "encoded", (key, part := serialise(message)))
        parts.append(part)
    return parts


def overridden(fields: Json, extra: Mapping[str, Any]) -> Json:
    """Tables merge, so that asking for a reasoning summary does not undo the effort."""
    merged = dict(fields)
    for key, value in extra.items():
        both = isinstance(value, dict) and isinstance(fields.get(key), dict)
        merged[key] = {**fields[key], **value} if both else value
    return merged


def digest(text: str) -> str:
    return xxhash.xxh3_64_hexdigest(text.encode(errors="replace"))


def replayable(arguments: str) -> str:
    """Arguments as a strict JSON object. Servers parse old calls, and fail on broken ones."""
    try:
        return arguments if isinstance(orjson.loads(arguments), dict) else "{}"
    except orjson.JSONDecodeError:
        pass
    try:
        value = well_formed(json.loads(arguments, parse_constant=str))
        return json.dumps(value, allow_nan=False) if isinstance(value, dict) else "{}"
    except (ValueError, RecursionError):
        return "{}"


def merge_items(
    message: Message,
    native: Native | None,
    kinds: tuple[str, str],
    encode_text: Callable[[str, Json], Json],
    encode_call: Callable[[ToolCall, Json], Json],
) -> list[Json]:
    """A turn's own items in their order, with the message's text and calls in their places.

    `kinds` are the types of a text item and a call item. Each encoder is given the item that
    it replaces, or an empty one.
    """
    text_kind, call_kind = kinds
    intact = native is not None and native.said == message.content
    text = None if intact else message.content
    calls = iter(message.tool_calls)
    items: list[Json] = []
    for item in native.state if native else ():
        kind = item.get("type")
        if text and kind in kinds:
            items.append(encode_text(text, item if kind == text_kind else {}))
            text = None
        if kind == call_kind:
            if call := next(calls, None):
                items.append(encode_call(call, item))
        elif intact or kind != text_kind:
            items.append(item)
    if text:
        items.append(encode_text(text, {}))
    items += [encode_call(call, {}) for call in calls]
    # Reasoning that leads to nothing is refused.
    while items and items[-1].get("type") not in kinds:
        items.pop()
    return items
