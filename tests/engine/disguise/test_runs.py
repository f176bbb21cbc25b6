"""A disguised run through the commands, and the flags for ids that an agent was never shown."""

import json
import subprocess
import sys

import pytest

import tausweep
from tausweep import Message, ToolCall, UsageError
from tausweep.analysis.tables.groups import load_groups
from tausweep.report.recall import Signs
from tausweep.tasks.write import dump_tasks
from tests.engine.disguise.commands import command
from tests.engine.disguise.test_own_domain import library
from tests.support import mock_provider, reference


def test_the_mock_plays_a_twin_and_every_command_rebuilds_it(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with mock_provider("--domain", "hotel") as mock:
        monkeypatch.setenv("MOCK_BASE_URL", mock.url)
        flags = "--domain hotel --model mock/reference --num-tasks 6 --disguise 7 --out run"
        said = command("run", *flags.split())
        assert "disguised with seed 7, so this is no leaderboard score" in said
        command("resume", "run", "--trials", 2)
        with pytest.raises(UsageError, match="disguise was 7 and is now 4"):
            command("resume", "run", "--disguise", 4)
    run = tausweep.load_run(tmp_path / "run")
    assert run.episodes["reward"].to_pylist() == [1] * 12
    plain = tausweep.load_domain("hotel")
    said = str(run.episodes["messages"].to_pylist())
    assert not [key for key in plain.base.tables["guests"].records if key in said]
    assert json.loads(command("rescore", "run", "--json"))["differing_episodes"] == 0
    (tmp_path / "tasks.json").write_text(dump_tasks(plain.split(), "json"))
    command("rescore", "run", "--tasks", "tasks.json", "--out", "again")
    assert tausweep.load_run(tmp_path / "again").episodes["reward"].to_pylist() == [1] * 12


def test_an_environment_plays_the_twin():
    async def customer(view):
        return view.instruction

    with tausweep.Environment(library(), user=customer, disguise=1) as env:
        rollout = env.reset_sync("safe")
        assert "1042" not in rollout.messages[-1].text
        assert "L-1042" not in rollout.world.db.loans


def test_a_twin_is_not_ranked_and_cannot_be_submitted(tmp_path):
    reference()
    run = tausweep.run(
        domain="tau3-telecom", agent="noop", num_tasks=1, disguise=7, out=tmp_path / "run"
    )
    assert not {"leaderboard", "published"} & run.record.setups[0].provenance.keys()
    with pytest.raises(UsageError, match="no leaderboard score: run it again without --disguise"):
        tausweep.export_run(run, tmp_path / "out", format="submission")


def test_a_plain_run_imports_nothing_for_twins(tmp_path):
    code = (
        "import sys, tausweep; tausweep.run(domain='hotel', agent='noop', num_tasks=1, out='run'); "
        "sys.exit('tausweep.tasks.disguise' in sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", code], cwd=tmp_path, check=False).returncode == 0


@pytest.mark.parametrize(
    ("told", "used", "flagged"),
    [
        ("Hello.", "L-1077", True),
        ("Hello.", "L-9999", False),  # It is not real.
        ("Hello.", "L-1042", False),  # A tool's description has it.
        ("It is L-1077.", "L-1077", False),
        ("It is l 1077.", "L-1077", False),
        ("It is the one after L-1076.", "L-1077", False),
        ("It is not L-1070.", "L-1077", True),
    ],
)
def test_an_id_is_flagged_if_it_is_real_and_neither_shown_nor_derivable(
    tmp_path, told, used, flagged
):
    async def agent(view):
        if len(view.messages) == 2:
            return Message.assistant(None, ToolCall("renew", json.dumps({"loan_id": used})))
        return "Done."

    async def customer(view):
        return "###STOP###" if len(view.messages) > 2 else told

    domain = library()
    loans = domain.data["loans"]
    loans["L-1077"] = loans.pop("L-1043")
    run = tausweep.run(domain=domain, agent=agent, user=customer, out=tmp_path / "run")
    flags = [each for own in Signs(load_groups(run)).found.values() for each in own]
    assert [(each.flag, each.message, each.id) for each in flags] == [
        ("unseen_id", 1, used)
    ] * flagged
