"""Simulates the writer of `tasks --draft`, by trying values from the records that it is shown."""

import json
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from random import Random
from typing import Any

from tausweep.messages import Json
from tausweep.mock.request import malformed
from tausweep.mock.roles.facts import parameters
from tausweep.mock.roles.utterances import described
from tausweep.world.domain import Domain
from tausweep.world.task import Action, Task
from tausweep.world.world import World

WRITER_MARKER = "You write test tasks"
_MOST_TRIES = 60
_SMALLEST_OUTPUT = 100


def draft(domain: Domain, task_id: str, brief: str) -> Task | None:
    """Returns a task whose calls succeed, though the policy may forbid them."""
    lines, random = brief.split("\n"), Random(brief)
    try:
        records = json.loads(lines[1])
        steps = json.loads(next((line for line in lines if line.startswith('[{"name"')), "[]"))
        wanted = [domain.toolboxes[step.get("by", "agent")][step["name"]] for step in steps]
    except (IndexError, ValueError, KeyError, TypeError, RecursionError):
        raise malformed("A writer's request must hold records, and the calls to fill in.") from None
    values: dict[str, list[Any]] = defaultdict(list)
    for name, value in _fields(records, ""):
        values[name].append(value)
    who = "".join(f"Your email address is {email}. " for email in values.get("email", ())[:1])
    if not wanted:
        amounts = [(n, v) for n in values for v in values[n] if type(v) in (int, float)]
        if not (amounts := [pair for pair in amounts if pair[1] >= _SMALLEST_OUTPUT]):
            return None
        name, amount = random.choice(amounts)
        return Task(task_id, f"{who}You want to know the {name} on record.", (), [str(amount)])
    world, actions = domain.new_world(), []
    for step, tool in zip(steps, wanted, strict=True):
        known = [a.arguments for t in domain.split() for a in t.actions if a.name == tool.name]
        for _ in range(_MOST_TRIES):
            arguments = dict(random.choice(known or [{}]))
            for name, schema in parameters(tool).items():
                stem = name.removesuffix("s")
                if choices := schema.get("enum") or values.get(name) or values.get(stem):
                    value = random.choice(choices)
                    arguments[name] = [value] if schema.get("type") == "array" else value
            action = Action(tool.name, arguments, by=step.get("by", "agent"))
            if after := _changed(world, action):
                world = after
                actions.append(action)
                break
        else:
            return None
    wishes = " ".join(f"You want this done: {described(action)}." for action in actions)
    return Task(task_id, who + wishes, tuple(actions))


def reply(task: Task | None) -> str:
    """One object answers both the request for actions and the request for the story."""
    if task is None:
        return json.dumps({"impossible": "Simulated: no arguments that were tried work."})
    actions = [{"name": a.name, "arguments": a.arguments, "by": a.by} for a in task.actions]
    written: Json = {"actions": actions, "instruction": task.instruction, "outputs": task.outputs}
    return json.dumps(written)


def _changed(world: World, action: Action) -> World | None:
    after = world.fork()
    # A domain's own tools need not expect made-up arguments.
    with suppress(Exception):
        failed = after.call(action.name, action.arguments, action.by).failed
        return None if failed or after.hash() == world.hash() else after
    return None


def _fields(value: Any, name: str) -> Iterator[tuple[str, Any]]:
    """Yields each value under its field's name. The keys of `users` count as `user_id`."""
    if isinstance(value, dict):
        for key, item in value.items():
            if name.endswith("s") and isinstance(item, dict):
                yield f"{name[:-1]}_id", key
            yield from _fields(item, key)
    elif isinstance(value, list):
        for item in value:
            yield from _fields(item, name)
    elif value is not None:
        yield name, value
