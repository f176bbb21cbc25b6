"""A file per streamed format: from events to the body that would have come whole, and back."""

from tausweep.messages import Json
from tausweep.models.streams import anthropic, chat, responses
from tausweep.models.streams.events import Assembler, framed

ASSEMBLERS: dict[str, type[Assembler]] = {
    "chat": chat.ChatAssembler,
    "responses": responses.ResponsesAssembler,
    "anthropic": anthropic.AnthropicAssembler,
}


def to_events(api: str, body: Json, *, usage: bool = True) -> list[bytes]:
    """A whole reply as server-sent events. Only Chat lets a client do without the `usage`."""
    if api == "chat":
        return [*map(framed, chat.events(body, usage)), b"data: [DONE]\n\n"]
    events = responses.events(body) if api == "responses" else anthropic.events(body)
    return [framed(event, event["type"]) for event in events]
