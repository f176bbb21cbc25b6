"""A task: what the customer wants, and what counts as having served them."""

from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from typing import Any, Literal

from tausweep.messages import Side

Component = Literal["db", "outputs", "assertions", "actions", "judge"]


@dataclass(frozen=True, slots=True)
class Action:
    """A call to a tool or, in a task's `setup`, to one of the domain's helpers."""

    name: str
    arguments: Mapping[str, Any] = field(default_factory=dict)
    _: KW_ONLY
    by: Side = "agent"
    compare: Sequence[str] | None = None
    """For the `actions` component, these arguments must match. None means all of them."""


@dataclass(frozen=True, slots=True)
class Assertion:
    """A helper of the domain, which must return `expected` on the final state."""

    name: str
    arguments: Mapping[str, Any] = field(default_factory=dict)
    _: KW_ONLY
    expected: bool = True


@dataclass(frozen=True, slots=True)
class Task:
    """The reward is 1 if every component in `basis` holds.

    `db`: the database ends as `actions` would leave it. `outputs`: the agent said each one.
    `assertions`: each holds. `actions`: each was called. `judge`: a model confirms each of
    `judged`.
    """

    id: str
    instruction: str
    actions: Sequence[Action] = ()
    outputs: Sequence[str] = ()
    _: KW_ONLY
    setup: Sequence[Action] = ()
    assertions: Sequence[Assertion] = ()
    judged: Sequence[str] = ()
    basis: Sequence[Component] = ("db", "outputs")
    source: Mapping[str, Any] | None = field(default=None, repr=False, compare=False)
    """The task as its benchmark publishes it, for exports."""
    written_by_model: str | None = field(default=None, compare=False)
    """The model that wrote the task, if one did. It is no part of the task's hash."""

    @property
    def needs_judge(self) -> bool:
        """Whether a judge's verdicts count towards the reward."""
        return bool(self.judged) and "judge" in self.basis
