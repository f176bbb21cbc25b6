"""No tool can change the data that episodes share."""

import copy
import json
import pickle
from dataclasses import asdict, dataclass, replace

import orjson
import pytest
import yaml
from pydantic import TypeAdapter

import tausweep
from tausweep import Action, Rules, Task, UsageError, tool
from tausweep.world.database import SharedRecordError
from tests.scripted import library

DATA = {"notes": {"a": ["old"]}, "loans": {"L1": {"tags": ["x"], "legs": ({"n": 1},)}}}


@dataclass
class Loan:
    tags: list


def domain_with(statement, data=DATA, **fields):
    @tool
    def change(db):
        exec(statement, globals() | {"db": db})

    return library(tools=[change], data=copy.deepcopy(data), **fields)


@pytest.mark.parametrize(
    "use",
    [
        lambda r: (type(r) is dict, type(r["tags"]) is list),
        lambda r: (json.dumps(r), orjson.dumps(r).decode(), yaml.safe_dump(r), yaml.dump(r)),
        lambda r: (pickle.loads(pickle.dumps(r)), TypeAdapter(dict).validate_python(r)),
        lambda r: (asdict(Loan(r["tags"]))["tags"].pop(), type(r)(r).pop("tags")),
        lambda r: (r.copy().popitem(), (r | {"n": 1}).popitem(), (r["tags"] + ["y"]).pop()),
        lambda r: (r["tags"][:].pop(), sorted(r).pop(), r["tags"].sort(), r.pop("absent", 0)),
    ],
)
def test_a_record_is_a_plain_dict_to_code_that_does_not_change_it(use):
    world = library(tools=[tool(lambda db: use(db.loans["L1"]))], data=DATA).new_world()
    assert world.call("<lambda>").text == json.dumps(use(copy.deepcopy(DATA["loans"]["L1"])))
    assert world.changes() == {}


def test_a_list_that_is_taken_from_another_record_becomes_the_episodes_own():
    domain = domain_with("db.loans.edit('L1')['tags'] = db.notes['a']")
    first, second = domain.new_world(), domain.new_world()
    assert first.call("change").write and second.call("change").write
    first.db.loans.edit("L1")["tags"].append("new")
    assert second.db.loans["L1"]["tags"] == second.db.notes["a"] == ["old"]


@pytest.mark.parametrize(
    "statement",
    [
        "db.notes['a'] += ['new']",
        "notes = db.notes['a']; notes += ['new']; db.notes['a'] = notes",
        "db.loans['L1'] |= {'n': 1}; db.loans.edit('L1')['tags'].append('y')",
        "r = copy.deepcopy(db.loans['L1']); r['legs'][0]['n'] = 2; db.loans['L1'] = r",
        "r = pickle.loads(pickle.dumps(db.loans['L1'])); r['tags'] += 'y'; db.loans['L1'] = r",
        "r = copy.copy(db.notes['a']); r += db.loans['L1'].setdefault('tags'); db.notes['a'] = r",
    ],
)
def test_a_change_that_is_stored_is_the_episodes_own(statement):
    domain = domain_with(statement)
    first, second = domain.new_world(), domain.new_world()
    assert first.call("change").write and second.changes() == {}
    assert second.call("change").write and first.changes() == second.changes() != {}
    assert {name: dict(domain.new_world().db[name]) for name in DATA} == domain.data == DATA


@pytest.mark.parametrize(
    "statement",
    [
        "db.notes['a'].append('new')",
        "db.notes.get('a')[:] = []",
        "db.loans['L1']['tags'] += ['y']",
        "db.loans['L1']['legs'][0].update(n=2)",
        "dict(db.loans['L1'])['tags'].pop()",
        "for loan in db.loans.values(): loan.setdefault('n', 1)",
        "del db.loans['L1']['tags']",
        "notes = db.notes['a']; notes += ['lost']; db.notes['b'] = []",
        "loan = db.loans['L1']; loan |= {'n': 1}; raise ValueError",
        "[db.loans[k] for k in db.loans.find(lambda loan: loan.pop('tags')[0], 'x')]",
    ],
)
def test_a_change_in_place_is_a_bug_that_no_model_is_shown(statement):
    domain = domain_with(statement, rules=Rules(catch_all=True))
    with pytest.raises(SharedRecordError, match=r"change what db\.\w+\.edit\(key\) returns"):
        domain.new_world().call("change")
    assert {name: dict(domain.new_world().db[name]) for name in DATA} == DATA


def test_a_change_to_an_object_is_undone_too():
    domain = domain_with("db.loans['L1'].tags += ['y']", {"loans": {"L1": Loan([])}})
    with pytest.raises(SharedRecordError):
        domain.new_world().call("change")
    assert domain.new_world().db.loans["L1"] == Loan([])


def test_a_run_stops_before_it_starts_if_a_reference_action_does_it(tmp_path):
    task = Task("t", "Go.", [Action("change")])
    domain = domain_with("db.notes['a'].append('new')", tasks=[task])
    with pytest.raises(UsageError, match="change changed a record of notes"):
        tausweep.run(domain=domain, agent="reference", out=tmp_path / "run")
    assert not (tmp_path / "run").exists()


def test_a_built_in_domain_is_protected_once_a_user_adds_to_it():
    hotel = tausweep.load_domain("hotel")
    wipe = domain_with("next(iter(db.guests.values())).clear()").tools
    mine = replace(hotel, tools=[*hotel.tools, *wipe])
    with pytest.raises(SharedRecordError):
        mine.new_world().call("change")
    assert [mine.goal(t).hash for t in hotel.split()] == [hotel.goal(t).hash for t in hotel.split()]
