"""This module looks in a finished conversation for signs of a bad customer or server parser."""

import re
from collections.abc import Collection

from tausweep.episode.conversation import Conversation
from tausweep.episode.outcomes import Flag, Stop
from tausweep.messages import Message

_AGENT_PHRASES = (
    "thanks for contacting",
    "thank you for contacting",
    "how can i assist you",
    "how may i assist you",
    "how can i help you",
    "anything else i can help",
    "anything else i can assist",
    "could you please provide your",
    "what is your order number",
)
# How a tool's name stands in a call, and not in a sentence. NAME is the name.
_WRITTEN_CALL = "|".join(
    (
        r"\bNAME(?:\(\s*+(?:\w+\s*+[=:]|[{\"'])|\s*+\{\s*+(?:\w++:|[\"'}]))",  # with arguments
        r"(?:\[|^)NAME\(\)",  # without, in a list or on a line of its own
        r"[\"'](?:name|tool|tool_name|function)[\"']:\s*+[\"']NAME[\"']",
        r"<NAME[\s/>]|\bfunctions\.NAME\b",
    )
)
_MARKUP_IN_NAME = re.compile(r"[<>|(){}\[\]\"=\n]|^functions[./]|^$")
_MARKUP_IN_ARGUMENTS = re.compile(
    r"</?(?:tool_call|function|parameter|invoke|arg_key|arg_value)[>=]|<[|｜][\w\"▁]+[|｜]>"
)


def diagnose(conversation: Conversation, passed: bool) -> set[str]:
    """Return the conversation's own flags, and those that only the whole transcript shows."""
    flags = set(conversation.flags)
    heard = [m.content or "" for m in conversation.seen_by["agent"] if m.role == "user"]
    if len(set(heard)) < len(heard):
        flags.add(Flag.REPEATED_MESSAGE)
    everything = "\n".join(heard).lower()
    if any(phrase in everything for phrase in _AGENT_PHRASES):
        flags.add(Flag.SUSPECTED_ROLE_SWAP)
    if not passed and conversation.stop == Stop.USER_STOP and _hung_up_early(conversation):
        flags.add(Flag.SUSPECTED_EARLY_STOP)
    tools = conversation.domain.toolboxes
    for by, message, _, offered in conversation.transcript:
        if message.role != "tool" and unparsed_call(offered or message, tools[by]):
            flags.add(Flag.UNPARSED_CALL)
            break
    return flags


def unparsed_call(message: Message, tools: Collection[str]) -> bool:
    """Whether the text holds a call to one of these tools, or a call holds the markup around it."""
    for call in message.tool_calls:
        if call.name not in tools and _MARKUP_IN_NAME.search(call.name):
            return True
        if "<" in call.arguments and _MARKUP_IN_ARGUMENTS.search(call.arguments):
            return True
    text = message.content
    if not text or not ("(" in text or "{" in text or "<" in text):
        return False
    return any(
        re.search(_WRITTEN_CALL.replace("NAME", re.escape(name)), text, re.MULTILINE)
        for name in tools
        if name in text
    )


def _hung_up_early(conversation: Conversation) -> bool:
    """The customer spoke and stopped in one message, with an expected write never tried."""
    parting = conversation.transcript[-1].message.text
    for token in conversation.rules.stop_tokens:
        parting = parting.replace(token, "")
    task, tried = conversation.task, {call.name for call in conversation.called}
    expected = zip(task.actions, conversation.domain.goal(task).results, strict=True)
    return bool(parting.strip()) and any(
        result.write and not result.error and action.name not in tried
        for action, result in expected
    )
