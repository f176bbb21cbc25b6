"""Follows docs/guides/own-domain.md: saves its files, and runs its commands in order."""

import re
import shlex

import tausweep
from tests.support import ROOT, cli, mock_provider

PAGE = (ROOT / "docs/guides/own-domain.md").read_text(encoding="utf-8")


def test_the_tutorial_works_as_written(tmp_path):
    for name, text in re.findall(r"Save this as `(.+?)`:\n\n```\w+\n(.*?)```", PAGE, re.S):
        (tmp_path / name).write_text(text)
    assert len((tmp_path / "library.py").read_text().splitlines()) < 100

    commands = "".join(re.findall(r"```sh\n(.*?)```", PAGE, re.S)).splitlines()
    with mock_provider("--domain", tmp_path / "library.py") as server:
        for command in commands:
            ran = cli(*shlex.split(command)[1:], env=server.env, cwd=tmp_path)
            assert ran.returncode == 0, f"{command}\n{ran.stdout}{ran.stderr}"

    rewards = {
        run.name: tausweep.load_run(run).episodes["reward"].to_pylist()
        for run in (tmp_path / "runs").iterdir()
    }
    assert rewards == {
        "reference": [1, 1],
        "noop": [0, 0],
        "first": [1] * 8,
        "more": [1],
        "bikes": [1] * 4,
    }
