"""How two setups differ. Each caller decides what it refuses, and what it warns of."""

import json
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

from tausweep.messages import ROLES, Json
from tausweep.store.record import Setup
from tausweep.text import role_name

_ROLE_OF = {
    **{role: role for role in ROLES},
    "policy": "agent",
    "hashes.policy": "agent",
    "persona": "user",
    **dict.fromkeys(("label", "seed", "simulated"), "run"),
}
_NAMES = {
    "user.model": "the customer's model, user_model",
    "user.strategy": "the customer's strategy",
}


class SetupDifference(NamedTuple):
    role: str
    """`agent`, `user`, `judge`, `domain`, or `run` for the label, the seed and `simulated`."""
    field: str
    """The field's place in `Setup.measured` or in `Setup`, such as `agent.sent.temperature`."""
    was: Any
    now: Any

    def __str__(self) -> str:
        kind, _, name = self.field.partition(".")
        owner = role_name(self.role)
        if kind == "hashes":
            return f"the {name} changed"
        if kind == "code":
            return f"the {owner}'s source file {name.partition('.')[2]} changed"
        if name == "code":
            return f"the {owner}'s source file changed"
        was, now = (json.dumps(each, ensure_ascii=False) for each in (self.was, self.now))
        return f"{_NAMES.get(self.field, self.field)} was {was} and is now {now}"


def differences(old: Setup, new: Setup) -> list[SetupDifference]:
    """List the differences that bear on a score, except in the tasks and trials picked.

    What only one side recorded, such as an earlier release's source files, is no difference.
    """
    was, now = (
        setup.measured.model_dump() | {"simulated": setup.simulated} for setup in (old, new)
    )
    for participant in ROLES:
        _align(was, now, participant)
    found = [
        SetupDifference(
            _ROLE_OF.get(field) or _ROLE_OF.get(field.split(".")[0], "domain"), field, *pair
        )
        for field, *pair in _unequal(was, now)
    ]
    for role, files in old.code.items():
        if changed := list(_unequal(files, new.code.get(role, files), f"code.{role}.")):
            found = [each for each in found if each.field != f"{role}.code"]
            found += [SetupDifference(role, *each) for each in changed]
    for role, names in old.reported_models.items():
        others = new.reported_models.get(role)
        renamed = any(each.field == f"{role}.model" for each in found)
        if names and others and set(names) != set(others) and not renamed:
            found.append(SetupDifference(role, f"reported_models.{role}", names, others))
    return found


def listed(found: Iterable[SetupDifference | str], most: int = 3) -> str:
    clauses = [str(each) for each in found]
    more = [f"and {len(clauses) - most} more"] if len(clauses) > most else []
    return "; ".join(clauses[:most] + more)


def flat(value: Json, prefix: str = "") -> Iterator[tuple[str, Any]]:
    for name, item in value.items():
        if isinstance(item, dict):
            yield from flat(item, f"{prefix}{name}.")
        else:
            yield f"{prefix}{name}", item


def _align(was: Json, now: Json, role: str) -> None:
    """Keep only those of a role's fields on which both sides can be compared."""
    if not (was[role] and now[role]):
        was[role], now[role] = (side[role] and side[role]["model"] for side in (was, now))
        return
    configs = was[role], now[role]
    for config in configs:
        config["sent"].pop("model", None)  # a deployment's name, which `model` stands for
    for config, other in (configs, configs[::-1]):
        # An imported file names no API, and only some of the request's fields.
        if config["model"] and not config["api"] and other["api"]:
            stated = {name: other["sent"].get(name) for name in config["sent"]}
            other |= {"api": None, "tool_names": None, "sent": stated}


def _unequal(was: Json, now: Json, prefix: str = "") -> Iterator[tuple[str, Any, Any]]:
    old, new = dict(flat(was, prefix)), dict(flat(now, prefix))
    for field in old | new:
        if old.get(field) != new.get(field):
            yield field, old.get(field), new.get(field)
