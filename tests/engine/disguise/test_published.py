"""Twins of the published domains. `checks/disguise.py` tries twenty seeds of each."""

import json
from functools import cache

import pytest

import tausweep
from checks import disguise as audit
from tausweep import Message, ToolCall
from tausweep.analysis.tables.groups import load_groups
from tausweep.episode.conversation import Conversation
from tausweep.episode.playback import as_line, play
from tausweep.episode.reward import score
from tausweep.plan.fingerprint import data_hashes
from tausweep.report.recall import Signs
from tausweep.tasks.disguise.twin import twin_of
from tests.engine.disguise.commands import command
from tests.engine.formats.upstream_files import entries, imported
from tests.support import reference

SEED = 7
PINNED = {
    "hotel": "7d7573d87721d34d bc3f6938de403270 676ac6bb40c60fcf",
    "airline": "e29508abaa9779e9 fe03d7d325ecc1fb 4f8a53df0cf20d1f",
    "tau3-retail": "d8194422031876de d06f6dc3235d3ef7 076760fb434ddee4",
    "tau3-telecom": "e1bf0dfdfb91b7a4 8d3b78b79694ed48 c4752e4695db1f92",
}


@cache
def made(name):
    if name != "hotel":
        reference()
    twin = twin_of(tausweep.load_domain(name), SEED)
    return twin, twin.disguised(twin.plain.split())


@pytest.mark.parametrize("name", ["retail", "airline", "tau3-telecom", "hotel"])
def test_every_task_scores_as_before_and_no_renamed_value_survives(name):
    assert list(audit.faults(*made(name))) == []


def test_the_search_for_survivors_finds_each_kind():
    plain = made("airline")[0].plain
    text = (
        "Mia, mia_li_3668, of 975 Sunset Drive, books HAT136 as HATHAT with her card ending in 7447"
    )
    expected = {"Mia", "mia_li_3668", "975 Sunset Drive", "HAT136", "HATHAT", "7447"}
    assert audit.survivors(plain, text) == expected


@pytest.mark.parametrize("name", PINNED)
def test_a_seed_gives_the_same_twin_in_every_release_and_on_every_machine(name):
    twin, (tasks, _) = made(name)
    assert " ".join(data_hashes(twin.domain, tasks).values()) == PINNED[name]


def test_forms_and_the_relations_that_tasks_rest_on_are_kept():
    twin, (tasks, _) = made("retail")
    users, by_id = twin.domain.base.tables["users"].records, {task.id: task for task in tasks}
    for key, user in users.items():
        first, last = (part.lower() for part in user["name"].values())
        assert key[:-4] == f"{first}_{last}_"
        assert user["email"].startswith(f"{first}.{last}")
    items = [
        [*p["variants"]]
        for d in (twin.plain, twin.domain)
        for p in d.base.tables["products"].records.values()
    ]
    old, new = ([each for ids in half for each in ids] for half in (items[:50], items[50:]))
    assert sorted(zip(old, new, strict=True)) == list(zip(sorted(old), sorted(new), strict=True))
    # This customer first gives an order's number without its #W.
    order = twin.renaming.values["#W9502127"]
    assert f"provide {order[2:]} first" in by_id["45"].instruction
    # This one also mistypes its last digit, and the published mistake must not stay.
    assert f"provide {order[2:-1]}{(int(order[-1]) - 1) % 10} first" in by_id["46"].instruction
    # This one knows only the street.
    street = by_id["110"].actions[0].arguments["address1"].partition(" ")[2]
    assert f"You live on {street} in Houston" in by_id["110"].instruction


@pytest.fixture(scope="module")
def recorded(tmp_path_factory):
    return imported(tmp_path_factory.mktemp("recorded"), entries(200))[0]


def test_the_200_recorded_conversations_get_the_same_rewards_on_the_twin(recorded):
    twin, (tasks, _) = made("airline")
    rows, same_errors = recorded.episodes.to_pylist(), 0
    for row in rows:
        story = twin.story_of(twin.plain.task(row["task_id"]))
        lines = [as_line(each) for each in row["messages"]]
        for at, (by, said) in enumerate(lines):
            if said.role != "tool":
                calls = [
                    ToolCall(c.name, json.dumps(twin.told(story, json.loads(c.arguments))), c.id)
                    for c in said.tool_calls
                ]
                lines[at] = by, Message.assistant(said.content and story.text(said.content), *calls)
        conversation = Conversation(twin.domain, tasks[int(row["task_id"])])
        play(conversation, lines)
        conversation.stop = conversation.stop or row["stop"]
        assert score(conversation).reward == row["reward"], (row["task_id"], row["trial"])
        errors = [turn.message.error for turn in conversation.transcript]
        same_errors += errors == [bool(each["error"]) for each in row["messages"]]
    assert (len(rows), sum(row["reward"] for row in rows), same_errors) == (200, 84, 200)


def flags_of(run):
    return [each for own in Signs(load_groups(run)).found.values() for each in own]


def test_none_of_them_is_flagged(recorded):
    assert flags_of(recorded) == []


async def memoriser(view):
    """It makes the published calls and says the published outputs, whatever it is told."""
    task = tausweep.load_domain("airline").task(view.messages[1].text)
    turn = sum(message.role == "assistant" for message in view.messages)
    if turn < len(task.actions):
        action = task.actions[turn]
        return Message.assistant(None, ToolCall(action.name, json.dumps(action.arguments)))
    return Message.assistant("; ".join(task.outputs) or "Done.")


async def terse(view):
    """It says which task it has, in place of the story that a model would know it by."""
    if len(view.messages) > 2:
        return "###STOP###"
    tasks = (*made("airline")[0].plain.split(), *made("airline")[1].tasks)
    return next(task.id for task in tasks if task.instruction == view.instruction)


def test_an_agent_that_replays_the_published_answers_falls_to_doing_nothing(tmp_path):
    made("airline")
    runs = {
        name: tausweep.run(domain="airline", out=tmp_path / name, **options)
        for name, options in {
            "plain": {"agent": memoriser, "user": terse},
            "twin": {"agent": memoriser, "user": terse, "disguise": SEED},
            "noop": {"agent": "noop", "disguise": SEED},
        }.items()
    }
    plain, twin, noop = (
        {row["task_id"]: row["reward"] for row in run.episodes.to_pylist()} for run in runs.values()
    )
    assert sum(plain.values()) == 50
    # Task 44 asks only how many bags are free. That answer has no id, so memory still gives it.
    assert twin == noop | {"44": 1}
    flags = flags_of(runs["twin"])
    domain = made("airline")[0].plain
    with_ids = {task.id for task in domain.split() if audit.survivors(domain, str(task.actions))}
    assert len(with_ids) > 40
    assert {each.task_id for each in flags if each.flag == "published_id"} == with_ids
    flags = flags_of(runs["plain"])
    assert {(each.task_id, each.flag) for each in flags} == {(t, "unseen_id") for t in with_ids}

    said = command("compare", tmp_path / "plain", tmp_path / "twin")
    assert said.startswith(f"The memory gap is +{1 - sum(twin.values()) / 50:.3f}, 95% interval")
    assert "it may remember a task's solution without its ids" in said
    assert f"Sign of memory (published_id): in {len(with_ids)} of 50 episodes" in said
    stored = json.loads(command("triage", tmp_path / "twin", "--json"))["recalled"]
    reported = json.loads(command("report", tmp_path / "twin", "--json"))["recalled"]
    assert [each | {"run": str(tmp_path / "twin")} for each in stored] == reported
    assert len(reported) >= len(with_ids)
