"""This module finds the domains, tasks, strategies, policies and personas that settings name."""

import inspect
import json
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any

from tausweep.bridge.access import needs_extra
from tausweep.catalog.domains import domain_path, load_domain
from tausweep.catalog.user_code import load_function, user_errors
from tausweep.config.settings import DomainSettings, Settings
from tausweep.episode.strategies.agents import FEW_SHOTS
from tausweep.episode.strategies.customers import PERSONAS
from tausweep.errors import UsageError
from tausweep.plan.fingerprint import digest
from tausweep.plan.manifest import Selection
from tausweep.store.record import Setup
from tausweep.text import choose, suggest
from tausweep.text_file import read_text
from tausweep.world.domain import Domain
from tausweep.world.task import Task
from tausweep.world.tool import WholeDocstringTool

A2A = "a2a:"
_NUMBER = re.compile(r"\d{1,18}")
_NUMBERED = re.compile(r"(?:[A-Za-z]+[-_])?(\d{1,18})")
_RANGE = re.compile(r"(\d{1,18}) *[-\u2013] *(\d{1,18})")

Objects = Mapping[str, Any]
"""Domains and functions that were handed over in Python, under the names that settings hold."""


def select(
    entry: DomainSettings, settings: Settings, objects: Objects, stored: Sequence[Setup] = ()
) -> Selection:
    loaded = objects.get(entry.name) or load_domain(entry.name)
    domain = _with_limits(loaded, settings)
    file, split = entry.tasks or settings.tasks, entry.split or settings.split
    if file:
        from tausweep.tasks.read import read_tasks

        split, everything = split or Path(file).name, read_tasks(Path(file), domain)
    else:
        split = choose(f"{domain.name} split", split, domain.splits) if split else domain.splits[0]
        with user_errors(f"The tasks of {domain.name}"):
            everything = domain.split(split)
    if not everything:
        raise UsageError(f"The split {split!r} of {domain.name} has no tasks: add some.")
    with user_errors(f"The domain {domain.name}"):
        domain = with_stored_schemas(domain, stored)
        _ = domain.base, domain.schemas
    wanted = entry.task_ids or settings.task_ids
    tasks = _by_id(wanted, everything, f"{domain.name} {split}") if wanted else everything
    tasks = tasks[: entry.num_tasks or settings.num_tasks]
    source = None if entry.name in objects else domain_path(entry.name)
    if source and Path(entry.name).is_dir():
        # Only here is a bare name known to be a folder, which `resume` must find from anywhere.
        entry.name = str(source.parent)
    if settings.disguise is None:
        return Selection(domain, split, everything, tasks, source)
    twin = disguised(Selection(loaded, split, everything, tasks, source), settings.disguise)
    return replace(twin, domain=_with_limits(twin.domain, settings))


def disguised(plain: Selection, seed: int) -> Selection:
    """The same tasks on the domain's twin, but for those that cannot be disguised safely."""
    from tausweep.tasks.disguise.twin import twin_of

    with user_errors(f"The domain {plain.domain.name}"):
        twin = twin_of(plain.domain, seed)
        tasks, left_out = twin.disguised(plain.tasks)
    if not tasks:
        task_id, reason = next(iter(left_out.items()))
        raise UsageError(
            f"No chosen task of {plain.domain.name} can be disguised safely (task {task_id}: "
            f"{reason}): choose others, or correct the domain's Disguise."
        )
    return replace(plain, domain=twin.domain, tasks=tasks, plain=plain, left_out=left_out)


def with_stored_schemas(domain: Domain, stored: Iterable[Setup]) -> Domain:
    """A run whose models were shown each tool's whole docstring goes on showing it."""
    hashes = {s.measured.hashes.get("tools") for s in stored if s.measured.domain == domain.name}
    if not hashes or digest(domain.schemas) in hashes:
        return domain
    earlier = _with_whole_docstrings(domain)
    return earlier if digest(earlier.schemas) in hashes else domain


@cache
def _with_whole_docstrings(domain: Domain) -> Domain:
    return replace(
        domain,
        tools=list(map(WholeDocstringTool.of, domain.tools)),
        user_tools=list(map(WholeDocstringTool.of, domain.user_tools)),
    )


def _with_limits(domain: Domain, settings: Settings) -> Domain:
    changes: dict[str, Any] = {"max_steps": settings.max_steps, "max_errors": settings.max_errors}
    if domain.rules.seed is not None:
        changes["seed"] = settings.seed
    given = {name: value for name, value in changes.items() if value is not None}
    return replace(domain, rules=replace(domain.rules, **given)) if given else domain


def _by_id(wanted: Sequence[str], tasks: Sequence[Task], where: str) -> list[Task]:
    known = [task.id for task in tasks]
    chosen = set(wanted)
    for task_id in (each for each in wanted if each not in known):
        if ends := _RANGE.fullmatch(task_id):
            chosen.update(_in_range(int(ends[1]), int(ends[2]), known, where))
            continue
        nearest = suggest(task_id, known)
        if _NUMBER.fullmatch(task_id.removeprefix("-")) and all(map(_NUMBER.fullmatch, known)):
            lowest, highest = min(known, key=int), max(known, key=int)
            nearest = f"its ids go from {lowest} to {highest}"
            if int(lowest) <= int(task_id) <= int(highest):
                closest = min(known, key=lambda each: abs(int(each) - int(task_id)))
                nearest += f", and the nearest is {closest!r}"
        raise UsageError(f"Unknown task id {task_id!r} in {where}: {nearest}.")
    return [task for task in tasks if task.id in chosen]


def _in_range(first: int, last: int, known: Sequence[str], where: str) -> list[str]:
    """Both ends are included. A split's ids may have gaps, and `task_007` counts as 7."""
    numbers = {each: int(match[1]) for each in known if (match := _NUMBERED.fullmatch(each))}
    if any(map(_NUMBER.fullmatch, known)):
        numbers = {each: number for each, number in numbers.items() if each.isdigit()}
    if not numbers:
        raise UsageError(f"The task ids of {where} are not numbers: list them, or use --num-tasks.")
    found = [each for each, number in numbers.items() if first <= number <= last]
    lowest, highest = min(numbers.values()), max(numbers.values())
    if not found or last > highest:
        problem = "goes past the last task" if found else "holds no task"
        raise UsageError(
            f"The range {first}-{last} {problem} of {where}: its ids go from {lowest} to "
            f"{highest}, and a range includes both its ends."
        )
    return found


def strategy(role: str, name: str, known: Iterable[str], objects: Objects) -> tuple[str, Any]:
    """Give a strategy's stored name, and either a built-in's name or the user's function."""
    if ":" not in name and not name.endswith(".py"):
        if "/" in name:
            flag = "--model" if role == "agent" else "--user-model"
            raise UsageError(
                f"Unknown {role} strategy {name!r}: if that is a model, give it as {flag}. "
                f"The strategies are {', '.join(known)}."
            )
        chosen = choose(f"{role} strategy", name, known)
        return chosen, chosen
    if name.endswith(".py"):
        raise UsageError(f"Name the {role}'s function too, as in {Path(name).name}:my_{role}.")
    function = objects.get(name) or load_function(name)
    if not any(map(inspect.iscoroutinefunction, (function, type(function).__call__))):
        raise UsageError(f"The {role} {name} is not async: define it with `async def`.")
    try:
        inspect.signature(function).bind(None)
    except TypeError:
        raise UsageError(f"The {role} {name} must take one argument, its view.") from None
    where, _, called = name.rpartition(":")
    return f"{Path(where).name}:{called}", function


def remote_agent(name: str, *, has_model: bool) -> tuple[str, Any]:
    """Give the stored name and the function of an agent that is written as `a2a:URL`."""
    with needs_extra("An A2A agent"):
        from tausweep.bridge.a2a import RemoteAgent
    url = name[len(A2A) :].strip().rstrip("/")
    return A2A + url, RemoteAgent(url, has_model=has_model)


def code_hash(function: Any) -> str | None:
    """Hash the whole file, since a function's prompts and helpers usually stand beside it."""
    if isinstance(function, str):
        return None
    try:
        return digest(Path(inspect.getfile(function)).read_text(encoding="utf-8"))
    except (OSError, TypeError, ValueError):
        return None  # defined in a notebook, say


def policy(name: str, domain: Domain) -> tuple[str, str]:
    """Give a policy's stored name and its text."""
    known = {"published": domain.policy, "none": "", **domain.policies}
    if name.lower() not in known and _looks_like_path(name):
        return Path(name).name, read_text(Path(name), "policy file")
    chosen = choose(f"{domain.name} policy", name, known)
    return chosen, known[chosen]


def persona(name: str) -> tuple[str | None, str | None]:
    """Give a persona's stored name and its text: a built-in's, a file's, or the words given."""
    if _looks_like_path(name):
        return Path(name).name, read_text(Path(name), "persona file").strip()
    if " " in name:
        return name, name
    chosen = choose("persona", name, ["none", *PERSONAS])
    return (None, None) if chosen == "none" else (chosen, PERSONAS[chosen])


def _looks_like_path(name: str) -> bool:
    if " " in name:
        return Path(name).is_absolute() or name.endswith((".md", ".txt"))
    return "/" in name or bool(Path(name).suffix)


def examples(file: str | None, domain: Domain) -> Sequence[str]:
    """Conversations for the few-shot agent."""
    if file is None:
        found = domain.examples() if domain.examples else ()
    else:
        lines = read_text(Path(file), "examples file").split("\n")
        try:
            found = [str(json.loads(line)["messages_display"]) for line in lines if line.strip()]
        except (ValueError, KeyError, TypeError, RecursionError):
            raise UsageError(
                f'Each line of {file} must be a JSON object with a "messages_display".'
            ) from None
    if len(found) < FEW_SHOTS:
        raise UsageError(
            f"The few-shot agent needs {FEW_SHOTS} examples, and {file or domain.name} has "
            f"{len(found)}: give a file of them with --examples."
        )
    return found
