"""These are the problems that `tausweep check` can find."""

from collections.abc import Mapping, Sequence
from enum import StrEnum
from typing import NamedTuple

from tausweep.messages import Json


class Kind(StrEnum):
    CHANGES_BASE = "changes_base"
    NOT_DETERMINISTIC = "not_deterministic"
    TOOL_CRASHES = "tool_crashes"
    ACTION_FAILS = "action_fails"
    REFERENCE_FAILS = "reference_fails"
    NOOP_PASSES = "noop_passes"
    TRANSFER_PASSES = "transfer_passes"
    ACCIDENTAL_OUTPUT = "accidental_output"
    TYPOGRAPHY = "typography"
    LIST_ORDER = "list_order"
    CALL_ORDER = "call_order"
    DUPLICATE = "duplicate"
    AGREED_FAILURE = "agreed_failure"


class Finding(NamedTuple):
    kind: Kind
    task_id: str | None
    """This is None for a problem with a tool or with the data."""
    message: str
    diff: Sequence[Json] = ()
    """Where all models fail alike, this is how their final state differs from the goal."""


class Checked(NamedTuple):
    domain: str
    tasks: int
    findings: list[Finding]
    notes: list[str]
    """The notes say what could not be checked. None of them is a finding."""
    unused_tools: Sequence[str] = ()
    """No task's reference actions call these. That is no finding either."""
    unknown_ids: Mapping[str, Sequence[str]] = {}
    """By task, the ids and emails that are in no table. The customer may be meant to be wrong."""
