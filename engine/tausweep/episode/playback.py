"""This module plays given messages through a conversation, whose tools run for real."""

from collections.abc import Sequence
from itertools import takewhile

from tausweep.episode.conversation import Conversation
from tausweep.messages import Json, Message, Side, ToolCall
from tausweep.world.world import Result

Line = tuple[Side, Message]


class Diverged(Exception):
    """The given messages cannot be played as they stand."""


def play(conversation: Conversation, lines: Sequence[Line]) -> bool:
    """Play until the rules end the conversation, and say whether any message was left over.

    A recorded tool result is used only for a tool that fetches, which cannot run again.
    """
    greeted = conversation.rules.agent_greets and bool(lines) and lines[0][0] == "agent"
    for at, (by, message) in enumerate(lines):
        if at < greeted or message.role == "tool":
            continue
        if conversation.stop:
            return True
        if by != conversation.side:
            raise Diverged(f"the {by} speaks out of turn at message {len(conversation.transcript)}")
        following = (each for _, each in lines[at + 1 :])
        results = takewhile(lambda each: each.role == "tool", following)
        conversation.add(message, [Result(each.text, each.error) for each in results])
    return False


def as_line(stored: Json) -> Line:
    """Convert one item of an episode's `messages` column."""
    if stored["role"] == "tool":
        return stored["by"], Message("tool", stored["content"], error=bool(stored.get("error")))
    calls = tuple(ToolCall(**call) for call in stored.get("tool_calls") or ())
    return stored["by"], Message("assistant", stored["content"], calls)
