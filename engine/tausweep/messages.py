"""Every layer shares these types: messages, tool calls, and the record of a model call."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal, Self, get_args

from tausweep.errors import UsageError

Json = dict[str, Any]
MessageRole = Literal["system", "user", "assistant", "tool"]
Side = Literal["agent", "user"]
Role = Literal["agent", "user", "judge", "embedder", "reranker"]
ROLES: tuple[Role, ...] = ("agent", "user", "judge")
"""These roles take part in an episode. `user` is the customer."""
RETRIEVAL: tuple[Role, ...] = ("embedder", "reranker")
"""The models that tools use. Their calls are stored under one role, `retrieval`."""
_Token = tuple[str | None, float | None, list[int] | None]
TokenLogprob = tuple[str | None, float | None, list[int] | None, list[_Token]]
"""A token's text, log probability and bytes, and the same of the likeliest tokens in its place."""


@dataclass(frozen=True, slots=True)
class ToolCall:
    """A call as the model wrote it. `arguments` is raw text, and need not be valid JSON."""

    name: str
    arguments: str = "{}"
    id: str = ""


class _Serialised:
    """This slot is no field, so copies, pickles and `asdict` leave it out."""

    __slots__ = ("encoded",)
    encoded: tuple[str, bytes]
    """Once it is set, it holds the key of the last wire format, and the bytes in that format."""


@dataclass(frozen=True, slots=True)
class Message(_Serialised):
    """One message of a model's history. It never changes, so it can keep its serialised form."""

    role: MessageRole
    content: str | None = None
    tool_calls: tuple[ToolCall, ...] = ()
    tool_call_id: str | None = None
    name: str | None = None
    """On a tool result, the tool's name."""
    error: bool = False
    source: str | None = field(default=None, repr=False, compare=False)
    """The model's own text, where a strategy such as ReAct parsed this message out of it."""
    native: Any = field(default=None, repr=False, compare=False)
    """Reasoning state in the provider's form. It goes back only to the model that made it."""

    @classmethod
    def system(cls, content: str) -> Self:
        return cls("system", content)

    @classmethod
    def user(cls, content: str) -> Self:
        return cls("user", content)

    @classmethod
    def assistant(cls, content: str | None = None, *tool_calls: ToolCall) -> Self:
        return cls("assistant", content, tool_calls)

    @classmethod
    def from_openai(cls, message: Mapping[str, Any]) -> Self:
        """Read a Chat Completions message. Arguments may be objects, as chat templates give."""
        try:
            role, content = message["role"], message.get("content")
            if isinstance(content, list):
                content = "".join(part["text"] for part in content)
            calls = tuple(map(_tool_call, message.get("tool_calls") or ()))
            answers = message.get("tool_call_id"), message.get("name")
            texts = (content, *answers, *(text for c in calls for text in (c.name, c.id)))
            if role in get_args(MessageRole) and all(isinstance(t, str | None) for t in texts):
                return cls(role, content, calls, *answers)
        except (AttributeError, KeyError, TypeError):
            pass
        raise UsageError(
            f"{message!r:.200} is not a Chat Completions message: give a dict with a role, and "
            "with text as its content or with tool_calls that each have a function and its name."
        )

    def to_openai(self) -> Json:
        """Return a new dict in Chat Completions form, without the provider's reasoning state."""
        message: Json = {"role": self.role, "content": self.content}
        if self.tool_calls:
            message["tool_calls"] = [
                {
                    "id": c.id,
                    "type": "function",
                    "function": {"name": c.name, "arguments": c.arguments},
                }
                for c in self.tool_calls
            ]
        answers = {"tool_call_id": self.tool_call_id, "name": self.name}
        return message | {key: value for key, value in answers.items() if value is not None}

    @property
    def text(self) -> str:
        """The content, or the empty string where there is none."""
        return self.content or ""

    def __deepcopy__(self, memo: Any) -> Self:
        return self


def _tool_call(call: Json) -> ToolCall:
    function = call["function"]
    given = function.get("arguments", "{}")
    arguments = given if isinstance(given, str) else json.dumps(given)
    return ToolCall(function["name"] or "", arguments, call.get("id") or "")


class ToolSchemas(tuple[Json, ...]):
    """A domain's `tools` array in Chat Completions form, serialised once per wire format."""

    def __init__(self, _: Any = ()) -> None:
        self.encoded: dict[Any, bytes] = {}


@dataclass(slots=True)
class Usage:
    """Tokens of one call. `input` includes both cache counts, and `output` the reasoning."""

    input: int
    output: int
    cached: int | None = None
    """This is None where the provider does not say."""
    cache_written: int = 0
    cache_written_long: int = 0
    """Written tokens kept longer, at a higher rate: 1 hour at Anthropic, and 12 at OpenAI."""
    reasoning: int = 0
    charged: float | None = None
    """Dollars, where the provider itself states the charge."""


@dataclass(slots=True)
class Reply:
    """A provider's answer, whatever its wire format."""

    message: Message
    usage: Usage | None = None
    model: str | None = None
    finish: str | None = None
    """The provider's own word for why it stopped."""
    reasoning: str | None = None
    flags: tuple[str, ...] = ()
    """Any of `truncated`, `filtered`, `unusual_finish`, `leaked_reasoning` and `unparsed_call`."""
    tier: str | None = None
    """The service tier that the provider says it used."""
    logprobs: list[TokenLogprob] | None = None
    prompt_token_ids: list[int] | None = None
    token_ids: list[int] | None = None


@dataclass(slots=True)
class Call:
    """One reply received, with what it took to get it. Times are in seconds."""

    by: Role
    reply: Reply
    started: float
    """When the reply was asked for, since the epoch."""
    queue_wait: float = 0.0
    """The time that our own limiter held the request, over all attempts."""
    retry_wait: float = 0.0
    """The time lost to failed attempts, their back-off and outages."""
    latency: float = 0.0
    """The time of the attempt that succeeded."""
    attempts: int = 1
    rate_limited: int = 0
    timeouts: int = 0
    cost: float | None = None
    discarded: bool = False
    """The reply was billed, but is unusable or from an abandoned try. Its column is `spent`."""
    wasted: tuple[tuple["Call", bytes], ...] = ()
    """Earlier attempts, with their bodies, that were billed but could not be read."""
    first_token: float | None = None
    """The part of `latency` before the first token came, if the reply was streamed."""
    led_to: int | None = None
    """For a user's own agent, the index in the transcript of the message that came next."""
    prompt: str | None = None
    """The request's body, if the run keeps prompts."""
