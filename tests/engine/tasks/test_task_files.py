import json
from dataclasses import replace
from datetime import date
from typing import Any, Literal

import pytest
from hypothesis import given
from hypothesis import strategies as st
from pydantic import BaseModel

import tausweep
from tausweep import Action, Assertion, Domain, Task, UsageError, tool
from tausweep.tasks.read import MAX_MEGABYTES, read_tasks
from tausweep.tasks.write import dump_tasks
from tests.support import reference


class Parcel(BaseModel):
    zip: str
    kilos: float


@tool
def ship(
    db,
    zip: str,
    count: int = 1,
    gift: bool = False,
    day: date | None = None,
    speed: Literal["no", "next_day"] = "no",
    parcels: list[Parcel] = (),
    note: Any = None,
):
    return "shipped"


def has_zip(db, zip: str):
    if zip == "bad":
        raise KeyError(zip)
    return True


DOMAIN = Domain(
    name="post",
    policy="",
    tools=[ship],
    user_tools=[tool(lambda db: "ok")],
    helpers={"has_zip": has_zip},
    data={},
    tasks=[],
)
CLEAN = (
    Task("007", "Send it.\nSoon.", (Action("ship", {"zip": "02134", "count": 2}),), ("1.10",)),
)
ENTRY = {
    "id": "007",
    "instruction": "Send it.\nSoon.",
    "actions": [{"name": "ship", "arguments": {"zip": "02134", "count": 2}}],
    "outputs": ["1.10"],
}
YAML = """\
- id: 007
  instruction: |
    Send it.
    Soon.
  actions:
    - name: ship  # a comment
      arguments: {zip: 02134, count: 2}
  outputs: [1.10]
"""


@pytest.fixture(scope="module")
def read(tmp_path_factory):
    folder = tmp_path_factory.mktemp("tasks")

    def read(content, name="t.yaml", domain=DOMAIN):
        (folder / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return read_tasks(folder / name, domain)

    return read


def shipping(arguments):
    return f"id: a\ninstruction: Go.\nactions:\n- name: ship\n  arguments: {arguments}\n"


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("newline", ["\n", "\r\n"])
@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("t.yaml", YAML),
        ("t.YML", f"---\n\nTasks:\n{YAML}\n---\n"),
        ("t.yaml", YAML.replace("id: ", "ID :\xa0").replace("[1.10]", "1.10")),
        ("t.json", json.dumps([ENTRY], indent=2)),
        ("t.json", json.dumps({"tasks": [ENTRY]}).replace('"1.10"', "1.10")),
        ("t.json", json.dumps(ENTRY).replace('"ship"', '" Ship "').replace(": 2", ': "2"')),
        ("t.jsonl", f"\n{json.dumps(ENTRY | {'judged': None})}  \n\n"),
    ],
)
def test_a_file_as_people_save_it_reads_like_a_clean_one(read, name, text, newline, encoding):
    assert read(text.replace("\n", newline).encode(encoding), name) == CLEAN


@pytest.mark.parametrize(
    "text", ["02134", "10001", "no", "1.10", "2026-03-10", "1:30", "0x1F", "1e3", "true", "1_000"]
)
def test_text_keeps_its_spelling_where_the_schema_asks_for_text(read, text):
    (task,) = read(shipping(f"\n    zip: {text}\n    parcels:\n    - zip: {text}\n      kilos: 2"))
    assert task.actions[0].arguments == {"zip": text, "parcels": [{"zip": text, "kilos": 2}]}


def test_other_values_take_the_type_of_their_schema(read):
    given = "{zip: a, count: 010, gift: no, day: 2026-03-10, speed: Next Day, note: [3, 2.5, x]}"
    (task,) = read(shipping(given))
    assert json.dumps(task.actions[0].arguments) == json.dumps(
        {
            "zip": "a",
            "count": 10,
            "gift": False,
            "day": "2026-03-10",
            "speed": "next_day",
            "note": [3, 2.5, "x"],
        }
    )


def test_anchors_and_merges_work(read):
    text = (
        shipping("&usual {zip: 02134, count: 2}")
        + "- {name: ship, arguments: {<<: *usual, count: 3}}"
    )
    assert read(text)[0].actions[1].arguments == {"zip": "02134", "count": 3}


def test_criteria_that_are_given_count_unless_the_basis_says_otherwise(read):
    text = "id: a\ninstruction: Go.\nassertions: [{name: has_zip, arguments: {zip: 02134}}]\n"
    (task,) = read(text)
    assert task.assertions == (Assertion("has_zip", {"zip": "02134"}),)
    assert task.basis == ("db", "outputs", "assertions")
    assert read(text + "basis: DB")[0].basis == ("db",)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (
            "id: a\ninstructon: Go.",
            "task 'a': unknown key 'instructon': the nearest is 'instruction'",
        ),
        ("id: a", "task 'a', instruction: this is missing"),
        ("- instruction: Go.", "task number 1, id: this is missing"),
        ("- {id: ' ', instruction: Go.}", "task number 1, id: this is empty"),
        ("- just words", "task number 1: this should be keys with values"),
        ("id: a\ninstruction: {a: b}", "instruction: this should be a single string"),
        ("id: a\ninstruction: A\ninstruction: B", "task 'a', instruction: this key is given twice"),
        ("id: a\ninstruction: A\nInstruction: B", "task 'a', instruction: this key is given twice"),
        ("[{id: 1, instruction: A}, {id: '1 ', instruction: B}]", "task '1', id: 2 tasks have"),
        ("id: a\ninstruction: Cancel order #W123 now", "line 2: YAML would drop #W123"),
        ("id: a\ninstruction: A\noutputs: [1,250]", "line 3: YAML would split 1,250"),
        ("id: a\ninstruction: A\noutputs: ['1,250']", "task 'a', outputs[0]: commas are removed"),
        ("id: a\ninstruction: A\noutputs: ['']", "task 'a', outputs[0]: this is empty"),
        ("id: a\ninstruction: A\nbasis: [output]", "basis[0]: unknown value 'output': the nearest"),
        ("id: a\ninstruction: Say: hello", "line 2: this is not valid YAML"),
        ("id: a\nactions:\n\t- ship", "line 3: this is not valid YAML (found character"),
        ("id: !!python/object:os.system a", "line 1: YAML reads"),
        ("id: a\x00", "not valid YAML"),
        ("# nothing\n", "it holds no tasks"),
        ("```yaml\nid: a\n```", "Markdown code block"),
        ("id: a\ninstruction: A\nsetup: {name: has_zip, arguments: {zip: bad}}", "setup: it fails"),
        (shipping("{}").replace("ship", "shipp"), "actions[0].name: unknown tool 'shipp': the nea"),
        (shipping("{}"), "task 'a', actions[0].arguments.zip: this is missing"),
        (shipping("{zipp: a}"), "actions[0].arguments: unknown key 'zipp': the nearest is 'zip'"),
        (shipping("\n    zip: #W123"), "line 6: YAML would drop #W123"),
        (shipping("{zip: null}"), "arguments.zip: this has no value"),
        (shipping("{zip: a, count: 1.5}"), "arguments.count: this should be a whole number"),
        (shipping("{zip: a, count: 1e999}"), "arguments.count: this should be a number"),
        (shipping("{zip: a, gift: maybe}"), "arguments.gift: this should be true or false"),
        (shipping("{zip: a, day: 03/04/2026}"), "arguments.day: '03/04/2026' is not a date"),
        (shipping("{zip: a, note: 02134}"), "arguments.note: no schema says what '02134' is"),
        (shipping("{zip: a, note: no}"), "arguments.note: no schema says what 'no' is"),
        (shipping("{zip: a, note: 1.10}"), "arguments.note: no schema says what '1.10' is"),
    ],
)
def test_bad_yaml_names_its_file_task_and_field(read, text, message):
    with pytest.raises(UsageError, match=r"t\.yaml") as error:
        read(text)
    assert message in str(error.value)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ('{"id": "a", "instruction": "A", "id": "b"}', "task 'b', id: this key is given twice"),
        ('{"id": "a", "instruction": "A"}\n{"id": "b",}', "line 2, column 1"),
        ("[{'id': 'a'}]", "JSON has no ' quotes"),
        ('{"id": "a", "instruction": "\\ud83d"}', "task 'a', instruction: this holds half"),
        ('{"id": "a", "instruction": true}', "instruction: this should be text"),
        ('{"id": "caf\xe9"}'.encode("cp1252"), "save it as UTF-8"),
    ],
)
def test_bad_json_is_explained(read, content, message):
    with pytest.raises(UsageError, match=r"t\.jsonl") as error:
        read(content, "t.jsonl")
    assert message in str(error.value)


def test_what_passes_a_limit_is_refused(read, tmp_path):
    levels = (f"a{n}: &a{n} [{', '.join([f'*a{n - 1}'] * 9)}]" for n in range(1, 30))
    with pytest.raises(UsageError, match="aliases make the file over"):
        read("a0: &a0 x\n" + "\n".join(levels))
    with pytest.raises(UsageError, match="names no earlier anchor"):
        read("&loop [*loop]")
    with pytest.raises(UsageError, match="nested more than 32 deep"):
        read("a0: &a0 x\n" + "\n".join(f"a{n}: &a{n} [*a{n - 1}]" for n in range(1, 200)))
    for name in ("t.json", "t.yaml"):
        for depth in (40, 100_000):
            with pytest.raises(UsageError, match="nested more than 32 deep"):
                read("[" * depth + "]" * depth, name)
    with (tmp_path / "big.json").open("wb") as file:
        file.truncate(MAX_MEGABYTES * 1_000_000 + 1)
    with pytest.raises(UsageError, match="larger than 64 MB"):
        read_tasks(tmp_path / "big.json", DOMAIN)


def test_a_missing_or_misnamed_file_is_refused(tmp_path):
    with pytest.raises(UsageError, match=r"none\.json cannot be read"):
        read_tasks(tmp_path / "none.json", DOMAIN)
    with pytest.raises(UsageError, match=r"end it in \.json"):
        read_tasks(tmp_path / "tasks.csv", DOMAIN)


TRICKY = st.sampled_from(
    ["no", "null", "~", "09", "1e3", "1.10", "a #b", "a: b", "<<", "*x", "1,000"]
)
TEXT = TRICKY | st.text(st.characters(categories=["L", "N", "P", "S"]) | st.sampled_from(" \n"))


@given(TEXT.map(str.strip).filter(bool), st.integers(), st.sampled_from(["json", "jsonl", "yaml"]))
def test_what_is_written_reads_back(read, text, count, syntax):
    action = Action("ship", {"zip": text, "count": count}, compare=("zip",))
    task = Task(
        text,
        text,
        (action, Action("<lambda>", by="user")),
        assertions=(Assertion("has_zip", {"zip": text}, expected=False),),
        judged=(text,),
        basis=("actions",),
    )
    assert read(dump_tasks([task], syntax), f"t.{syntax}") == (task,)


@given(st.text("[]{}:,-'\"#&*!|>?< \n\tid01", max_size=30), st.sampled_from(["t.json", "t.yaml"]))
def test_no_text_gives_a_traceback(read, text, name):
    with pytest.raises(UsageError):
        read(text, name)


def test_a_benchmarks_own_file_is_read_by_its_domain(read):
    path, airline = reference("tau1/airline/tasks-test.json"), tausweep.load_domain("airline")
    assert read_tasks(path, airline) == tuple(airline.split("test"))
    with pytest.raises(UsageError, match=r"t\.json, task '0', actions\[0\]\.name: unknown tool"):
        read(path.read_bytes().replace(b"book_reservation", b"book"), "t.json", airline)
    ours = [replace(task, instruction=task.instruction.strip()) for task in airline.split()]
    assert read(dump_tasks(ours, "json"), "t.json", airline) == tuple(ours)
