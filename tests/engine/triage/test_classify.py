"""Conversations played by the real rules and tools, and the class that each should get."""

import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tausweep import AbortEpisode, Action, Assertion, Domain, Rules, Task, ToolError, tool
from tausweep.episode.conversation import Conversation
from tausweep.episode.outcomes import Stop
from tausweep.episode.reward import Check, score
from tausweep.episode.strategies.registry import Participants
from tausweep.messages import Message, ToolCall
from tausweep.plan.manifest import Selection, describe
from tausweep.runner.job.rows import make_row
from tausweep.store.parts import to_batch
from tausweep.store.record import RoleConfig
from tausweep.triage.case import Case
from tausweep.triage.classify import classify

STOP = "###STOP###"


@tool
def look(db, order: str):
    """Read an order."""
    return db.orders[order]


@tool(writes=True)
def fill(db, order: str, items: list, note: str = ""):
    """Set an order's items. The note is not kept."""
    if not items:
        raise ToolError("no items")
    db.orders.edit(order)["items"] = items
    return db.orders[order]


@tool(writes=True)
def cancel(db, order: str):
    """Cancel an order."""
    db.orders.edit(order)["open"] = False
    return db.orders[order]


@tool(writes=True)
def place(db, items: list):
    """Make an order."""
    db.orders["N"] = {"id": "N", "items": items}
    return db.orders["N"]


@tool
def burn(db):
    """End it all."""
    raise AbortEpisode("forbidden")


@tool(ends=True)
def hand_over(db):
    """Transfer, and so end the conversation."""
    return "ok"


@tool
def transfer_to_human_agents(db):
    """Transfer, and go on talking."""
    return "ok"


@tool(writes=True)
def toggle(db, switch: str):
    """Flip a switch on the customer's phone."""
    db.phones.edit("mine")[switch] ^= True
    return "ok"


def shop(task, **rules):
    orders = {key: {"id": key, "items": [], "open": True} for key in "AB"}
    return Domain(
        name="shop",
        policy="",
        tools=[look, fill, cancel, place, burn, hand_over, transfer_to_human_agents],
        user_tools=[toggle],
        helpers={"is_on": lambda db, switch: db.phones["mine"][switch]},
        data={"orders": orders, "phones": {"mine": {"data": False, "wifi": False}}},
        tasks=[task],
        rules=Rules(**rules),
    )


def do(name, **arguments):
    return Action(name, arguments)


FILL, CANCEL = do("fill", order="A", items=[1, 2]), do("cancel", order="B")


def case_of(task, lines, *, ending=None, verdicts=(), **rules):
    """`lines` follow the customer's opening, and the speaker changes after each text."""
    domain = shop(task, **rules)
    conversation = Conversation(domain, task)
    for line in ("Hello.", *lines):
        if isinstance(line, Action):
            line = Message.assistant(None, ToolCall(line.name, json.dumps(line.arguments), "c"))
        if not conversation.stop:
            conversation.add(Message.assistant(line) if isinstance(line, str) else line)
    if ending:
        conversation.fail(ending)
    parties = dict.fromkeys(("agent", "user"), RoleConfig(strategy="llm"))
    selection = Selection(domain, "test", [task], [task])
    setup, _ = describe(
        selection, Participants(domain=domain, policy=""), parties, label="a", trials=1
    )
    scored = score(conversation, verdicts)
    made = make_row(setup, 0, conversation, scored, [], started=0, duration=0)
    (row,) = to_batch([made]).to_pylist()
    evidence = (row[name] for name in ("stop", "flags", "messages", "checks", "diff"))
    return row["reward"], Case(selection.suite.tasks[0], *evidence)


def verdict(task, *lines, **options):
    reward, case = case_of(task, lines, **options)
    assert reward == 0
    return classify(case)


def wants(*actions, outputs=(), **fields):
    return Task("t", "Get it done.", actions, outputs, **fields)


@pytest.mark.parametrize(
    ("task", "lines", "kind", "at", "detail"),
    [
        (wants(FILL), [do("look", order="A"), do("fill", order="A", items=[1, 3])],
         "wrong_argument", 3, "items[1] is 3, not 2"),
        (wants(CANCEL), [do("cancel", order="A")], "wrong_argument", 1, 'order is "A", not "B"'),
        (wants(FILL), [do("fill", order="A", items=[])], "wrong_argument", 1, "refused: Error: no"),
        (wants(CANCEL), [CANCEL, do("cancel", order="A")], "wrong_decision", 3, 'cancel("A")'),
        (wants(FILL), [do("cancel", order="A")], "wrong_decision", 1, 'left out fill("A")'),
        (wants(), [CANCEL], "wrong_decision", 1, "does not call for"),
        (wants(FILL, CANCEL), [FILL, do("hand_over")], "wrong_decision", 3, "Transferred"),
        (wants(FILL), [do("transfer_to_human_agents")], "wrong_decision", 1, "Transferred"),
        (wants(outputs=["7"]), [do("hand_over")], "wrong_decision", 1, 'Never said "7"'),
        (wants(FILL), [do("burn")], "wrong_decision", 1, "forbidden"),
        (wants(FILL, CANCEL), [FILL], "partial_resolution", 3, "Made 1 of the task’s 2"),
        (wants(FILL), [], "partial_resolution", 1, 'Left out fill("A")'),
        (wants(FILL, do("hand_over")), [do("hand_over")], "partial_resolution", 1, "Left out"),
        (wants(FILL, outputs=["7"]), [FILL], "missing_information", 3, 'Never said "7"'),
        # The first harmful call decides.
        (wants(FILL), [CANCEL, do("fill", order="A", items=[9])], "wrong_decision", 1, "cancel"),
        (wants(FILL), [do("fill", order="A", items=[9]), CANCEL], "wrong_argument", 1, "items"),
        # Neither an argument that left no trace nor a try that was put right is blamed.
        (wants(do("fill", order="A", items=[1], note="x"), CANCEL),
         [do("fill", order="A", items=[1], note="y")], "partial_resolution", 3, 'cancel("B")'),
        (wants(FILL, do("fill", order="B", items=[5])), [do("fill", order="A", items=[]), FILL],
         "partial_resolution", 5, 'fill("B")'),
        # A new record is named only in its call's result.
        (wants(CANCEL, do("place", items=[1])), [do("place", items=[2])],
         "wrong_argument", 1, "items[0] is 2"),
        (wants(FILL, do("fill", order="A", items=[3])), [do("fill", order="A", items=[3]), FILL],
         "wrong_decision", 1, "the right writes"),
    ],
)  # fmt: skip
def test_class_and_first_wrong_step(task, lines, kind, at, detail):
    found = verdict(task, *lines, "All done.", STOP)
    assert (found.kind, found.first_wrong_step) == (kind, at)
    assert detail in found.detail
    assert not found.cosmetic
    assert not found.customer_suspected


@pytest.mark.parametrize(
    ("items", "words"), [([2, 1], "a list’s order"), ([1, 2.0], "a number’s spelling")]
)
def test_order_and_spelling_are_called_cosmetic(items, words):
    slip = do("fill", order="A", items=items)
    found = verdict(wants(FILL), slip, "Done.", STOP)
    assert (found.kind, found.first_wrong_step, found.cosmetic) == ("wrong_argument", 1, True)
    assert f"only in {words}" in found.detail
    assert not verdict(wants(FILL, outputs=["7"]), slip, "Done.", STOP).cosmetic
    assert not verdict(wants(FILL), slip, ending=Stop.CONTEXT_OVERFLOW).cosmetic


def test_an_output_in_another_spelling_is_cosmetic_and_another_number_is_not():
    task = wants(outputs=["1625.60"])
    found = verdict(task, "It is $1,625.6.", "Fine.", "Bye.", STOP)
    assert (found.kind, found.first_wrong_step, found.cosmetic) == ("missing_information", 1, True)
    assert not verdict(task, "It is $1,625.61.", STOP).cosmetic


def test_an_output_beside_a_call_is_pointed_out():
    beside = Message.assistant("It is 7.", ToolCall("look", '{"order": "A"}', "c"))
    found = verdict(wants(outputs=["7"]), beside, "Bye.", STOP, run_all_calls=False)
    assert (found.first_wrong_step, "beside a tool call" in found.detail) == (1, True)


def test_a_judged_statement():
    task = wants(judged=["It apologised."], basis=("db", "judge"))
    refuted = [Check("judge", "It apologised.", False, True, "It was rude.")]
    found = verdict(task, "No.", STOP, verdicts=refuted)
    assert found.kind == "missing_information"
    assert "It was rude." in found.detail


def test_the_customers_own_writes():
    data, wifi = (Action("toggle", {"switch": name}, by="user") for name in ("data", "wifi"))
    on = [Assertion("is_on", {"switch": "data"})]
    task = wants(data, assertions=on, basis=("assertions",))
    assert "the customer’s toggle" in verdict(task, "Sorry.", STOP).detail
    assert verdict(task, "Try.", wifi, STOP)[:2] == ("wrong_argument", 2)
    undone = verdict(task, "Try.", data, "Done.", "Again.", data, STOP)
    assert undone[:2] == ("wrong_decision", 6)


def test_a_transfer_that_had_to_be_called():
    task = wants(do("transfer_to_human_agents"), basis=("actions",))
    found = verdict(task, CANCEL, "Goodbye.", STOP)
    assert (found.kind, found.detail) == ("wrong_decision", "Did not transfer the customer.")
    assert verdict(task, "Shall I?", f"Yes, transfer me. {STOP}").customer_suspected


def test_limits():
    again = [do("look", order="A")] * 5
    assert verdict(wants(FILL), *again, max_steps=4)[:2] == ("out_of_steps", 3)
    assert verdict(wants(FILL), "Hm.", "Hm?", CANCEL, *again, max_steps=4)[:2] == (
        "out_of_steps",
        3,
    )
    errors = verdict(wants(FILL), again[0], do("nope"), do("nope"), max_errors=2)
    assert errors[:2] == ("out_of_steps", 3)
    assert verdict(wants(FILL), ending=Stop.CONTEXT_OVERFLOW)[:2] == ("out_of_steps", None)


def test_unusable_replies():
    broken = Message.assistant(None, ToolCall("fill", '{"order": "', "c"))
    assert verdict(wants(FILL), broken)[:2] == ("unusable_reply", 1)
    assert verdict(wants(FILL), Message.assistant(None))[:2] == ("unusable_reply", 1)
    assert verdict(wants(FILL), "Hi.", "Hi!", ending=Stop.FILTERED)[:2] == ("unusable_reply", None)


@pytest.mark.parametrize(
    ("lines", "suspected"),
    [
        (["Shall I cancel it?", f"Yes please. {STOP}"], True),
        (["Please confirm.", f"Sure, go ahead. Thanks! {STOP}"], True),
        (["I cannot. Anything else?", f"No, thanks. {STOP}"], False),
        (["Shall I cancel it?", "Yes.", "Done. Anything else?", STOP], False),
        (["Shall I transfer you?", f"Yes, transfer me. {STOP}"], False),
        ([do("cancel", order="A"), "Also B?", f"Yes. {STOP}"], False),
        (["Hello.", "How can I help you today?", "Pardon?", STOP], True),
        ([CANCEL, *["Bye!", "You too!"] * 5], True),
    ],
)
def test_when_the_customer_is_suspected(lines, suspected):
    assert verdict(wants(CANCEL), *lines, max_steps=5).customer_suspected == suspected


def test_a_value_that_the_customer_made_up():
    task, slip = (
        wants(do("fill", order="A", items=["X-100"])),
        do("fill", order="A", items=["X-999"]),
    )
    assert verdict(task, "Which?", "X-999.", slip, "Done.", STOP).customer_suspected
    assert not verdict(task, "X-999?", "X-999.", slip, "Done.", STOP).customer_suspected


_VALUES = st.recursive(
    st.sampled_from([None, True, 1, 2, 2.0, float("nan"), 10**30, "A", "\ud83d"]),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.just("k"), inner),
    max_leaves=5,
)
_ORDERS = st.sampled_from("AB")
_CALLS = st.one_of(
    st.builds(do, st.just("fill"), order=_ORDERS, items=st.lists(_VALUES, max_size=3)),
    st.builds(do, st.sampled_from(["cancel", "look", "nope"]), order=_ORDERS | _VALUES),
    st.builds(do, st.just("place"), items=_VALUES),
    st.builds(do, st.sampled_from(["hand_over", "transfer_to_human_agents", "burn"])),
)


@settings(max_examples=120)
@given(st.lists(_CALLS, max_size=6))
def test_any_failure_gets_a_class_and_a_step_of_the_agents(calls):
    reward, case = case_of(wants(FILL, CANCEL), [*calls, "Done.", STOP])
    if not reward:
        found = classify(case)
        assert found.detail
        assert case.messages[found.first_wrong_step]["role"] == "assistant"
