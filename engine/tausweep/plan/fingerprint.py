"""The hashes that a run stores. Those of an unchanged setup are the same in every release.

Each covers the fields that format 1 began with. A field that was added later counts only where it
is not at its default, so its default must be what earlier releases did.
"""

import dataclasses
import sys
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from functools import cache
from pathlib import Path
from typing import Any

import pydantic_core
from pydantic import BaseModel
from xxhash import xxh3_64_hexdigest

from tausweep.catalog.sources import own_sources
from tausweep.messages import Json
from tausweep.store.record import Prompts, RoleConfig, SetupConfig
from tausweep.world.database import canonical_json, to_json
from tausweep.world.domain import Domain
from tausweep.world.rules import Rules
from tausweep.world.task import Task

_TASK = ("id", "instruction", "actions", "outputs", "setup", "assertions", "judged", "basis")
_ACTION = ("name", "arguments", "by", "compare")
_ASSERTION = ("name", "arguments", "expected")
_ROLE = ("strategy", "model", "api", "sent", "tool_names", "code")
_MEASURED = (
    "domain", "edition", "split", "label", "agent", "user", "judge", "policy", "persona", "seed",
    "rules", "hashes",
)  # fmt: skip
_RULES = (
    "edition", "greeting", "agent_greets", "stop_tokens", "max_steps", "every_turn_is_a_step",
    "max_errors", "run_all_calls", "relay_blank", "respond_tool", "unknown_tool", "no_user_tools",
    "catch_all", "sync_goal", "tool_choice", "name_tool_results", "reserialise_arguments", "seed",
    "dropped_stops",
)  # fmt: skip
# These reach the record through each role's `sent` and `model`.
_RULES_OF_ROLES = ("agent_params", "user_params", "judge_params", "user_model", "judge_model")


def digest(value: Any) -> str:
    """Key order counts, since models see it."""
    return xxh3_64_hexdigest(to_json(value).encode())


def episode_id(setup: str, task_id: str, trial: int) -> str:
    return digest([setup, task_id, trial])


def setup_id(measured: SetupConfig) -> str:
    return xxh3_64_hexdigest(canonical_json(_counted(measured, _MEASURED)))


def task_hash(task: Task) -> str:
    parts = ((task.actions, _ACTION), (task.setup, _ACTION), (task.assertions, _ASSERTION))
    calls = [
        [[*(getattr(each, name) for name in names), *_if_any(_later(each, names))] for each in part]
        for part, names in parts
    ]
    criteria = [list(task.outputs), list(task.judged), sorted(task.basis)]
    hashed = [task.instruction, calls, criteria, *_if_any(_later(task, _TASK))]
    return xxh3_64_hexdigest(canonical_json(hashed))


def data_hashes(domain: Domain, tasks: Iterable[Task]) -> dict[str, str]:
    tables = {name: dict(table.records) for name, table in domain.base.tables.items()}
    return {
        "database": xxh3_64_hexdigest(pydantic_core.to_json(tables)),
        "tools": digest(domain.schemas),
        "tasks": digest([(task.id, task_hash(task)) for task in tasks]),
    }


def prompts_hash(prompts: Prompts, examples: Iterable[str | None]) -> str:
    return digest([prompts.templates, prompts.persona, list(examples)])


def prompts_file(prompts: Prompts) -> str:
    first = ("policy", "agent_system", "templates", "persona")
    return f"tasks/prompts-{digest(_counted(prompts, first))}.json"


def tasks_file(measured: SetupConfig, task_ids: Sequence[str]) -> str:
    data = {name: measured.hashes.get(name) for name in ("database", "tools", "tasks")}
    return f"tasks/tasks-{digest([measured.domain, data, measured.rules, task_ids])}.json"


def recorded_rules(rules: Rules) -> Json:
    """The rules as `SetupConfig` holds them."""
    found = {name: getattr(rules, name) for name in _RULES}
    found |= _later(rules, _RULES + _RULES_OF_ROLES)
    return {name: list(v) if isinstance(v, tuple) else v for name, v in found.items()}


def _counted(record: BaseModel, first: Sequence[str]) -> Json:
    changed = record.model_dump(exclude_defaults=True)
    found = record.model_dump(include={*first, *changed})
    return found | {name: _counted(v, _ROLE) for name, v in record if isinstance(v, RoleConfig)}


def _later(value: Any, first: tuple[str, ...]) -> Json:
    """The later fields of a dataclass that are not at their default."""
    kind: type = type(value)
    return {
        name: getattr(value, name)
        for name, default in _later_defaults(kind, first).items()
        if canonical_json(getattr(value, name)) != default
    }


@cache
def _later_defaults(kind: type, first: tuple[str, ...]) -> Mapping[str, bytes | None]:
    later = (each for each in dataclasses.fields(kind) if each.compare and each.name not in first)
    return {each.name: _default(each) for each in later}


def _default(field: dataclasses.Field[Any]) -> bytes | None:
    if field.default_factory is not dataclasses.MISSING:
        return canonical_json(field.default_factory())
    return None if field.default is dataclasses.MISSING else canonical_json(field.default)


def _if_any(fields: Json) -> list[Json]:
    return [fields] if fields else []


def strategy_code(function: Any, reference: str | None) -> dict[str, str]:
    """An agent's or customer's source files. `reference` is its `FILE:NAME` or `MODULE:NAME`."""
    if isinstance(function, str):
        return {}
    where = (reference or "").rpartition(":")[0]
    home = Path(where) if where.endswith(".py") else sys.modules.get(where)
    return _by_name(own_sources([function, home], whole_script=True))


def domain_code(domain: Domain, file: Path | None = None) -> dict[str, str]:
    """The source files of a domain's behaviour. Its data and tasks have hashes of their own."""
    tools = (f for tool in (*domain.tools, *domain.user_tools) for f in (tool.function, tool.show))
    hooks = (domain.sync, domain.prepare, domain.settle, domain.offers, domain.canonical)
    values = [*tools, *domain.helpers.values(), *hooks, file]
    return _by_name(own_sources(values, whole_script=False))


def _by_name(sources: Iterable[tuple[str, str]]) -> dict[str, str]:
    """Folders are left out of the names, so that a project may move."""
    texts = defaultdict(list)
    for name, text in sorted(sources):
        texts[name].append(text)
    return {name: digest(alike) for name, alike in texts.items()}
