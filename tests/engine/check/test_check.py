import itertools
import random
from collections import deque
from dataclasses import replace

import pytest

import tausweep
from tausweep import Action, Assertion, Domain, Task, ToolError, tool
from tausweep.check.domain import check
from tausweep.check.report import as_blocks
from tausweep.report.terminal import show
from tests.support import reference


@tool
def get_order(db, order_id: str):
    if order_id not in db.orders:
        raise ToolError("no such order")
    return db.orders[order_id]


@tool(writes=True)
def set_items(db, order_id: str, items: list[str]):
    get_order(db, order_id)
    db.orders.edit(order_id)["items"] = sorted(items)


@tool(ends=True)
def transfer(db, summary: str):
    return "transferred"


SET = Action("set_items", {"order_id": "A1250", "items": ["pen", "ink"]})
GOOD = Task("good", "Order a pen and ink.", [SET], ["blue"])


def planted(*tools, tasks=(GOOD,), **options):
    """The findings on a sound domain, after these tools replace those of the same name."""
    box = {each.name: each for each in (get_order, set_items, transfer, *tools)}
    orders = {"A1250": {"items": ["cup", "bag"], "log": []}, "B2": {"items": [], "log": []}}
    domain = Domain(
        name="shop",
        policy="Refunds take 14 days.",
        tools=list(box.values()),
        data={"orders": orders},
        tasks=tasks,
        **options,
    )
    return check(domain, tasks)


def found(*tools, **options):
    return [(f.kind, f.task_id, f.message) for f in planted(*tools, **options).findings]


def kinds(*tools, **options):
    return [kind for kind, *_ in found(*tools, **options)]


def test_a_sound_domain_has_no_findings():
    assert planted() == ("shop", 1, [], [], ["get_order", "transfer"], {})


def checked_shop(instruction, *actions, **fields):
    data = {
        "orders": {"A1250": {"on": "2026-05-04", "items": [], "hidden": None, "total": 349}},
        "people": {"mia_li_36": {"email": "Mia@example.com", "cards": [{"id": "gift_card_7"}]}},
        "tickets": {"1001": {}},
        "bookings": {"XPFF": {}},
    }
    task = Task("t", instruction, actions, **fields)
    tools = [get_order, set_items, transfer]
    domain = Domain(name="shop", policy="Write to help@shop.com.", tools=tools, data=data, tasks=[])
    return check(domain, [task])


def shop(instruction, *actions, **fields):
    return [(f.kind, f.message) for f in checked_shop(instruction, *actions, **fields).findings]


@pytest.mark.parametrize(
    ("instruction", "unknown"),
    [
        ("You are mia@example.com (mia_li_36). Change #a1250's card to gift_card_7.", []),
        ("Get 2 PS5s and B12 for $1500 by 2026-05-09, ticket 1001. Ticket 25 says HELP.", []),
        ("Write to help@shop.com about booking XPFF.", []),
        (
            "You are mia@exmaple.com. Change A125 to gift_card_8.",
            ["mia@exmaple.com", "A125", "gift_card_8"],
        ),
        ("Your ticket number is 1002, for booking XPFG.", ["1002", "XPFG"]),
    ],
)
def test_an_id_or_email_that_is_in_no_table_is_shown_and_is_no_finding(instruction, unknown):
    checked = checked_shop(instruction, SET)
    assert (checked.unknown_ids.get("t", []), checked.findings) == (unknown, [])
    assert (f"task t: {', '.join(unknown)}" in str(list(as_blocks(checked)))) == bool(unknown)


def test_a_new_value_that_the_task_writes_is_not_unknown():
    write = Action("set_items", {"order_id": "A1250", "items": ["new@example.com"]})
    assert checked_shop("Send it to new@example.com.", write).unknown_ids == {}


def test_both_forms_that_are_suggested_for_a_refusal_pass():
    (kind, message), _ = shop("Cancel A1250.")
    assert kind == "noop_passes" and message.endswith('the total of A1250, with outputs: ["349"]')
    assert shop("Cancel A1250. If refused, ask for its total.", outputs=["349"]) == []
    assert shop("Cancel A1250, of $349.")[0][1].endswith("scores 1")
    look_up = Action("get_order", {"order_id": "A1250"})
    assert shop("Cancel A1250.", look_up, basis=["db", "outputs", "actions"]) == []


def test_records_are_reached_through_an_email_and_a_spreadsheets_column_names():
    @tool
    def find(db, email: str):
        if email != db.people["1"]["E-mail"]:
            raise ToolError("nobody")
        return list(db.visits.values())

    data = {"people": {"1": {"E-mail": "al@example.com"}}, "visits": {"V1": {"Fee": 310}}}
    task = Task("t", "You are al@example.com. Cancel V1.")
    checked = check(Domain(name="vet", policy="", tools=[find], data=data, tasks=[]), [task])
    assert checked.notes == [] and checked.findings[0].message.endswith('outputs: ["310"]')


def test_a_reference_action_that_fails():
    task = replace(GOOD, actions=[SET, Action("set_items", {"order_id": "Z", "items": []})])
    assert found(tasks=[task]) == [
        ("action_fails", "good", "actions[1] set_items (a write) fails: Error: no such order")
    ]
    assert kinds(tasks=[replace(GOOD, actions=[Action("set_item")])]) == ["action_fails"]


def test_a_crash_names_its_line_and_spares_the_other_tasks():
    @tool
    def boom(db):
        return 1 / 0

    crashing = Task("a", "A.", [Action("boom")])
    unready = Task("b", "B.", setup=[Action("boom")])
    first, second, *rest = found(boom, tasks=[crashing, unready, Task("c", "C.")])
    assert (
        "actions[0] boom crashes: ZeroDivisionError: division by zero at test_check.py" in first[2]
    )
    assert second[2].startswith("setup[0] boom crashes")
    assert {task_id for _, task_id, _ in rest} == {"c"}


def test_a_reference_that_cannot_pass():
    assert kinds(tasks=[replace(GOOD, outputs=["7,300"])]) == ["reference_fails"]
    assert kinds(tasks=[replace(GOOD, actions=[SET] * 41)]) == ["reference_fails"]
    unknown = replace(GOOD, assertions=[Assertion("absent")])
    assert "cannot be scored: KeyError" in found(tasks=[unknown])[0][2]


def test_doing_nothing_or_transferring_passes():
    unchanged = Action("set_items", {"order_id": "B2", "items": []})
    for actions in ([], [unchanged]):
        assert kinds(tasks=[Task("t", "Hi.", actions)]) == ["noop_passes", "transfer_passes"]
    handed = Task("t", "Hi.", [Action("transfer", {"summary": "x"}, compare=[])], basis=["actions"])
    assert kinds(tasks=[handed]) == ["transfer_passes"]
    assert kinds(tasks=[Task("t", "Hi.", judged=["It refuses."], basis=["db", "judge"])]) == []


@pytest.mark.parametrize(
    ("output", "cause"),
    [
        ("42", "so short"),
        ("Pen and", "in the instruction"),
        ("14 days", "in the policy"),
        ("confirm", "stock phrases"),
        ("250", "part of the argument 'a1250'"),
    ],
)
def test_an_output_that_is_matched_by_accident(output, cause):
    [(kind, _, message)] = found(tasks=[replace(GOOD, outputs=[output])])
    assert kind == "accidental_output" and cause in message


def test_a_goal_that_depends_on_the_order_of_a_list():
    @tool
    def set_items(db, order_id: str, items: list[str]):
        get_order(db, order_id)
        db.orders.edit(order_id)["items"] = items

    message = "another order of items in set_items misses the goal"
    assert found(set_items) == [("list_order", "good", message)]


def test_paired_lists_and_the_legs_of_a_route_are_not_faults():
    @tool
    def swap(db, old: list[str], new: list[str]):
        db.orders.edit("B2")["swaps"] = dict(zip(old, new, strict=True))

    @tool
    def route(db, legs: list[dict]):
        db.orders.edit("B2")["legs"] = legs

    def task(*legs):
        legs = [{"from": start, "to": end} for start, end in legs]
        swapped = Action("swap", {"old": ["a", "b"], "new": ["c", "d"]})
        return Task("t", "Go.", [swapped, Action("route", {"legs": legs})])

    assert kinds(swap, route, tasks=[task("ab", "bc")]) == []
    assert kinds(swap, route, tasks=[task("ab", "cd")]) == ["list_order"]


def test_a_goal_that_depends_on_the_order_of_calls():
    @tool
    def note(db, text: str):
        db.orders.edit("B2")["log"].append(text)

    task = Task("t", "Go.", [Action("note", {"text": "a"}), SET, Action("note", {"text": "b"})])
    [(kind, _, message)] = found(note, tasks=[task])
    assert kind == "call_order" and message.endswith("at orders B2 log")


def test_a_write_that_changes_the_base():
    @tool
    def set_items(db, order_id: str, items: list[str]):
        get_order(db, order_id)
        db.orders[order_id]["items"] = sorted(items)

    message = "set_items changes a shared record of the table orders"
    assert [f for f in found(set_items) if f[1] is None] == [("changes_base", None, message)]


def test_a_read_that_no_task_calls_and_that_changes_the_base():
    @tool
    def list_items(db, order: str):
        get_order(db, order)
        db.orders[order]["items"].sort()

    [(kind, _, message)] = found(list_items)
    assert kind == "changes_base" and message.startswith("list_items")


def test_a_change_to_a_shared_object_is_found():
    @tool
    def tag(db):
        db.tags["a"].append(1)

    domain = Domain(name="d", policy="", tools=[tag], data={"tags": {"a": deque()}}, tasks=[])
    domain = replace(domain, canonical=lambda record: repr(record).encode())
    assert [f.kind for f in check(domain, []).findings] == ["changes_base"]


@pytest.mark.parametrize("source", [random.random, itertools.count().__next__])
def test_a_tool_that_is_not_deterministic(source):
    @tool
    def quote(db):
        return source()

    @tool
    def stamp(db):
        db.orders.edit("B2")["stamp"] = source()

    findings = found(quote, stamp)
    assert [kind for kind, *_ in findings] == ["not_deterministic"] * 2
    assert "quote" in findings[0][2] and "stamp" in findings[1][2]


def test_a_repeated_task():
    assert kinds(tasks=[GOOD, replace(GOOD, id="again")]) == ["duplicate"]


def test_a_tool_that_was_never_reached_is_named():
    @tool
    def locked(db):
        raise ToolError("locked")

    checked = planted(locked)
    assert not checked.findings and checked.notes[0].endswith("untested: locked.")


def test_a_tasks_text_cannot_drive_the_terminal(capsys):
    show(as_blocks(planted(tasks=[Task("\x1b[2J\nx", "Hi.")])))
    text = capsys.readouterr().out
    assert "\x1b" not in text and "task \\x1b[2J x: declining" in text


PUBLISHED = {
    "airline": {
        "noop_passes": "12 13 15 17 18 21 24 29 35 36 37 38 39 40 41 42 47 48 49",
        "accidental_output": "44",
        "list_order": "0 8 9 10 11 32 43",
        "call_order": "9 19 22 23 34",
    },
    "retail": {
        "action_fails": "2 3 4 12 13 21 35 36 37 38 39 46 47 54 55 64 67 68 106",
        "noop_passes": "10 12 25 50 57 65 106",
        "unknown_id": "107",
        "accidental_output": "2 3 4 40 43",
        "call_order": "22",
        "duplicate": "95",
    },
    "tau3-retail": {
        "action_fails": "2 3 4 35 37 38 39 46 47 54 55 64 67 68 105",
        "noop_passes": "10 12 25 50 57 65",
        "unknown_id": "36 106",
        "list_order": "20 21 36 37 100",
        "call_order": "22",
    },
}


@pytest.mark.parametrize("name", PUBLISHED)
def test_the_known_faults_of_the_published_domains(name):
    reference()
    domain = tausweep.load_domain(name)
    checked = check(domain, domain.split())
    groups = itertools.groupby(checked.findings, lambda f: f.kind)
    ids = {kind: " ".join(dict.fromkeys(f.task_id for f in group)) for kind, group in groups}
    if checked.unknown_ids:
        ids["unknown_id"] = " ".join(checked.unknown_ids)
    assert ids == PUBLISHED[name] | {"transfer_passes": PUBLISHED[name]["noop_passes"]}
