"""Tools, tasks and domains as users write them."""

import copy
import json
from dataclasses import replace
from pathlib import Path

import pytest

import tausweep
from tausweep import Action, Message, Task, ToolCall, ToolError, UsageError, tool
from tausweep.check.domain import check
from tausweep.episode.conversation import Conversation
from tausweep.episode.reward import score
from tausweep_domains.tau3.rules import RULES as TAU3
from tests.scripted import STOP, library
from tests.support import reference

NOTES = {"a": ["old"], "b": ["older"]}


@pytest.mark.parametrize(
    "change",
    [
        lambda t: t.setdefault("new", []).append("x"),
        lambda t: t.setdefault("a", []).append("x"),
        lambda t: (t.pop("a"), t.setdefault("a", []).append("x")),
        lambda t: t.pop("a").append("x"),
        lambda t: t.update(c=t.pop("absent", ["default"])),
        lambda t: t.popitem()[1].append("x"),
        lambda t: (t.clear(), t.update({"c": ["x"]})),
    ],
)
def test_a_table_changes_as_a_dict_does_and_spares_the_base(change):
    domain, plain = library(data={"notes": copy.deepcopy(NOTES)}), copy.deepcopy(NOTES)
    world = domain.new_world()
    change(world.db.notes), change(plain)
    assert dict(world.db.notes) == plain
    assert world.hash() == library(data={"notes": plain}).new_world().hash()
    assert dict(domain.new_world().db.notes) == NOTES


def test_a_write_that_would_be_lost_is_refused():
    db = library().new_world().db
    with pytest.raises(AttributeError, match="cannot be replaced"):
        db.loans = {}
    with pytest.raises(KeyError):
        db.loans.pop("absent")


@tool
def note(db, loan_id: str, text: str = "none"):
    if loan_id not in db.loans:
        raise ToolError("no such loan")
    return "Noted."


L1 = {"loan_id": "L1"}


@pytest.mark.parametrize(
    ("wanted", "given", "ours", "tau3"),
    [
        (Action("note", L1), {}, 0, 1),
        (Action("note", L1, compare=()), {"loan_id": "L9"}, 0, 1),
        (Action("note", L1 | {"text": "late"}), L1, 0, 1),
        (Action("note", L1), L1 | {"text": "late"}, 0, 0),
        (Action("note", L1), L1 | {"text": "none"}, 1, 0),
        (Action("note", L1 | {"text": "none"}), L1, 1, 1),
        (Action("note", L1, compare=["loan_id"]), L1 | {"text": "late"}, 1, 1),
        (Action("note", L1, by="user"), L1, 0, 1),
        (Action("note", {"loan_id": "L9"}), {"loan_id": "L9"}, 1, 1),
    ],
)
def test_which_calls_count_as_an_action(wanted, given, ours, tau3):
    task = Task("t", "Leave a note.", [wanted], basis=("actions",))
    call = Message.assistant(None, ToolCall("note", json.dumps(given)))
    for fields, reward in (({}, ours), ({"rules": TAU3}, tau3)):
        conversation = Conversation(library(tools=[note], user_tools=[note], **fields), task)
        conversation.add(Message.assistant("Hi."))
        for message in (call, Message.assistant("Done."), Message.assistant(STOP)):
            conversation.add(message)
        assert score(conversation).reward == reward


def test_a_prompt_that_only_the_domain_has():
    assert library(prompts={"mine": "Hello ${who}"}).prompt("mine", who="you") == "Hello you"
    reference()
    airline = tausweep.load_domain("airline")
    assert airline.prompt("fault.intro_actions") == airline.prompts["fault.intro_actions"]


async def later(db):
    return "never"


@pytest.mark.parametrize(
    "declare",
    [
        lambda: tool(later),
        lambda: tool(writes=True)(later),
        lambda: tausweep.Tool(later, fetches=True, show=later),
        lambda: library(sync=later),
        lambda: library(helpers={"ready": later}),
        lambda: library(data=later),
        lambda: library(tasks={"test": later}),
    ],
)
def test_an_async_function_is_refused_where_it_is_declared(declare):
    with pytest.raises(UsageError, match="later is async"):
        declare()


def test_show_is_refused_on_a_tool_that_does_not_fetch():
    with pytest.raises(UsageError, match="len has `show`, which needs `fetches=True`"):
        tausweep.Tool(len, show=str)


TASK_FILE = "- {id: filed, instruction: Ask., outputs: [five]}\n"
SOURCE = """from pathlib import Path
from tausweep import Domain, tool
{}
domain = Domain(**dict(name="d", policy="", tools=[], data={{}}, tasks=[]) | dict({}))
"""


@pytest.mark.parametrize("tasks", [Path("t.yaml"), "t.yaml", {"dev": Path("t.yaml")}])
def test_tasks_may_be_a_path(tmp_path, monkeypatch, tasks):
    monkeypatch.chdir(tmp_path)
    Path("t.yaml").write_text(TASK_FILE)
    assert library(tasks=tasks).task("filed").outputs == ("five",)


def test_a_task_file_is_found_beside_its_domain(tmp_path):
    (tmp_path / "t.yaml").write_text(TASK_FILE)
    (tmp_path / "domain.py").write_text(SOURCE.format("", "tasks=Path('t.yaml')"))
    run = tausweep.run(domain=tmp_path, agent="reference", max_steps=9, out=tmp_path / "run")
    assert run.episodes.select(["task_id", "reward"]).to_pylist() == [
        {"task_id": "filed", "reward": 1}
    ]


@pytest.mark.parametrize(
    ("line", "fields", "said"),
    [
        ("@tool\nasync def f(db): ...", "", r"domain\.py, line 3: f is async"),
        ("", "tools=[print]", r"domain\.py, line 4: print .* is not a tool"),
        ("", "policy=Path('p.md')", r"domain\.py, line 4: A policy of d is not text"),
        ("", "tasks=[{'id': 1}]", r"domain\.py, line 4: .* which is not a Task"),
        ("", "tasks=7", r"domain\.py, line 4: .* hold 7"),
        ("", "tasks='absent.yaml'", r"absent\.yaml.* cannot be read"),
        (
            "from tausweep import Task",
            "tasks=[Task('a', 'A')], data=Path('db.json')",
            r"domain\.py, line 4: The data of d is a PosixPath",
        ),
    ],
)
def test_a_load_error_names_its_place(tmp_path, line, fields, said):
    (tmp_path / "domain.py").write_text(SOURCE.format(line, fields))
    with pytest.raises(UsageError, match=said):
        tausweep.run(domain=tmp_path, agent="reference", out=tmp_path / "run")


def test_check_tries_unknown_ids():
    @tool
    def swap(db, loan_id: str, other_id: str):
        note(db, loan_id)
        return db.loans[other_id]

    @tool
    def several(db, loan_ids: list[str]):
        return [db.loans[key] for key in loan_ids]

    @tool
    def maybe(db, loan_id: str | None = None):
        return loan_id and db.loans[loan_id]

    @tool
    def numbered(db, loan_number: int):
        return db.loans[f"L{loan_number}"]

    domain = library()
    domain = replace(domain, tools=[*domain.tools, swap, several, maybe, numbered])
    findings = [f for f in check(domain, domain.split()).findings if f.kind == "tool_crashes"]
    crashing = [finding.message.split()[0] for finding in findings]
    assert crashing == ["renew", "swap", "several", "maybe", "numbered"]
    assert "raises KeyError: 'no-such-id' at scripted.py, line" in findings[0].message
