"""Follows docs/guides/own-domain.md: saves its files, and runs its commands in order."""

import re
import shlex

import pytest

import tausweep
from tausweep.check.domain import check
from tests.support import ROOT, cli, mock_provider

PAGE = (ROOT / "docs/guides/own-domain.md").read_text(encoding="utf-8")


@pytest.fixture
def library(tmp_path):
    for name, text in re.findall(r"Save this as `(.+?)`:\n\n```\w+\n(.*?)```", PAGE, re.S):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    return tmp_path / "library"


def test_the_tutorial_works_as_written(library, tmp_path):
    [(command, printed)] = re.findall(r"```console\n\$ (.*?)\n(.*?)```", PAGE, re.S)
    assert cli(*command.split()[1:], cwd=tmp_path).stdout == printed

    commands = "".join(re.findall(r"```sh\n(.*?)```", PAGE, re.S)).splitlines()
    with mock_provider("--domain", library) as server:
        for command in commands:
            ran = cli(*shlex.split(command)[1:], env=server.env, cwd=tmp_path)
            assert ran.returncode == 0, f"{command}\n{ran.stdout}{ran.stderr}"

    rewards = {
        run.name: tausweep.load_run(run).episodes["reward"].to_pylist()
        for run in (tmp_path / "runs").iterdir()
    }
    assert rewards == {"reference": [1, 1], "noop": [0, 0], "first": [1] * 8}


def test_its_other_examples_load(library):
    tools, fields, in_python = re.findall(r"```python\n(.*?)```", PAGE, re.S)
    (library / "tools.py").write_text(tools + fields)
    domain = tausweep.load_domain(library)
    assert (domain.rules.max_steps, domain.disguise.names) == (60, ["name"])
    assert domain.new_world().db.members["M10"]["zip"] == "02134"
    refusal = tausweep.Task("t", "Ask to renew L3.")
    assert check(domain, [refusal]).findings[0].message.endswith('L3, with outputs: ["3.75"]')

    (library / "domain.py").write_text(in_python)
    domain = tausweep.load_domain(library)
    assert (len(domain.split()), check(domain, domain.split()).findings) == (1, [])
