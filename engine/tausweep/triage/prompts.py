"""These are the fault judge's prompts. τ-bench's own domains bring its published ones."""

import json
from collections.abc import Iterator, Sequence
from string import Template

from tausweep.episode.strategies.registry import agent_strategy
from tausweep.messages import Json
from tausweep.replay.history import as_recorded
from tausweep.replay.stored import failed_checks
from tausweep.store.record import Setup, StoredTask
from tausweep.world.domain import Domain

_INTRO = (
    "A support agent failed a task. You are shown the brief of the simulated customer, what the "
    "task expected, and the conversation with every tool call. The reference actions are one way "
    "to reach the goal; if there are none, nothing should have changed."
)
_CONTEXT = (
    "\n\nReference actions:\n${actions}\n\nChecks that failed:\n${failed}"
    "\n\nConversation:\n${transcript}\n"
)
_BRIEFLY = "Keep to a few sentences, on what was done that differs from what was expected."

DEFAULTS = {
    "fault.intro_actions": _INTRO,
    "fault.intro_outputs": _INTRO,
    "fault.context_head": "----- start user instruction -----\n${instruction}\n----- end -----",
    "fault.context_actions": _CONTEXT,
    "fault.context_outputs": "\n\nThe agent had to say each of:\n${outputs}" + _CONTEXT,
    "fault.author_question": (
        "${intro}\n\nWho caused the failure? It was the customer if they strayed from their "
        "brief, and the agent if it did the wrong thing or left something undone. Anything else, "
        "such as a faulty tool or task, is the environment."
    ),
    "fault.author_options": json.dumps(["The customer", "The agent", "The environment"]),
    "fault.author_describe": "${intro}\n\nSay how the ${author} caused the failure. " + _BRIEFLY,
    "fault.type_question": "${intro}\n\nWhat kind of mistake was the agent's first?",
    "fault.type_options": json.dumps(
        [
            "It called a tool that it should not have",
            "It called the right tool, but got an argument wrong",
            "It did only part of what was needed",
            "None of these",
        ]
    ),
    "fault.type_describe": '${intro}\n\nSay where the mistake "${fault_type}" lies. ' + _BRIEFLY,
    "fault.classify_system": (
        "You pick one of several lettered choices. Answer with JSON alone, in the form "
        '{"classification": "<the letter>"}'
    ),
    "fault.classify_user": "${question}\n\n${context}\n\nChoices:\n${choices}",
    "fault.json_suffix": "${text}",
}


class FaultPrompts:
    def __init__(self, domain: Domain | None) -> None:
        own = domain.prompts if domain else {}
        self.templates = {name: own.get(name, text) for name, text in DEFAULTS.items()}
        self._domain = domain

    def fill(self, name: str, **values: object) -> str:
        return Template(self.templates[f"fault.{name}"]).safe_substitute(values)

    def choices(self, name: str) -> str:
        options = json.loads(self.templates[f"fault.{name}_options"])
        return "\n".join(f"{chr(ord('A') + at)}. {text}" for at, text in enumerate(options))

    def about(self, setup: Setup, task: StoredTask, row: Json) -> tuple[str, str]:
        """Build the introduction and the context that every question on one episode shares."""
        kind = "outputs" if task.outputs else "actions"
        actions = [
            {"name": each.name, "kwargs": each.arguments}
            | ({"by": "the customer"} if each.by == "user" else {})
            for each in task.actions
        ]
        lost = failed_checks(row["checks"])
        context = self.fill(
            f"context_{kind}",
            outputs=repr(task.outputs),
            actions=json.dumps(actions, indent=4),
            trajectory="\n".join(self._trajectory(setup, row["messages"])),
            transcript="\n".join([*_transcript(row["messages"]), f"(It ended: {row['stop']}.)"]),
            failed="\n".join(f"{check['kind']}: {check['name']}" for check in lost) or "None.",
        )
        head = self.fill("context_head", instruction=task.instruction)
        return self.fill(f"intro_{kind}"), head + context

    def _trajectory(self, setup: Setup, messages: Sequence[Json]) -> Iterator[str]:
        """Yield the agent's history as τ-bench prints it, which shows no tool call."""
        in_text = agent_strategy(setup.measured.agent.strategy).writes_text
        for message in messages:
            role, text = message["role"], message["content"]
            if role == "tool" or (in_text and role == "assistant"):
                text = as_recorded(message)
            if in_text and role == "tool" and self._domain:
                role, text = "user", self._domain.prompt("agent.tool_output", observation=text)
            yield f"{role.capitalize()}: {text}"


def _transcript(messages: Sequence[Json]) -> Iterator[str]:
    for message in messages:
        side = "Agent" if message["by"] == "agent" else "Customer"
        if message["role"] == "tool":
            yield f"Result: {as_recorded(message)}"
        elif message["content"]:
            yield f"{side}: {message['content']}"
        for call in message["tool_calls"] or ():
            yield f"{side} calls {call['name']}: {call['arguments']}"
