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
from tausweep.triage.alignment import ABSENT, Alignment, Mismatch, RanCall, align, steps_of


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
    """This is an index into the episode's messages."""
    detail: str
    mismatches: Sequence[Mismatch] = ()
    undone: Sequence[StoredAction] = ()
    """These are the actions that were left out, where nothing else went wrong."""


@dataclass(frozen=True)
class Case:
    """A case is one failed episode, as the store holds it."""

    task: StoredTask
    stop: str
    flags: list[str]
    messages: list[Json]
    checks: list[Json]
    diff: list[Json]

    @cached_property
    def steps(self) -> list[RanCall]:
        return steps_of(self.messages)

    def failed(self, *kinds: str) -> list[Json]:
        """List the checks that cost the reward, of these kinds or, if none is given, of any."""
        return [
            check for check in failed_checks(self.checks) if not kinds or check["kind"] in kinds
        ]

    @cached_property
    def writes(self) -> Alignment:
        """Align the writes that took effect with the reference's writes."""
        wanted = [action for action in self.task.actions if action.write and not action.error]
        return align(wanted, [step for step in self.steps if step.write and not step.error])

    @cached_property
    def uncalled(self) -> list[StoredAction]:
        """List the reference actions that the task required exactly, and that were not called."""
        checks = [check for check in self.checks if check["kind"] == "actions"]
        pairs = zip(self.task.actions, checks, strict=False)
        return [action for action, check in pairs if check["counts"] and not check["passed"]]

    @cached_property
    def needless_transfer(self) -> RanCall | None:
        ending = self.steps[-1:] if self.stop == "transfer" else []
        made = [step for step in self.steps if is_transfer(step.name) and not step.error] or ending
        expected = {action.name for action in self.task.actions}
        return next((step for step in made if step.name not in expected), None)

    def said_by(self, side: str) -> list[tuple[int, str]]:
        """List this side's messages that the other side heard, each with its index."""
        return [
            (at, message["content"])
            for at, message in enumerate(self.messages)
            if message["by"] == side and message["role"] != "tool"
            if message["content"] and not message["tool_calls"]
        ]

    @property
    def last_turn(self) -> int | None:
        """Find the agent's last message, which was its last chance to do what it left out."""
        turns = [at for at, message in enumerate(self.messages) if message["role"] == "assistant"]
        return turns[-1] if turns else None


def is_transfer(name: str) -> bool:
    """In τ³-bench a transfer ends nothing, and only its name tells."""
    return name.startswith("transfer_to_human")


def shown(value: Any) -> str:
    text = "absent" if value is ABSENT else json.dumps(value, ensure_ascii=False)
    return shortened(text)


def named(call: RanCall | StoredAction) -> str:
    """Describe a call by its tool and first argument, and say if it was the customer's."""
    subject = "".join(shown(value) for value in list(call.arguments.values())[:1])
    return f"{'the customer’s ' if call.by == 'user' else ''}{call.name}({subject})"
