"""The writer fills in an outline's arguments, sees the calls run, and then writes the story."""

import inspect
import json
import re
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from random import Random
from typing import Any

from tausweep.check.names import unknown_names
from tausweep.check.tasks import SHORTEST_OUTPUT, output_findings
from tausweep.check.tools import describe_crash
from tausweep.episode.views import Ask
from tausweep.errors import ContextTooSmall, RequestRefused
from tausweep.messages import Json, Message
from tausweep.synthesis import prompts
from tausweep.synthesis.filters import Dropped, Filter
from tausweep.synthesis.outline import Outline, Step
from tausweep.synthesis.records import Records
from tausweep.tasks.read import parse_task
from tausweep.tasks.syntax import TaskFileError
from tausweep.tasks.write import task_entry
from tausweep.text import json_objects, shortened
from tausweep.world.database import to_json
from tausweep.world.domain import Domain
from tausweep.world.task import Task

MOST_ROUNDS = 4
"""The writer has this many replies for its lookups and actions, and two more for the story."""
MOST_CUSTOMERS = 3
MOST_CALLS = 30
_LONGEST_RESULT, _LONGEST_RESULTS = 4000, 16_000
_KINDS = ("actions", "lookups", "impossible")
_AMOUNT = re.compile(r"[$€£]?(\d+)(\.\d\d?)?")


class Writer:
    def __init__(
        self, domain: Domain, tasks: Sequence[Task], tools: Sequence[Step], seed: int, model: str
    ) -> None:
        self._domain, self._tasks, self._tools = domain, tasks, tools
        self._seed, self._model, self._records = seed, model, Records(domain.base)
        # Where a domain's own tasks never compare the database, its state is no fair test.
        self._by_assertions = bool(tasks) and all(
            task.assertions and "db" not in task.basis for task in tasks
        )
        prepares = bool(domain.helpers) or any(task.setup for task in tasks)
        self._parts = ("actions", "setup", "assertions") if prepares else ("actions",)
        self._system = Message.system(self._system_prompt())

    async def write(self, outline: Outline, task_id: str, ask: Ask) -> Task:
        """Raise `Dropped` if the writer gives no whole task whose actions succeed."""
        random, briefs = Random(f"{self._seed}/{outline.number}"), set()
        # An outline that suits few customers would otherwise be rare among the kept tasks.
        for _ in range(MOST_CUSTOMERS):
            if (brief := self._brief(outline, random)) in briefs:
                continue
            briefs.add(brief)
            try:
                return await self._write(outline, task_id, brief, ask)
            except ContextTooSmall:
                raise
            except RequestRefused as error:
                raise Dropped(Filter.UNUSABLE, str(error)) from None
            except Dropped as error:
                if error.by != Filter.IMPOSSIBLE:
                    raise
                impossible = error
        raise impossible

    async def _write(self, outline: Outline, task_id: str, brief: str, ask: Ask) -> Task:
        messages = [self._system, Message.user(brief)]
        fields = await self._actions(outline, task_id, messages, ask)
        try:
            task = await self._story(task_id, fields, messages, ask)
            if not (problem := self._doubts(task)):
                return task
        except Dropped as error:
            if not messages[-1].text.strip():
                raise
            problem = str(error)
        # The actions are paid for, so a story gets a second try. The filters then judge it.
        messages.append(Message.user(prompts.RETRY.format(problem=problem)))
        return await self._story(task_id, fields, messages, ask)

    async def _story(self, task_id: str, fields: Json, messages: list[Message], ask: Ask) -> Task:
        story = await _reply(messages, ask, ("instruction",))
        outputs = story.get("outputs") or []
        outputs = list(map(_as_said, outputs if isinstance(outputs, list) else [outputs]))
        return self._task(
            task_id, fields | {"instruction": story["instruction"], "outputs": outputs}
        )

    def _doubts(self, task: Task) -> str:
        doubts = [f"the output {each.message}" for each in output_findings(self._domain, task)]
        doubts += map(prompts.UNKNOWN_ID.format, unknown_names(self._domain, task))
        return "; ".join(doubts)

    async def _actions(
        self, outline: Outline, task_id: str, messages: list[Message], ask: Ask
    ) -> Json:
        """Return the fields of calls that work, once `messages` ends by asking for the story."""
        for _ in range(MOST_ROUNDS):
            shown = ""
            try:
                reply = await _reply(messages, ask, _KINDS)
                # A model may fill in every key, and leave those that it does not mean empty.
                kind = next((name for name in _KINDS if reply.get(name)), "actions")
                if kind == "impossible":
                    raise Dropped(Filter.IMPOSSIBLE, str(reply[kind]))
                acts, given = kind == "actions", reply | {"actions": reply.get(kind, [])}
                fields = {name: self._calls(given[name]) for name in self._parts if name in given}
                task = self._task(task_id, fields)
                shown, failure = self._run(task)
                if not acts:
                    dropped = Dropped(Filter.UNUSABLE, "it gave lookups, and no actions")
                    messages.append(Message.user(shown + prompts.GO_ON))
                    continue
                if failure:
                    raise Dropped(Filter.FAILS_CHECK, f"action_fails: {failure}")
                self._require(outline, task)
            except Dropped as error:
                if error.by == Filter.IMPOSSIBLE or not messages[-1].text.strip():
                    raise
                dropped = error
                messages.append(Message.user(shown + prompts.RETRY.format(problem=error)))
                continue
            outputs = prompts.OUTPUTS_OPTIONAL if outline.writes else prompts.OUTPUTS_NEEDED
            messages.append(Message.user(shown + prompts.STORY.format(outputs=outputs)))
            return fields
        raise dropped

    def _calls(self, given: Any) -> list[Any]:
        calls = given if isinstance(given, list) else [given]
        return [self._call(each) if isinstance(each, dict) else each for each in calls]

    def _call(self, given: Json) -> Json:
        """Models write a call as their own API does, and may add their reasons to it."""
        function = given.get("function")
        call = _lowered(given | function if isinstance(function, dict) else given)
        name = str(call.get("name") or call.get("tool") or "").removeprefix("functions.")
        keys = ("arguments", "args", "parameters", "input")
        arguments: Any = next((call[key] for key in keys if key in call), {})
        if isinstance(arguments, str):
            with suppress(ValueError, RecursionError):
                arguments = json.loads(arguments)
        boxes = self._domain.toolboxes
        if len(sides := [side for side in boxes if name in boxes[side]]) == 1:
            call["by"] = sides[0]
        kept = {"by": "user"} if call.get("by") == "user" else {}
        kept |= {"expected": call["expected"]} if "expected" in call else {}
        return {"name": name, "arguments": arguments, **kept}

    def _task(self, task_id: str, fields: Json) -> Task:
        entry = {"id": task_id, "instruction": "Not yet written.", **fields}
        if any(isinstance(part, list) and len(part) > MOST_CALLS for part in entry.values()):
            raise Dropped(Filter.UNUSABLE, f"one of its lists has over {MOST_CALLS} items")
        if self._by_assertions:
            entry["basis"] = ["assertions", "outputs"]
        try:
            task = parse_task(json.dumps(entry), self._domain)
        except TaskFileError as error:
            raise Dropped(Filter.UNUSABLE, str(error)) from None
        except RecursionError:
            raise Dropped(Filter.UNUSABLE, "it nests too deeply") from None
        return replace(task, written_by_model=self._model)

    def _run(self, task: Task) -> tuple[str, str | None]:
        """Return the results as the writer is shown them, and the first failure."""
        world, lines, failure = self._domain.new_world(task), [], None
        for action in task.actions:
            try:
                result = world.call(action.name, action.arguments, action.by)
                text, failed = result.text, result.failed
            except Exception as error:
                text, failed = describe_crash(error), True
            lines.append(f"{action.name}: {shortened(text, _LONGEST_RESULT)}")
            failure = failure or (shortened(lines[-1], 300) if failed else None)
        results = shortened("\n".join(lines), _LONGEST_RESULTS)
        return prompts.RESULTS.format(results=results) if lines else "", failure

    def _require(self, outline: Outline, task: Task) -> None:
        steps = (Step(action.name, action.by) for action in task.actions)
        made = [step for step in steps if step in self._tools]
        if sorted(made) != sorted(outline.writes):
            problem = f"its writes are {_names(made)}, and must be {_names(outline.writes)}"
            raise Dropped(Filter.UNUSABLE, problem)
        if self._by_assertions and outline.writes and not task.assertions:
            raise Dropped(Filter.UNUSABLE, "it has no assertions")

    def _system_prompt(self) -> str:
        domain = self._domain
        tools = {side: [each["function"] for each in box] for side, box in domain.schemas.items()}
        text = prompts.SYSTEM.format(policy=domain.policy, tools=_lines(tools["agent"]))
        if tools["user"]:
            text += prompts.USER_TOOLS.format(tools=_lines(tools["user"]))
        if "setup" in self._parts:
            helpers = (_signature(name, helper) for name, helper in domain.helpers.items())
            text += prompts.HELPERS.format(helpers="\n".join(helpers))
        return text + (prompts.BY_ASSERTIONS if self._by_assertions else "")

    def _brief(self, outline: Outline, random: Random) -> str:
        records = to_json(self._records.sample(random, len(outline.writes)))
        if outline.writes:
            steps = [s._asdict() if s.by == "user" else {"name": s.name} for s in outline.writes]
            goal = prompts.WRITES.format(steps=json.dumps(steps))
        else:
            goal = (
                prompts.REFUSAL.format(tool=outline.refused)
                if outline.refused
                else prompts.QUESTION
            )
        example = ""
        if self._tasks:
            wanted = {step.name for step in outline.writes}
            task = max(
                random.sample(self._tasks, len(self._tasks)),
                key=lambda task: _overlap(wanted, {action.name for action in task.actions}),
            )
            entry = task_entry(task)
            shown = {k: entry[k] for k in ("instruction", *self._parts, "outputs") if k in entry}
            example = prompts.EXAMPLE.format(task=to_json(shown))
        return prompts.BRIEF.format(records=records, example=example, goal=goal, most=MOST_ROUNDS)


async def _reply(messages: list[Message], ask: Ask, keys: Sequence[str]) -> Json:
    """Add the writer's reply to `messages`, and return its last object with one of the keys."""
    text = (await ask(messages)).text
    messages.append(Message.assistant(text))
    # A model may think aloud before it answers.
    for found in map(_lowered, reversed(list(json_objects(text)))):
        if found.keys() & keys:
            return found
    raise Dropped(Filter.UNUSABLE, f'it holds no whole JSON object with "{keys[0]}"')


def _lowered(found: Json) -> Json:
    return {key.strip().lower(): value for key, value in found.items() if value is not None}


def _as_said(output: Any) -> Any:
    """An agent may say $1,250.00 as 1250 dollars, and commas are removed from what it says."""
    if not isinstance(output, str | float):
        return output
    text = str(output).replace(",", "").strip()
    if amount := _AMOUNT.fullmatch(text):
        shortest = amount[1] + (amount[2] or "").rstrip("0").rstrip(".")
        return shortest if len(shortest) >= SHORTEST_OUTPUT else text
    return text


def _names(steps: Iterable[Step]) -> str:
    return ", ".join(step.name for step in steps) or "none"


def _lines(values: Iterable[Any]) -> str:
    return "\n".join(map(to_json, values))


def _overlap(one: set[str], other: set[str]) -> float:
    return len(one & other) / max(1, len(one | other))


def _signature(name: str, helper: Any) -> str:
    parameters = list(inspect.signature(helper).parameters.values())[1:]
    return f"{name}({', '.join(map(str, parameters))}) {inspect.getdoc(helper) or ''}".strip()
