"""Whether a task means the same once it is renamed."""

import json
import re
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from typing import Any

from tausweep.tasks.disguise.renaming import is_unmistakable
from tausweep.tasks.disguise.story import Story
from tausweep.text import TOKEN
from tausweep.world.database import to_json
from tausweep.world.domain import Domain
from tausweep.world.task import Task
from tausweep.world.world import World

_PART = re.compile(
    r"\b(?:end|start|begin)(?:s|n?ing)? (?:in|with) (?:the |an? )?(?:letters? |digits? )?\W?(\w+)"
)
_ENDS = (str.startswith, str.endswith)
_SHORTEST_MADE_UP = 5


class Unsafe(Exception):
    """Its text is a clause that says why the task is left out."""


class EquivalenceCheck:
    """It plays a task's reference actions on the twin, and compares each step with the original."""

    def __init__(
        self, plain: Domain, task: Task, twin: Domain, new: Task, renamed: Callable[[Any], Any]
    ) -> None:
        self._plain, self._task, self._twin, self._new = plain, task, twin, new
        self._renamed = renamed
        self._made_up: dict[str, str] = {}
        """An id that a tool derives from renamed values is known only once the tool has run."""

    def completed(self, rename: Callable[[Any], Any]) -> Task:
        """The new task, with its actions and assertions."""
        goal = self._plain.goal(self._task)
        try:
            start = self._twin.new_world(self._new)
            world, actions = start.fork(), []
            world.syncs = self._twin.rules.sync_goal
            for old, was in zip(self._task.actions, goal.results, strict=True):
                actions.append(action := self._with_made_up(rename(old)))
                now = world.call(action.name, action.arguments, action.by)
                if was[1:] != now[1:] or not self._agree(_parsed(was.text), _parsed(now.text)):
                    raise Unsafe(f"its action {old.name} gives another result")
            if not self._agree(*(json.loads(to_json(w.changes())) for w in (goal.world, world))):
                raise Unsafe("its actions lead to another state")
            assertions = tuple(self._with_made_up(rename(old)) for old in self._task.assertions)
            outputs = tuple(map(self._replaced, self._new.outputs))
            new = replace(self._new, actions=tuple(actions), assertions=assertions, outputs=outputs)
            if assertions:
                worlds = (self._plain.new_world(self._task), start), (goal.world, world)
                if any(_holding(self._task, was) != _holding(new, now) for was, now in worlds):
                    raise Unsafe("its assertions give other answers")
        except Unsafe:
            raise
        except Exception as error:
            raise Unsafe(f"the domain's code raises {type(error).__name__}: {error}") from None
        return new

    def _agree(self, was: Any, now: Any) -> bool:
        expected = self._renamed(was)
        if expected == now:
            return True
        ours, theirs = (TOKEN.split(to_json(each)) for each in (expected, now))
        if len(ours) != len(theirs):
            return False
        published = set(TOKEN.findall(to_json(was)))
        for old, new in zip(ours, theirs, strict=True):
            # A value that should have changed, and did not, is hard-coded and not declared.
            fresh = _may_be_made_up(old) and _may_be_made_up(new) and new not in published
            if old != new and not (fresh and self._made_up.setdefault(old, new) == new):
                return False
        return True

    def _with_made_up(self, call: Any) -> Any:
        if not self._made_up:
            return call
        return replace(call, arguments=json.loads(self._replaced(to_json(call.arguments))))

    def _replaced(self, text: str) -> str:
        return TOKEN.sub(lambda found: self._made_up.get(found[0], found[0]), text)


def _may_be_made_up(token: str) -> bool:
    if token.isdigit():
        return is_unmistakable(token)
    has_letter = any(map(str.isalpha, token))  # A price or a date may not differ.
    return has_letter and len(token) >= _SHORTEST_MADE_UP and is_unmistakable(token)


def _parsed(text: str) -> Any:
    if text.startswith(("{", "[")):
        with suppress(ValueError):
            return json.loads(text)
    return text


def _holding(task: Task, world: World) -> list[Any]:
    return [world.fork().helper(each.name, each.arguments) for each in task.assertions]


def check_story(task: Task, new: Task, story: Story) -> None:
    """The reference passes whatever the customer is told, so the instruction is checked apart."""
    facts = {old: now for old, now in story.own.items() if not old.isalpha() or old.istitle()}
    for action, new_action in zip(task.actions, new.actions, strict=True):
        olds, news = (_values(dict(each.arguments)) for each in (action, new_action))
        facts = dict(zip(olds, news, strict=True)) | facts
    told, retold = _plain(task.instruction), _plain(new.instruction)
    for old, now in facts.items():
        said, resaid = told.count(_plain(old)), retold.count(_plain(now))
        # A word or a number may also stand for something else, but each mention of an id is one.
        is_id = " " not in old and is_unmistakable(old)
        if len(old) > 2 and resaid < (said if is_id else min(said, 1)):
            raise Unsafe(f"its instruction has {old!r} in a form or sense that cannot be followed")
    parts = zip(_PART.findall(task.instruction), _PART.findall(new.instruction), strict=False)
    for part, new_part in parts:
        for old, now in story.own.items():
            if any(has(old, part) and not has(now, new_part) for has in _ENDS):
                raise Unsafe(f"its instruction gives only a part of {old!r}")
    stayed = set(TOKEN.findall(task.instruction)) & set(TOKEN.findall(new.instruction))
    for old, now in story.own.items():
        if now in stayed and old != now and is_unmistakable(now):
            raise Unsafe(f"{now!r} in its instruction would become a real value")


def _values(value: Any) -> list[str]:
    if isinstance(value, dict):
        value = list(value.values())
    if isinstance(value, list | tuple):
        return [each for item in value for each in _values(item)]
    return [str(value)]


def _plain(text: str) -> str:
    """Words and numbers alone, between spaces, so that only whole ones match."""
    return " ".join(["", *re.findall(r"[^\W_]+", text.lower()), ""])
