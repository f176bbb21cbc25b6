"""Vertex AI serves Claude in Anthropic's format and other models in Chat's, at its own paths."""

from collections.abc import Sequence
from dataclasses import replace
from urllib.parse import quote

from tausweep.errors import UsageError
from tausweep.messages import Message
from tausweep.models.providers.endpoint import Endpoint, RequestOptions
from tausweep.models.providers.families import claude_version
from tausweep.models.wires.anthropic import SAMPLING_VERSION, AnthropicWire
from tausweep.models.wires.chat import ChatWire
from tausweep.models.wires.writing import Wire
from tausweep.text import json_bytes

_SAMPLING_VERSION = "vertex-2023-10-16"


def vertex_wire(endpoint: Endpoint, request: RequestOptions) -> Wire:
    api = request.api or endpoint.api or ("anthropic" if claude_version(request.model) else "chat")
    if request.embeds or api not in ("chat", "anthropic"):
        raise UsageError(
            f"Endpoint {endpoint.name!r} has no {'embeddings' if request.embeds else api} API for "
            f"{request.model!r}: use another provider, or the api 'chat' or 'anthropic'."
        )
    if api == "anthropic":
        return _ClaudeWire(endpoint, request)
    name = request.model if "/" in request.model else f"google/{request.model}"
    wire = ChatWire(endpoint, replace(request, model=name))
    wire.path = f"{_location(endpoint)}/endpoints/openapi{wire.route}"
    return wire


def _location(endpoint: Endpoint) -> str:
    """The part of the path to the project's location that the base URL lacks."""
    if "/projects/" in (url := endpoint.urls[0]):
        return ""
    version = "" if url.endswith(("/v1", "/v1beta1")) else "/v1"
    return f"{version}/projects/{endpoint.project}/locations/{endpoint.region}"


class _ClaudeWire(AnthropicWire):
    def __init__(self, endpoint: Endpoint, request: RequestOptions) -> None:
        if endpoint.anthropic_version == _SAMPLING_VERSION:
            endpoint = replace(endpoint, anthropic_version=SAMPLING_VERSION)
        super().__init__(endpoint, request)
        self.assistant_may_open = False
        if self.version == SAMPLING_VERSION:
            self.sent["anthropic_version"] = _SAMPLING_VERSION
        name = quote(str(self.sent["model"]).removeprefix("anthropic/"), safe="@")
        model = f"{_location(endpoint)}/publishers/anthropic/models/{name}"
        self.path, self.stream_path = f"{model}:rawPredict", f"{model}:streamRawPredict"
        body = {k: v for k, v in self.sent.items() if k not in ("model", "tool_choice")}
        self.head = json_bytes(body)[:-1]

    def own_headers(self) -> dict[str, str]:
        return Wire.own_headers(self)

    def add_turns(self, parts: list[bytes], messages: Sequence[Message]) -> None:
        """The last block is marked for the cache in the body's place."""
        super().add_turns(parts, messages)
        parts[-1] = parts[-1][:-1] + self.marker + b"}"
