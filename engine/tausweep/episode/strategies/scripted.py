"""These conversations need no model: they perform a task's reference actions, or nothing."""

import json
from collections.abc import Iterable, Sequence

from tausweep.episode.conversation import Conversation
from tausweep.episode.playback import Line, play
from tausweep.episode.reward import Score, score
from tausweep.messages import Message, Side, ToolCall
from tausweep.world.domain import Domain
from tausweep.world.task import Action, Task

OPENING = "Hello, I need some help."
DECLINE = "Sorry, no."
_HAND_OVER: dict[Side, str] = {"agent": "Go ahead.", "user": "Done."}


def script(domain: Domain, actions: Sequence[Action], outputs: Sequence[str]) -> list[Line]:
    """List both sides' messages in order: the actions, then all the outputs, then the stop."""
    lines: list[Line] = [("user", Message.assistant(OPENING))]
    side: Side = "agent"
    ending = [action for action in actions if _ends(domain, action)]
    steps = [action for action in actions if not _ends(domain, action)]
    # A transfer would end the conversation before the outputs were said.
    for action in steps if outputs else steps + ending[:1]:
        if action.by != side:
            lines.append((side, Message.assistant(_HAND_OVER[side])))
            side = action.by
        call = ToolCall(action.name, json.dumps(dict(action.arguments)), f"call{len(lines):05d}")
        lines.append((side, Message.assistant(None, call)))
    if side == "user":
        lines.append((side, Message.assistant(_HAND_OVER[side])))
    closing = "; ".join(outputs) or (_HAND_OVER["user"] if actions else DECLINE)
    lines.append(("agent", Message.assistant(closing)))
    lines.append(("user", Message.assistant(domain.rules.stop_tokens[0])))
    return lines


def _ends(domain: Domain, action: Action) -> bool:
    tool = domain.toolboxes[action.by].get(action.name)
    return tool is not None and tool.ends


def replay(domain: Domain, task: Task, lines: Iterable[Line]) -> Conversation:
    conversation = Conversation(domain, task)
    play(conversation, list(lines))
    return conversation


def score_script(
    domain: Domain, task: Task, actions: Sequence[Action], outputs: Sequence[str]
) -> Score:
    return score(replay(domain, task, script(domain, actions, outputs)))
