import copy
import json
from dataclasses import dataclass
from datetime import date, timedelta
from typing import Annotated, Literal

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tausweep import AbortEpisode, Rules, UsageError, tool
from tausweep.world.diff import differences
from tests.scripted import library, renew

BASE = {"t": {"a": {"n": 1, "tags": [1, 2]}, "b": {"n": 2, "tags": []}, "c": {"n": 1, "tags": []}}}
keys = st.sampled_from("abcd")
values = st.sampled_from([1, 1.0, True, 2, "1", None, float("nan"), 2**70, [1, 2], [2, 1], {}])
edits = st.lists(
    st.tuples(
        st.sampled_from(["set", "put", "delete", "touch"]),
        keys,
        st.sampled_from(["n", "tags"]),
        values,
    ),
    max_size=5,
)


def n_of(record):
    return repr(record.get("n"))


def edited(domain, steps):
    """A world, and a plain deep copy of the base, after the same edits."""
    world, plain = domain.new_world(), copy.deepcopy(BASE["t"])
    for kind, key, name, value in steps:
        if kind == "put":
            world.db.t[key], plain[key] = {name: value}, {name: value}
        elif key in plain and kind == "delete":
            del world.db.t[key], plain[key]
        elif key in plain:
            record = world.db.t.edit(key)
            if kind == "set":
                record[name] = plain[key][name] = value
    return world, plain


@given(edits, edits)
def test_overlays_hash_alike_exactly_when_deep_copies_are_equal(first, second):
    domain = library(data=copy.deepcopy(BASE))
    (one, plain_one), (two, plain_two) = edited(domain, first), edited(domain, second)
    equal = json.dumps(plain_one, sort_keys=True) == json.dumps(plain_two, sort_keys=True)
    assert (one.hash() == two.hash()) == equal
    assert (differences(one.db, two.db, domain.canonical) == []) == equal
    assert one.hash() == library(data={"t": plain_one}).new_world().hash()
    assert json.dumps(domain.data) == json.dumps(BASE)


@given(edits, values)
def test_a_table_reads_like_its_plain_twin(steps, value):
    world, plain = edited(library(data=BASE), steps)
    table = world.db.t
    assert (len(table), sorted(table)) == (len(plain), sorted(plain))
    assert table.find(n_of, repr(value)) == [k for k in table if n_of(plain[k]) == repr(value)]
    assert world.fork().hash() == world.hash()


def test_changes_leave_out_undone_edits_and_show_deletions():
    world = library().new_world()
    world.call("renew", {"loan_id": "L1", "weeks": 1})
    world.call("renew", {"loan_id": "L1", "weeks": -1})
    del world.db.loans["L2"]
    assert world.changes() == {"loans": {"L2": None}}


def test_a_fork_is_independent():
    world = library().new_world()
    world.call("renew", {"loan_id": "L1", "weeks": 1})
    world.fork().call("renew", {"loan_id": "L1", "weeks": 1})
    assert world.changes() == {"loans": {"L1": {"weeks": 4}}}


def test_a_stored_record_does_not_alias_the_base():
    domain = library(data=copy.deepcopy(BASE))
    db = domain.new_world().db
    db.t["d"] = db.t["a"]
    db.t.edit("d")["tags"].append(3)
    assert domain.data == BASE


def test_a_number_too_long_to_print_is_still_a_difference():
    domain = library()
    world = domain.new_world()
    world.db.loans.edit("L1")["weeks"] = 10**5000
    (found,) = differences(domain.new_world().db, world.db, domain.canonical)
    assert (found.table, found.key) == ("loans", "L1")


@dataclass
class Loan:
    due: date


@tool
def extend(db, json: Annotated[str, "The loan."], weeks: Literal[1, 2] = 1) -> Loan:
    """Move a due date."""
    loan = db.loans.edit(json)
    loan.due += timedelta(weeks=weeks)
    return loan


def test_a_schema_comes_from_the_signature():
    assert extend.schema["function"] == {
        "name": "extend",
        "description": "Move a due date.",
        "parameters": {
            "type": "object",
            "additionalProperties": False,
            "required": ["json"],
            "properties": {
                "json": {"type": "string", "description": "The loan."},
                "weeks": {"type": "integer", "enum": [1, 2], "default": 1},
            },
        },
    }


def test_records_may_be_dataclasses():
    domain = library(tools=[extend], data={"loans": {"L1": Loan(date(2026, 1, 1))}})
    world = domain.new_world()
    result = world.call("extend", {"json": "L1"})
    assert (result.text, result.write) == ('{"due": "2026-01-08"}', True)
    assert domain.data["loans"]["L1"].due == date(2026, 1, 1)
    assert differences(domain.new_world().db, world.db, domain.canonical)[0].path == "due"


def test_bad_arguments_are_shown_to_the_model_and_bugs_are_not():
    world = library().new_world()
    assert world.call("renew", {"loan_id": "L1"}).text.startswith("Error: invalid arguments: weeks")
    assert world.call("get_loan", {"loan_id": "L9"}).text == "Error: no such loan"
    with pytest.raises(KeyError):
        world.call("renew", {"loan_id": "L9", "weeks": 1})
    lenient = library(rules=Rules(catch_all=True)).new_world()
    assert lenient.call("renew", {"loan_id": "L9", "weeks": 1}).text == "Error: 'L9'"


def test_a_tool_can_abort():
    @tool
    def burn(db):
        raise AbortEpisode("the library burned down")

    assert library(tools=[burn]).new_world().call("burn").aborts


def test_keys_must_be_strings():
    with pytest.raises(UsageError, match="string keys"):
        library(data={"loans": {1: {}}}).new_world()


def test_a_plain_function_among_the_tools_is_named():
    with pytest.raises(UsageError, match=r"renew .* put @tool"):
        library(tools=[renew.function])
