"""No tool can change the data that episodes share."""

import copy
import pickle
from dataclasses import dataclass, replace

import pytest

import tausweep
from tausweep import Action, Rules, Task, UsageError, tool
from tausweep.world.read_only import SharedRecordError
from tests.scripted import library

DATA = {"notes": {"a": ["old"]}, "loans": {"L1": {"tags": ["x"], "legs": ({"n": 1},)}}}


def domain_with(statement, data=DATA, **fields):
    @tool
    def change(db):
        exec(statement, {"db": db, "copy": copy, "pickle": pickle})

    return library(tools=[change], data=copy.deepcopy(data), **fields)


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
        "dict(db.loans['L1'])['tags'].sort()",
        "for loan in db.loans.values(): loan.setdefault('n', 1)",
        "del db.loans['L1']['tags']",
        "notes = db.notes['a']; notes += ['lost']; db.notes['b'] = []",
        "loan = db.loans['L1']; loan |= {'n': 1}; raise ValueError",
        "db.loans.find(lambda loan: loan.pop('tags'), 1)",
    ],
)
def test_a_change_in_place_is_a_bug_that_no_model_is_shown(statement):
    domain = domain_with(statement, rules=Rules(catch_all=True))
    with pytest.raises(SharedRecordError, match=r"change what db\.\w+\.edit\(key\) returns"):
        domain.new_world().call("change")
    assert {name: dict(domain.new_world().db[name]) for name in DATA} == DATA


@dataclass
class Loan:
    tags: list


def test_an_object_is_copied_when_it_is_read():
    domain = domain_with(
        "db.loans['L1'].tags += ['y']", {"loans": {"L1": Loan([]), "L2": Loan([])}}
    )
    world, idle = domain.new_world(), domain.new_world()
    world.call("change")
    assert world.changes() == {"loans": {"L1": Loan(["y"])}}
    assert list(idle.db.loans.values()) == [Loan([])] * 2
    assert idle.hash() == domain.new_world().hash() != world.hash()


def test_a_run_stops_before_it_starts_if_a_reference_action_does_it(tmp_path):
    task = Task("t", "Go.", [Action("change")])
    domain = domain_with("db.notes['a'].append('new')", tasks=[task])
    with pytest.raises(UsageError, match=r"line \d+.*is read-only"):
        tausweep.run(domain=domain, agent="reference", out=tmp_path / "run")
    assert not (tmp_path / "run").exists()


def test_a_built_in_domain_is_protected_once_a_user_adds_to_it():
    hotel = tausweep.load_domain("hotel")
    mine = replace(hotel, tools=[*hotel.tools, *domain_with("").tools])
    assert type(next(iter(hotel.new_world().db.guests.values()))) is dict
    with pytest.raises(SharedRecordError):
        next(iter(mine.new_world().db.guests.values())).clear()
    assert [mine.goal(t).hash for t in hotel.split()] == [hotel.goal(t).hash for t in hotel.split()]
