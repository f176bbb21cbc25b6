"""A user's domain, with the forms and traps that the published ones lack."""

import json
import re
from collections import defaultdict
from dataclasses import dataclass, replace
from zlib import crc32

import pytest
from hypothesis import given
from hypothesis import strategies as st

import tausweep
from tausweep import Action, Disguise, Domain, Task, ToolError, UsageError, tool
from tausweep.tasks.disguise.draws import Draws
from tausweep.tasks.disguise.twin import twin_of
from tests.engine.disguise.commands import command


@dataclass
class Loan:
    member: str
    title: str
    weeks: int = 1


@tool
def renew(db, loan_id: str):
    """Renew a loan, such as L-1042."""
    if loan_id not in db.loans:
        raise ToolError(f"no loan {loan_id}")
    db.loans.edit(loan_id).weeks += 1
    return db.loans[loan_id]


@tool
def lend(db, member: str, title: str):
    """Lend a book."""
    key = f"N{crc32(f'{member} {title}'.encode()):010}"
    db.loans[key] = Loan(member, title)
    return key


@tool
def waive(db, member: str):
    """Waive the fees of the library's founder."""
    if member != "501":
        raise ToolError("only the founder's fees are waived")
    db.members.edit(member)["fees"] = 0


DECLARED = Disguise(
    ids=["members", "loans"], names=["name"], emails=["email"], addresses=["home"], phones=["phone"]
)
MEMBERS = {
    "501": {
        "name": "Ada Brown",
        "email": "abrown@example.org",
        "home": "12 Mill Road, Leeds",
        "phone": "+44 113 496 0123",
        "fees": 501,
        "notes": defaultdict(list, seen=["Ada Brown asked about L-1042 and brown paper."]),
    },
    "502": {"name": "Will Austin", "email": "bookworm@example.org", "city": "Austin"},
    "503": {"name": "José García", "email": "jose.garcia@example.org"},
}
RENEW = [Action("renew", {"loan_id": "L-1042"})]
SAFE = Task("safe", "You are ada brown, member 501. Renew loan 1042. You owe $501.", RENEW)


def library(*tasks, disguise=DECLARED):
    loans = {"L-1042": Loan("501", "Emma"), "L-1043": Loan("502", "Dune")}
    return Domain(
        name="library",
        policy="You will renew loans.",
        tools=[renew, lend, waive],
        data={"members": MEMBERS, "loans": loans},
        tasks=tasks or [SAFE],
        disguise=disguise,
    )


def records(domain, table):
    return domain.base.tables[table].records


def test_what_is_declared_changes_wherever_it_is_mentioned_and_nothing_else_does():
    twin = twin_of(library(), 1).domain
    (key, ada), (other, will), (_, jose) = records(twin, "members").items()
    loan, _ = records(twin, "loans")
    first, last = ada["name"].split()
    assert re.fullmatch(r"L-\d{4}", loan)
    assert not {first, last, key, loan, ada["home"]} & {"Ada", "Brown", "501", "L-1042"}
    assert int(other) == int(key) + 1
    assert ada["email"] == f"a{last.lower()}@example.org"
    assert jose["email"] == f"{jose['name'].lower().replace(' ', '.')}@example.org"
    assert "jose" not in jose["email"]
    assert re.fullmatch(r"(?!12)\d\d (?!Mill)\w+ Road, Leeds", ada["home"])
    assert re.fullmatch(r"\+44 113 496 (?!0123)\d{4}", ada["phone"])
    assert ada["notes"] == {"seen": [f"{first} {last} asked about {loan} and brown paper."]}
    assert (ada["fees"], type(ada["notes"])) == (501, defaultdict)
    assert records(twin, "loans")[loan] == Loan(key, "Emma")
    # The policy has the word "will", and Austin is a city too.
    assert (will["name"], will["city"]) == ("Will Austin", "Austin")
    assert re.fullmatch(r"(?!bookworm)[a-z]{8}@example.org", will["email"])
    told = f"You are {ada['name'].lower()}, member {key}. Renew loan {loan[2:]}. You owe $501."
    assert twin.task("safe").instruction == told
    assert twin.tools[0].schema["function"]["description"] == f"Renew a loan, such as {loan}."
    assert "invalid arguments" in twin.new_world().call("renew", {"loan_id": 3}).text


def test_an_id_that_a_tool_derives_is_followed_into_later_actions_and_outputs():
    key = f"N{crc32(b'501 Dune'):010}"
    steps = [Action("lend", {"member": "501", "title": "Dune"}), Action("renew", {"loan_id": key})]
    twin = twin_of(library(Task("new", "You are member 501. Borrow Dune.", steps, [key])), 1).domain
    task = twin.task("new")
    lent, renewed = twin.goal(task).results
    assert key != lent.text == task.actions[1].arguments["loan_id"] == task.outputs[0]
    assert not renewed.error


UNSAFE = {
    "its action waive gives another result": Task(
        "coded", "You are member 501.", [Action("waive", {"member": "501"})]
    ),
    "its instruction gives only a part of 'L-1042'": Task(
        "part", "You are member 501. Renew the loan ending in 42.", RENEW
    ),
    "its instruction has 'L-1042' in a form or sense that cannot be followed": Task(
        "form", "Renew l 1042, or else L/1042.", RENEW
    ),
}


@pytest.mark.parametrize(("reason", "task"), UNSAFE.items())
def test_a_task_that_would_change_is_left_out_with_its_reason(reason, task):
    assert twin_of(library(), 1).disguised([task]) == ([], {task.id: reason})


def test_such_a_task_is_named_and_left_out_of_both_sides(tmp_path, capsys):
    domain = library(SAFE, next(iter(UNSAFE.values())))
    tausweep.run(domain=domain, agent="reference", out=tmp_path / "plain")
    run = tausweep.run(domain=domain, agent="reference", disguise=0, out=tmp_path / "twin")
    assert run.episodes["task_id"].to_pylist() == ["safe"]
    assert "task coded of library is left out" in capsys.readouterr().err
    [pair] = json.loads(command("compare", tmp_path / "plain", run.path, "--json"))["pairs"]
    assert (pair["tasks"], pair["memory_gap"]["gap"]) == (1, 0)
    assert pair["caveats"] == ["Tasks that cannot be disguised are left out of both sides: coded."]


def test_a_twin_of_other_data_is_not_paired(tmp_path):
    changed = replace(library(), data=library().data | {"shelves": {"a": 1}})
    tausweep.run(domain=changed, agent="noop", out=tmp_path / "plain")
    tausweep.run(domain=library(), agent="noop", disguise=1, out=tmp_path / "twin")
    with pytest.raises(UsageError, match=r"rules or data differ \(hashes.database\)"):
        command("compare", tmp_path / "plain", tmp_path / "twin")


@pytest.mark.parametrize(
    ("domain", "message"),
    [
        (library(disguise=None), "does not declare what may be renamed.*leave out --disguise"),
        (library(disguise=Disguise(emails=["emial"])), "'emial'.*the nearest is 'email'"),
        (library(disguise=Disguise(names=["member.name"])), "'member'.*the nearest is 'members'"),
        (library(*UNSAFE.values()), "No chosen task of library can be disguised safely"),
    ],
)
def test_what_cannot_be_disguised_is_refused_before_a_run_begins(tmp_path, domain, message):
    with pytest.raises(UsageError, match=message):
        tausweep.run(domain=domain, agent="noop", disguise=1, out=tmp_path / "run")
    assert not (tmp_path / "run").exists()


def test_a_field_given_as_one_text_is_refused():
    with pytest.raises(UsageError, match="give a list"):
        Disguise(ids="loans")


@given(st.integers(0, 2**63), st.sets(st.integers(0, 999), min_size=1, max_size=600))
def test_new_numbers_are_distinct_and_where_there_is_room_unused_and_in_order(seed, numbers):
    olds = [f"{number:03}" for number in sorted(numbers)]
    news = Draws(seed).numbers(olds)
    assert len(set(news)) == len(olds)
    assert all(len(new) == 3 for new in news)
    if len(olds) <= 450:
        assert news == sorted(set(news) - set(olds))
