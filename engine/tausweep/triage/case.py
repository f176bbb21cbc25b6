"""A failed episode, and what triage can say about one."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from enum import StrEnum
from functools import cached_property
from typing import Any, NamedTuple

from tausweep.messages import Json
from tausweep.replay.stored import failed_checks
from tausweep.store.record import StoredAction, StoredTask
from tausweep.text import shortened
from tausweep.triage.alignment import ABSENT, Alignment, Mismatch, Step, align, steps_of


class Class(StrEnum):
    WRONG_ARGUMENT = "wrong_argument"
    MISSING_INFORMATION = "missing_information"
    WRONG_DECISION = "wrong_decision"
    PARTIAL_RESOLUTION = "partial_resolution"
    OUT_OF_STEPS = "out_of_steps"
    UNUSABLE_REPLY = "unusable_reply"


class Fault(NamedTuple):
    kind: Class
    at: int | None
    """An index into the episode's messages."""
    detail: str
    mismatches: Sequence[Mismatch] = ()
    undone: Sequence[StoredAction] = ()
    """What was left out, where that is the whole fault."""


@dataclass(frozen=True)
class Case:
    """All of it comes from the store."""

    task: StoredTask
    stop: str
    flags: list[str]
    messages: list[Json]
    checks: list[Json]
    diff: list[Json]

    @cached_property
    def steps(self) -> list[Step]:
        return steps_of(self.messages)

    def failed(self, *kinds: str) -> list[Json]:
        """The checks that cost it the reward: of these kinds or, if none is given, of any."""
        return [
            check for check in failed_checks(self.checks) if not kinds or check["kind"] in kinds
        ]

    @cached_property
    def writes(self) -> Alignment:
        """The writes that took effect, beside those that the goal is made of."""
        wanted = [action for action in self.task.actions if action.write and not action.error]
        return align(wanted, [step for step in self.steps if step.write and not step.error])

    @cached_property
    def uncalled(self) -> list[StoredAction]:
        """The reference actions that had to be called as they are, and were not."""
        checks = [check for check in self.checks if check["kind"] == "actions"]
        pairs = zip(self.task.actions, checks, strict=False)
        return [action for action, check in pairs if check["counts"] and not check["passed"]]

    @cached_property
    def needless_transfer(self) -> Step | None:
        ending = self.steps[-1:] if self.stop == "transfer" else []
        made = [step for step in self.steps if is_transfer(step.name) and not step.error] or ending
        expected = {action.name for action in self.task.actions}
        return next((step for step in made if step.name not in expected), None)

    def said_by(self, side: str) -> list[tuple[int, str]]:
        """What the other side heard, with each message's index."""
        return [
            (at, message["content"])
            for at, message in enumerate(self.messages)
            if message["by"] == side and message["role"] != "tool"
            if message["content"] and not message["tool_calls"]
        ]

    @property
    def last_turn(self) -> int | None:
        """The agent's last message, which is its last chance to do what it left out."""
        turns = [at for at, message in enumerate(self.messages) if message["role"] == "assistant"]
        return turns[-1] if turns else None


def is_transfer(name: str) -> bool:
    """In τ³-bench a transfer ends nothing, and only its name tells."""
    return name.startswith("transfer_to_human")


def shown(value: Any) -> str:
    text = "absent" if value is ABSENT else json.dumps(value, ensure_ascii=False)
    return shortened(text)


def named(call: Step | StoredAction) -> str:
    """The tool with its first argument, and whose it is if not the agent's."""
    subject = "".join(shown(value) for value in list(call.arguments.values())[:1])
    return f"{'the customer’s ' if call.by == 'user' else ''}{call.name}({subject})"
