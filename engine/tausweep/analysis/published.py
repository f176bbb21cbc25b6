"""The published figures that a setup may fairly stand beside."""

import re
from dataclasses import dataclass
from typing import TypeVar

from pydantic import BaseModel, ConfigDict, TypeAdapter, ValidationError

from tausweep.analysis.tables.groups import Group
from tausweep.errors import UsageError

T = TypeVar("T")
_SNAPSHOT = re.compile(r"-(\d{4}-\d\d-\d\d|\d{8})$")


class _Entry(BaseModel):
    model_config = ConfigDict(defer_build=True)

    source: str
    model: str
    strategy: str
    policy: str = "published"
    user_model: str | None = None
    split: str | None = None
    tasks: int | None = None
    """How many the split holds."""
    pass_hat: dict[int, float]
    with_policy: dict[int, float] = {}


@dataclass(frozen=True)
class Published:
    source: str
    model: str
    user_model: str | None
    pass_hat: dict[int, float]
    with_policy: dict[int, float]
    """For an ablation, this is the score that the same study had with the policy."""
    caveats: list[str]
    """These say how our run differs from theirs, or may differ."""


def published(group: Group) -> list[Published]:
    setup, measured = group.setup, group.setup.measured
    if setup.simulated or measured.agent.model is None or not setup.provenance.get("published"):
        return []
    model = bare(measured.agent.model)
    return [
        Published(
            entry.source,
            entry.model,
            entry.user_model,
            entry.pass_hat,
            entry.with_policy,
            _caveats(group, entry),
        )
        for entry in stored_figures(group, "published", list[_Entry])
        if bare(entry.model) in (model, family(model))
        and (entry.strategy, entry.policy) == (measured.agent.strategy, measured.policy)
        and (entry.split or setup.provenance.get("split") or measured.split) == measured.split
    ]


def stored_figures(group: Group, key: str, shape: type[T]) -> T:
    try:
        return TypeAdapter(shape).validate_python(group.setup.provenance[key])
    except ValidationError:
        raise UsageError(
            f"{group.run.path / 'run.json'} is damaged (its published figures are not in their "
            "form): restore it from a copy."
        ) from None


def _caveats(group: Group, entry: _Entry) -> list[str]:
    measured = group.setup.measured
    customer = measured.user.model or measured.user.strategy
    found = []
    if bare(entry.model) != bare(measured.agent.model or ""):
        found.append(f"it does not say which snapshot of {entry.model} it used")
    if entry.user_model is None:
        found.append("it does not say which model played the customer")
    elif bare(entry.user_model) != bare(customer):
        found.append(f"its customer is {entry.user_model}, and ours {customer}")
    if measured.user.strategy != "llm" or measured.persona:
        found.append("our customer has another strategy or a persona")
    if entry.tasks and len(group.tasks) < entry.tasks:
        found.append(f"we ran only {len(group.tasks)} of the {entry.tasks} tasks")
    elif not entry.tasks and _chose_tasks(group):
        found.append(f"we ran only the tasks chosen by id ({len(group.tasks)})")
    if not group.complete:
        found.append("our run is incomplete")
    return found


def _chose_tasks(group: Group) -> bool:
    settings, domain = group.run.record.settings, group.setup.measured.domain
    own = [each for each in settings.get("domains", ()) if each.get("name") == domain]
    return any(each.get("task_ids") for each in (settings, *own))


def family(model: str) -> str:
    """The name without its provider and its snapshot's date."""
    return _SNAPSHOT.sub("", bare(model))


def bare(model: str) -> str:
    return model.rpartition("/")[2].lower()
