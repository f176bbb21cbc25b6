"""Signs, in a finished conversation, that the simulated customer misbehaved."""

from tausweep.episode.conversation import Conversation
from tausweep.episode.outcomes import Flag, Stop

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


def diagnose(conversation: Conversation, passed: bool) -> set[str]:
    """The conversation's own flags, and those that only its whole can show."""
    flags = set(conversation.flags)
    heard = [m.content or "" for m in conversation.seen_by["agent"] if m.role == "user"]
    if len(set(heard)) < len(heard):
        flags.add(Flag.REPEATED_MESSAGE)
    everything = "\n".join(heard).lower()
    if any(phrase in everything for phrase in _AGENT_PHRASES):
        flags.add(Flag.SUSPECTED_ROLE_SWAP)
    if not passed and conversation.stop == Stop.USER_STOP and _hung_up_early(conversation):
        flags.add(Flag.SUSPECTED_EARLY_STOP)
    return flags


def _hung_up_early(conversation: Conversation) -> bool:
    """The customer spoke and stopped in one message, with an expected write never tried."""
    parting = conversation.transcript[-1].message.text
    for token in conversation.rules.stop_tokens:
        parting = parting.replace(token, "")
    task, tried = conversation.task, {name for name, _ in conversation.called}
    expected = zip(task.actions, conversation.domain.goal(task).results, strict=True)
    return bool(parting.strip()) and any(
        result.write and not result.error and action.name not in tried
        for action, result in expected
    )
