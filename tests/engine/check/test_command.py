import json
from dataclasses import replace

import pytest

import tausweep
from tausweep.catalog.scaffold import write_domain
from tausweep.check.shared_failures import agreed_failures
from tausweep.tasks.write import dump_tasks
from tests.support import cli, mock_provider

HOTEL = tausweep.load_domain("hotel")


def shop_with(tmp_path, file, old, new):
    write_domain(shop := tmp_path / "shop")
    source = (shop / file).read_text()
    assert old in source
    (shop / file).write_text(source.replace(old, new))
    return shop


@pytest.mark.parametrize(
    ("file", "old", "new", "message"),
    [
        (
            "tools.py",
            "from typing",
            "import pathlib, random\nfrom tausweep.catalog.tables import read_tables\n"
            "tables = read_tables(pathlib.Path(__file__).with_name('data'))\n"
            "DOMAIN_FIELDS = {'data': tables | {'dice': {'1': random.random()}}}\nfrom typing",
            "the data differs",
        ),
        (
            "tools.py",
            'return "The customer has been transferred."',
            'print("noise"); return list(set(db.orders))',
            "the same call to transfer_to_human",
        ),
    ],
)
def test_what_differs_only_between_processes_is_found(tmp_path, file, old, new, message):
    checked = cli("check", shop_with(tmp_path, file, old, new), "--json")
    [finding] = json.loads(checked.stdout)["findings"]
    assert checked.returncode == 1
    assert finding["kind"] == "not_deterministic" and message in finding["message"]


def test_a_domain_that_cannot_load_names_its_line(tmp_path):
    checked = cli(
        "check", shop_with(tmp_path, "tools.py", "from typing", "{}['state']\nfrom typing")
    )
    assert checked.returncode == 2 and "Traceback" not in checked.stderr
    assert "tools.py, line" in checked.stderr and "KeyError: 'state'" in checked.stderr


def test_a_wrong_goal_shows_as_a_failure_that_models_agree_on(tmp_path):
    right = [t for t in HOTEL.split() if [a.name for a in t.actions] == ["book_room"]][:2]
    booking = right[0].actions[0]
    mistyped = replace(booking, arguments={**booking.arguments, "party_size": 9})
    ours = [replace(right[0], actions=(mistyped,)), right[1]]
    (tmp_path / "right.json").write_text(dump_tasks(right, "json"))
    (tmp_path / "ours.json").write_text(dump_tasks(ours, "json"))

    def sweep(out, *models):
        options = [part for model in models for part in ("--model", f"openai/{model}")]
        options += ["--domain", "hotel", "--tasks", "ours.json", "--trials", 2, "--out", out]
        ran = cli("run", *options, env=server.env, cwd=tmp_path)
        assert ran.returncode == 0, ran.stderr
        return tausweep.load_run(tmp_path / out)

    with mock_provider("--domain", "hotel", "--tasks", tmp_path / "right.json") as server:
        alike, unlike = sweep("alike", "reference", "slip-0"), sweep("unlike", "reference", "noop")

    checked = cli("check", "hotel", "--tasks", "ours.json", "--run", "alike", cwd=tmp_path)
    assert checked.returncode == 1
    assert f"task {ours[0].id}: none of 4 episodes passes, and 4, from all 2" in checked.stdout
    party = booking.arguments["party_size"]
    assert f"party_size: they leave {party}; the goal has 9" in checked.stdout
    assert checked.stdout.endswith("1 finding, in 1 task.\n")

    assert list(agreed_failures(unlike, HOTEL, ours)) == []
    assert list(agreed_failures(alike, HOTEL, right)) == []
    with pytest.raises(tausweep.UsageError, match="tried no model on these hotel tasks"):
        list(agreed_failures(alike, HOTEL, HOTEL.generate(2, 1, None)))
