"""Discoverable tools: they are in no schema, and are unlocked, given and called through others."""

import json
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

from tausweep import Database, Task
from tausweep_domains.common.tools import Json, bad_call
from tausweep_domains.tau3.banking.tools.calls import Refusal, digest, require, shown
from tausweep_domains.tau3.banking.tools.customer import CALLS, call_id
from tausweep_domains.tau3.banking.tools.records import add, listing

OWNERS = {"agent": "KnowledgeTools", "user": "KnowledgeUserTools"}
CALL = {"agent": "call_discoverable_agent_tool", "user": "call_discoverable_user_tool"}
_UNREPLAYED = "get_card_last_4_digits"


def prepare(db: Database, task: Task) -> None:
    """A tool that only reads leaves a record only if the task's reference calls it."""
    calls = (action for action in task.actions if action.name == CALL["agent"])
    db.scratch["logged"] = [action.arguments.get("agent_tool_name") for action in calls]


def settle(db: Database) -> None:
    """The benchmark scores a replay, which skips direct calls of one recorded read."""
    for key, direct_only in db.scratch.get("direct_only", {}).items():
        if direct_only:
            del db[CALLS][key]


def answer(function: Callable[..., str], db: Database, /, **arguments: Any) -> str:
    try:
        return function(db, **arguments)
    except Refusal as refusal:
        return f"Error: {refusal}"


class Discovery:
    """Its public methods are tools. It holds the published entries, for workers with no data."""

    def __init__(
        self, entries: Sequence[Json], functions: Mapping[str, Callable[..., str]]
    ) -> None:
        self._entries = {by: {e["name"]: e for e in entries if e["by"] == by} for by in OWNERS}
        self._functions = functions

    def tools(self) -> dict[str, Callable[..., str]]:
        return {
            "unlock_discoverable_agent_tool": self._unlock,
            "give_discoverable_user_tool": self._give,
            CALL["agent"]: self._call_as_agent,
            CALL["user"]: self._call_as_user,
            "list_discoverable_agent_tools": partial(_list, "agent"),
            "list_discoverable_user_tools": partial(_list, "user"),
            _UNREPLAYED: self._call_unreplayed,
        }

    def _agents(self, name: Any) -> Json:
        refusal = f"Unknown agent tool '{name}'. This tool is not available."
        require(name in self._entries["agent"], refusal)
        return self._entries["agent"][name]

    def _users(self, name: Any) -> Json:
        require(name in self._entries["user"], f"Unknown discoverable tool '{name}'.")
        return self._entries["user"][name]

    def _unlock(self, db: Database, agent_tool_name: Any) -> str:
        name, entry = agent_tool_name, self._agents(agent_tool_name)
        db.scratch.setdefault("unlocked", {})[name] = True
        parameters = "\n".join(
            f"  - {key}: {each['type']} ({'required' if each['required'] else 'optional'}) - "
            f"{each['description']}"
            for key, each in entry["parameters"].items()
        )
        described = f"{name}\nDescription: {entry['description']}"
        return (
            f"Tool unlocked: {described}\n\nTool: {described}\nParameters:\n"
            f"{parameters or '  (no parameters)'}\n\nYou can now use this tool by calling "
            f"`{CALL['agent']}` with agent_tool_name='{name}' and the required arguments."
        )

    def _give(self, db: Database, discoverable_tool_name: Any, arguments: Any = "{}") -> str:
        if not isinstance(name := discoverable_tool_name, str):
            raise TypeError(f"attribute name must be string, not '{type(name).__name__}'")
        entry, given = self._users(name), _parsed(arguments, int)
        for key in given:
            require(key in entry["parameters"] or key == "self", f"Unexpected parameter: {key}")
        _note(db, "user", name, "GIVEN")
        return (
            f"Tool given to user: {name}\nDescription: {entry['description']}\n"
            f"Arguments: {shown(given)}\n\nThe user can now execute this action by calling "
            f"`{CALL['user']}` with discoverable_tool_name='{name}' and the same arguments."
        )

    def _call_as_agent(self, db: Database, agent_tool_name: Any, arguments: Any = "{}") -> str:
        name, entry = agent_tool_name, self._agents(agent_tool_name)
        require(
            name in db.scratch.get("unlocked", ()),
            f"Tool '{name}' has not been unlocked. You must first use "
            "`unlock_discoverable_agent_tool` to unlock this tool before calling it.",
        )
        given = _parsed(arguments, float)
        try:
            result = self._run(db, entry, given)
        except TypeError as error:
            raise Refusal(f"Invalid arguments: {error}") from None
        if entry["kind"] == "write" or name in db.scratch.get("logged", ()):
            _note(db, "agent", name, "CALLED")
        return result

    def _call_as_user(
        self, db: Database, discoverable_tool_name: Any, arguments: Any = "{}"
    ) -> str:
        name = discoverable_tool_name
        entry, given = self._users(name), _parsed(arguments, float)
        for key in entry["parameters"]:
            require(key in given, f"Missing required parameter: {key}")
        for key in given:
            require(key in entry["parameters"], f"Unexpected parameter: {key}")
        try:
            result = self._run(db, entry, given)
        except TypeError as error:
            raise Refusal(f"Invalid arguments for tool '{name}': {error}") from None
        if name == _UNREPLAYED and (key := call_id(name, given)) in db[CALLS]:
            db.scratch.setdefault("direct_only", {})[key] = False
        return result

    def _call_unreplayed(self, db: Database, **arguments: Any) -> str:
        key = call_id(_UNREPLAYED, arguments)
        is_new = key not in db[CALLS]
        result = answer(self._functions[_UNREPLAYED], db, **arguments)
        if is_new and key in db[CALLS]:
            db.scratch.setdefault("direct_only", {})[key] = True
        return result

    def _run(self, db: Database, entry: Json, given: Any) -> str:
        method, known = f"{OWNERS[entry['by']]}.{entry['name']}()", entry["parameters"]
        if not isinstance(given, dict):
            raise TypeError(
                f"tau2.domains.banking_knowledge.tools.{method} argument after ** must be a "
                f"mapping, not {type(given).__name__}"
            )
        if "self" in given:
            raise TypeError(f"{method} got multiple values for argument 'self'")
        needed = required_of(entry)
        if not set(needed) <= given.keys() <= known.keys():
            raise TypeError(bad_call(method, known, needed, given))
        return answer(self._functions[entry["name"]], db, **given)


def required_of(entry: Json) -> list[str]:
    return [name for name, each in entry["parameters"].items() if "default" not in each]


def _parsed(arguments: Any, integer: Callable[[str], Any]) -> Any:
    try:
        return json.loads(arguments, parse_int=integer)
    except json.JSONDecodeError as error:
        raise Refusal(f"Invalid JSON in arguments: {error}") from None


def _note(db: Database, side: str, name: str, status: str) -> None:
    key = digest(16, f"{side}_discoverable_tool", name)
    add(db, f"{side}_discoverable_tools", key, {"tool_name": name, "status": status})


def _list(side: str, db: Database) -> str:
    table = f"{side}_discoverable_tools"
    found = listing(table, list(db[table].items()))
    # An empty table's text says "records", so it gets the heading too.
    if "No results found" not in found:
        heading = (
            "Your called agent tools" if side == "agent" else "Tools given to you by the agent"
        )
        return f"{heading}:\n{found}"
    if side == "user":
        return "No tools have been given to you yet by the agent."
    advice = "Search the knowledge base to discover available tools."
    return f"No agent tools have been called yet. {advice}"
