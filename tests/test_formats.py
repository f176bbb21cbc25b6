"""A run of each released format opens, whole. The folders in `fixtures/` are never regenerated."""

import json
import shutil
from dataclasses import field, fields, make_dataclass, replace

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import tausweep
from tausweep.plan.fingerprint import recorded_rules, setup_id, task_hash
from tausweep.plan.sweep import Sweep
from tausweep.replay.stored import task_from
from tausweep.store import reader, schema
from tausweep.store.journal import Entry, Journal
from tausweep.store.record import FORMAT, RoleConfig, SetupConfig, StoredAction, StoredTask
from tests.support import ROOT, cli, mock_provider, reference


@pytest.fixture
def first_format(tmp_path):
    """Two of four episodes are stored, and the journal has 11 replies of a third."""
    return shutil.copytree(ROOT / "tests" / "fixtures" / "format-1", tmp_path / "run")


def test_every_format_has_a_fixture():
    found = {folder.name for folder in (ROOT / "tests" / "fixtures").glob("format-*")}
    assert found == {f"format-{number}" for number in range(1, FORMAT + 1)}


def test_format_1_is_read(first_format):
    run = tausweep.load_run(first_format)
    assert run.episodes.select(["task_id", "reward", "requests"]).to_pylist() == [
        {"task_id": "0", "reward": 0.0, "requests": 9},
        {"task_id": "1", "reward": 1.0, "requests": 12},
    ]
    assert (run.calls.num_rows, len(run.errors())) == (21, 1)
    report = cli("report", first_format, "--json")
    (group,) = json.loads(report.stdout)["groups"]
    assert (report.returncode, group["episodes"]) == (3, 2)
    assert group["cost"] == pytest.approx(0.049485)
    assert cli("rescore", first_format).returncode == 0


def test_format_1_is_resumed_from_its_journal(first_format):
    with mock_provider("--domain", "hotel") as provider:
        result = cli("resume", first_format, env={"MOCK_BASE_URL": provider.url})
        served = provider.stats()["served"]
    assert result.returncode == 0, result.stderr
    calls = tausweep.load_run(first_format).calls
    assert (calls.num_rows, any(calls["spent"].to_pylist())) == (21 + 11 + served, False)


def widened(kind):
    """The type with one more field in each struct, at every depth."""
    if pa.types.is_list(kind):
        return pa.list_(widened(kind.value_type))
    if pa.types.is_struct(kind):
        return pa.struct([*((each.name, widened(each.type)) for each in kind), ("new", pa.int64())])
    return kind


def test_later_columns_are_null_in_an_earlier_part(first_format, monkeypatch):
    later = pa.schema(widened(pa.struct(schema.EPISODES)))
    monkeypatch.setattr(reader, "EPISODES", later)
    run = tausweep.load_run(first_format)
    pq.write_table(run.episodes, first_format / "episodes" / "later.parquet")
    run = tausweep.load_run(first_format)
    assert (run.episodes.schema, run.read(["new"])["new"].to_pylist()) == (later, [None] * 4)
    assert run.calls["new"].null_count == 42
    messages = run.episodes["messages"][0].as_py()
    calls = [call for message in messages for call in message["tool_calls"] or ()]
    assert {(bool(call["name"]), call["new"]) for call in calls} == {(True, None)}
    numbers = run.read_part(run.parts[0], ["new", "calls"], of_calls=["new"])
    assert numbers.to_pylist()[0] == {"new": None, "calls": [{"new": None}] * 9}

    monkeypatch.undo()
    assert tausweep.load_run(first_format).episodes.schema == schema.EPISODES


def test_format_1_journal_lines_fit_todays_entry(first_format):
    assert set(Entry._fields[14:]) <= set(Entry._field_defaults)
    journal = Journal(first_format / "journal")
    journal.close()
    assert sum(map(len, journal.loaded.values())) == 32


def with_a_later_field(value, **given):
    later = [("new", tuple, field(default=(), kw_only=True))]
    kind = make_dataclass("Later", later, bases=(type(value),), frozen=True)
    return kind(**{each.name: getattr(value, each.name) for each in fields(value)}, **given)


@pytest.mark.parametrize("part", [None, "actions", "setup", "assertions"])
def test_a_later_field_enters_a_tasks_hash_only_when_it_is_set(first_format, part):
    run = tausweep.load_run(first_format)
    task = task_from(run.suite(run.record.setups[0]).tasks[0])
    assert task_hash(task) == "0b0b326d963b1889"
    task = replace(task, setup=[tausweep.Action("a")], assertions=[tausweep.Assertion("b")])
    assert task_hash(task) == "ccb7de3b2dee5b9d"

    def later(**given):
        if part is None:
            return with_a_later_field(task, **given)
        return replace(
            task, **{part: [with_a_later_field(e, **given) for e in getattr(task, part)]}
        )

    assert task_hash(later()) == task_hash(later(new=[])) == task_hash(task)
    assert task_hash(later(new=["set"])) != task_hash(task)


def test_every_field_of_a_task_is_stored():
    for kind, stored in ((tausweep.Task, StoredTask), (tausweep.Action, StoredAction)):
        assert {each.name for each in fields(kind) if each.compare} <= set(stored.model_fields)


class LaterParty(RoleConfig):
    new: int = 0


class LaterMeasured(SetupConfig):
    agent: LaterParty
    new: int = 0


def test_a_later_field_enters_a_setups_id_only_when_it_is_set(first_format):
    stored = json.loads((first_format / "run.json").read_text())["setups"][0]["measured"]
    rules = tausweep.load_domain("hotel").rules

    def id_with(**changes):
        return setup_id(LaterMeasured.model_validate(stored | changes))

    assert id_with(rules=recorded_rules(with_a_later_field(rules))) == "c7be5fbaa666e104"
    changed = {
        id_with(new=1),
        id_with(agent=stored["agent"] | {"new": 1}),
        id_with(rules=recorded_rules(with_a_later_field(rules, new=("set",)))),
    }
    assert len(changed - {"c7be5fbaa666e104"}) == 3


@pytest.mark.parametrize(
    ("domain", "released"),
    [
        ("hotel", "76d590bceeade411"),
        ("airline", "f44c48f32966bb25"),
        ("tau3-airline", "58c60de5790c1612"),
        ("tau3-telecom", "b61615b5f10ab7a9"),
    ],
)
def test_a_setup_keeps_its_released_id(domain, released):
    if domain != "hotel":
        reference()
    options = {"domain": [domain], "model": ["openai/gpt-4o"]}
    (planned,) = Sweep.new(None, options, keyless=True).plan
    assert planned.setup.id == released
