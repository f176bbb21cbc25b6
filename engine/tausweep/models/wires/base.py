"""What the client needs of a wire format."""

from collections.abc import Mapping, Sequence
from typing import Any, Protocol

from tausweep.messages import Json, Message, Reply, Usage
from tausweep.models.providers.endpoint import Api


class Wire(Protocol):
    """One role's requests to one endpoint. Made by `wire_for(endpoint, request)`."""

    api: Api
    path: str
    """Follows the base URL."""
    headers: Mapping[str, str]
    """All of them: content type, key, version and the endpoint's own."""
    sent: Json
    """The body's fields besides the conversation and tools, for the evidence record. It leaves
    out what only steers caching, which does not change what is measured."""

    def encode(
        self, messages: Sequence[Message], tools: Sequence[Json], conversation: str
    ) -> bytes:
        """The body. Messages and `ToolSchemas` are serialised once, then only joined.

        The same arguments give the same bytes in every process, since the journal is keyed by
        their hash. `conversation` is a stable id, which picks one of Azure's cache keys.
        """

    def usage(self, usage: Any) -> Usage | None:
        """Read a body's `usage`."""

    def decode(self, body: Json) -> Reply:
        """Read a 200's parsed body. A failure inside it raises the fitting `ProviderError`."""
