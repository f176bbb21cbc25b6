"""This is τ-bench's fault identification: who was at fault and, if it was the agent, how."""

import re
from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

from tausweep.messages import Message
from tausweep.models.providers.presets import preset_of
from tausweep.runner.job.call_log import CallLog
from tausweep.text import json_objects
from tausweep.triage.prompts import FaultPrompts

AUTHORS = ("user", "agent", "environment")
FAULT_TYPES = ("called_wrong_tool", "used_wrong_tool_argument", "goal_partially_completed", "other")
PARAMS = {"temperature": 1e-05}


class FaultLabel(NamedTuple):
    author: str
    author_description: str
    fault_type: str | None = None
    fault_description: str | None = None


async def label(calls: CallLog, prompts: FaultPrompts, intro: str, context: str) -> FaultLabel:
    async def classify(name: str, meanings: Sequence[str]) -> str:
        question = prompts.fill(f"{name}_question", intro=intro)
        choices = prompts.choices(name)
        text = prompts.fill("classify_user", question=question, context=context, choices=choices)
        read = partial(read_choice, meanings=meanings)
        system, user = prompts.fill("classify_system"), prompts.fill("json_suffix", text=text)
        return read(await _ask(calls, system, user, read))

    async def describe(name: str, **found: str) -> str:
        return await _ask(calls, prompts.fill(f"{name}_describe", intro=intro, **found), context)

    author = await classify("author", AUTHORS)
    why = await describe("author", author=author)
    if author != "agent":
        return FaultLabel(author, why)
    fault_type = await classify("type", FAULT_TYPES)
    return FaultLabel(author, why, fault_type, await describe("type", fault_type=fault_type))


async def _ask(
    calls: CallLog, system: str, user: str, read: Callable[[str], object] | None = None
) -> str:
    model = calls.models["judge"]
    messages = [Message.system(system), Message.user(user)]
    params = {}
    if model.wire.api == "anthropic":
        messages = [Message.user(f"{system}\n\n{user}")]
    elif model.wire.api == "chat" and preset_of(model.endpoint).json_mode:
        params["response_format"] = {"type": "json_object" if read else "text"}
    check = (lambda reply: read(reply.text)) if read else None
    return (await calls.ask("judge", messages, (), check=check, **params)).text


def read_choice(text: str, meanings: Sequence[str]) -> str:
    """Return what the letter in the reply's JSON stands for, or raise ValueError."""
    for found in json_objects(text):
        choice = {key.strip(): value for key, value in found.items()}.get("classification")
        # The letter must stand alone, so that the A of "Agent" does not count.
        letter = re.match(r"[A-Z]\b", choice) if isinstance(choice, str) else None
        if letter and (at := ord(letter[0]) - ord("A")) < len(meanings):
            return meanings[at]
    raise ValueError("it names none of the choices")
