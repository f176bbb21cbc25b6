"""τ³-bench's tasks as tausweep's."""

import json
import re
from collections.abc import Iterator, Set
from contextlib import contextmanager
from textwrap import indent
from typing import Any, Literal

from pydantic import ValidationError

from tausweep import Action, Assertion, Domain, Task, UsageError
from tausweep_domains.common.tools import Json
from tausweep_domains.tau3.task_format import Criteria, InitialState, PublishedTask, Scenario

SIDES: dict[str, Literal["agent", "user"]] = {"assistant": "agent", "user": "user"}
COMPONENTS: dict[str, Literal["db", "outputs", "assertions", "actions", "judge"]] = {
    "DB": "db",
    "COMMUNICATE": "outputs",
    "ENV_ASSERTION": "assertions",
    "ACTION": "actions",
    "NL_ASSERTION": "judge",
}
MERGE_DATA, OFFER_TOOLS = "merge_data", "offer_user_tools"
_FIELDS = {MERGE_DATA: "initial_state.initialization_data.agent_data", OFFER_TOOLS: "user_tools"}

# A line break cannot be inside a JSON string, so in the published layout these bound a task.
_TASK_START = re.compile(rb'\n  \{\n    "id": "([^"\\]*)",')
_TASK_END = b"\n  }"


def select(content: bytes, ids: Set[str]) -> list[Json]:
    """These tasks of a `tasks.json`, in its order. Telecom's base split is 5% of its file."""
    starts = [found.start() for found in _TASK_START.finditer(content) if found[1].decode() in ids]
    if len(starts) == len(ids):
        return [json.loads(content[at : content.index(_TASK_END, at)] + b"}") for at in starts]
    return [entry for entry in json.loads(content) if entry["id"] in ids]


def read_tasks(domain: Domain, parsed: Any) -> list[Task] | None:
    """The tasks of a `tasks.json` or a `results.json`, or None if this is some other format."""
    entries = parsed.get("tasks") if isinstance(parsed, dict) else parsed
    if not isinstance(entries, list) or not any(map(_looks_published, entries)):
        return None
    per_task = MERGE_DATA in domain.helpers
    tasks = [read_task(entry, at, per_task=per_task) for at, entry in enumerate(entries, 1)]
    for task in tasks:
        _check_names(domain, task)
        _rehearse(domain, task)
    return tasks


def _looks_published(entry: Any) -> bool:
    return isinstance(entry, dict) and ("user_scenario" in entry or "evaluation_criteria" in entry)


def read_task(entry: Any, position: int = 0, *, per_task: bool = False) -> Task:
    """`per_task` is for a domain in which a task brings data and chooses the customer's tools."""
    try:
        published = PublishedTask.model_validate(entry)
    except ValidationError as error:
        first = error.errors()[0]
        named = isinstance(entry, dict) and "id" in entry
        field = ".".join(str(part) for part in first["loc"] if str(part).strip())
        fault = re.sub(r"^Value error, | or instance of \w+", "", first["msg"])
        where = repr(entry["id"]) if named else f"number {position}"
        raise UsageError(f"Task {where}{field and f', {field}'}: {fault}.") from None
    state = published.initial_state or InitialState()
    _refuse_unsupported(published.id, state, per_task=per_task)
    criteria = published.evaluation_criteria or Criteria(reward_basis=())
    return Task(
        published.id,
        _scenario_text(published.user_scenario),
        tuple(
            Action(a.name, a.arguments, by=SIDES[a.requestor], compare=a.compare_args)
            for a in criteria.actions or ()
        ),
        tuple(criteria.communicate_info or ()),
        setup=tuple(_setup(state, published.user_tools if per_task else None)),
        assertions=tuple(
            Assertion(call.func_name, call.arguments, expected=call.assert_value)
            for call in criteria.env_assertions or ()
        ),
        judged=tuple(criteria.nl_assertions or ()),
        basis=tuple(COMPONENTS[name] for name in _counted(criteria)),
        source=entry,
    )


def _setup(state: InitialState, user_tools: list[str] | None) -> Iterator[Action]:
    """Initial data and the customer's tools are steps, so they are hashed and stored as such."""
    if data := (state.initialization_data or {}).get("agent_data"):
        yield Action(MERGE_DATA, {"data": data})
    for call in state.initialization_actions or ():
        yield Action(call.func_name, call.arguments, by=SIDES[call.env_type])
    if user_tools is not None:
        yield Action(OFFER_TOOLS, {"names": user_tools})


def _counted(criteria: Criteria) -> list[str]:
    """With both lists null the state is not tested, whereas `actions: []` forbids any change."""
    untested = criteria.actions is None and criteria.env_assertions is None
    passed_outright = ("DB", "ENV_ASSERTION") if untested else ()
    return [name for name in dict.fromkeys(criteria.reward_basis) if name not in passed_outright]


def _scenario_text(scenario: Scenario) -> str:
    body = scenario.instructions
    if not isinstance(body, str):
        sections = {
            "Reason for call": body.reason_for_call,
            "Known info": body.known_info,
            "Unknown info": body.unknown_info,
            "Task instructions": body.task_instructions,
        }
        body = f"Domain: {body.domain}\n{_headed(sections)}"
    return _headed({"Persona": scenario.persona, "Instructions": body})


def _headed(sections: dict[str, str | None]) -> str:
    given = ((heading, text) for heading, text in sections.items() if text is not None)
    return "\n".join(f"{heading}:\n" + indent(text, "\t") for heading, text in given)


def _refusal(task_id: str, field: str, fault: str) -> UsageError:
    return UsageError(f"Task {task_id!r}, {field}: {fault}.")


def _refuse_unsupported(task_id: str, state: InitialState, *, per_task: bool) -> None:
    data = state.initialization_data or {}
    if per_task and data.get("user_data"):
        fault = "both sides share one database. Move the records to agent_data"
        raise _refusal(task_id, "initial_state.initialization_data.user_data", fault)
    if not per_task and any(data.values()):
        fault = "tausweep does not merge data into the database. Use initialization_actions"
        raise _refusal(task_id, "initial_state.initialization_data", fault)
    if state.message_history:
        fault = "tausweep starts every conversation at the greeting. Remove the history"
        raise _refusal(task_id, "initial_state.message_history", fault)


def _check_names(domain: Domain, task: Task) -> None:
    offered = (task.source or {}).get("user_tools")
    if (
        offered is not None
        and not domain.offers
        and set(offered) != domain.toolboxes["user"].keys()
    ):
        fault = "tausweep gives the customer all of the domain's tools. Set it to null"
        raise _refusal(task.id, "user_tools", fault)
    for position, action in enumerate(task.actions):
        if action.name not in domain.toolboxes[action.by]:
            fault = (
                f"the {action.by} has no tool {action.name!r} in {domain.name}. "
                "Check the name, the requestor and the domain"
            )
            raise _refusal(task.id, f"evaluation_criteria.actions.{position}", fault)


def _rehearse(domain: Domain, task: Task) -> None:
    """Run the set-up and the assertions now, so that they cannot fail once money is spent."""
    if not (task.setup or task.assertions):
        return
    world = domain.new_world()
    merges = bool(task.setup) and task.setup[0].name == MERGE_DATA
    for position, action in enumerate(task.setup, -merges):
        field = f"initial_state.initialization_actions.{position}"
        with _blamed(task, _FIELDS.get(action.name, field), action.name):
            if action.name not in domain.helpers and action.name not in domain.toolboxes[action.by]:
                raise LookupError(f"{domain.name} has no such function")
            world.helper(action.name, action.arguments, action.by)
    for position, assertion in enumerate(task.assertions):
        with _blamed(task, f"evaluation_criteria.env_assertions.{position}", assertion.name):
            if not (assertion.name in domain.helpers and assertion.name.startswith("assert_")):
                raise LookupError(f"{domain.name} has no such assertion")
            world.helper(assertion.name, assertion.arguments)


@contextmanager
def _blamed(task: Task, field: str, function: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        fault = f"{function!r} cannot run ({error}). Correct its func_name or arguments"
        raise _refusal(task.id, field, str(error) if function in _FIELDS else fault) from None
