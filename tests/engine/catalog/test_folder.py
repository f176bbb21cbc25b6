"""A folder of a policy, tools, tables and tasks is a domain."""

import json
from typing import Annotated

import pytest

import tausweep
from tausweep import UsageError, tool
from tausweep.catalog.scaffold import write_domain
from tests.support import cli


@pytest.fixture
def shop(tmp_path):
    write_domain(tmp_path / "shop")
    return tmp_path / "shop"


def append(file, text):
    file.write_text(file.read_text() + text)


def test_letter_case_a_bom_and_an_empty_init_make_no_difference(shop, tmp_path):
    write_domain(other := tmp_path / "other")
    for file in [*other.glob("data/*"), *other.iterdir()]:
        if file.is_file():
            file.write_text("\ufeff" + file.read_text(), newline="\r\n")
        file.rename(file.with_name(file.name.upper()))
    (shop / "__init__.py").touch()
    one, two = map(tausweep.load_domain, (shop, other))
    assert (one.name, two.name, len(one.tools), len(one.split())) == ("shop", "other", 5, 4)
    assert (one.policy, one.base.hash, one.split()) == (two.policy, two.base.hash, two.split())
    assert list(one.schemas["agent"]) == list(two.schemas["agent"])


def test_tools_py_may_give_any_other_field(shop):
    (shop / "tasks.yaml").rename(shop / "mine.yaml")
    fields = "'name': 'desks', 'user_tools': [get_customer, get_order], 'tasks': {'a': 'mine.yaml'}"
    append(shop / "tools.py", f"alias = cancel_order\nDOMAIN_FIELDS = {{{fields}}}\n")
    (shop / "mine.yaml").write_text("- {id: one, instruction: Hi.}")
    domain = tausweep.load_domain(shop)
    assert (domain.name, domain.split("a")[0].id) == ("desks", "one")
    assert [each.name for each in domain.tools] == [
        "cancel_order",
        "set_delivery",
        "transfer_to_human",
    ]


def test_a_folder_with_no_tasks_loads(shop):
    (shop / "tasks.yaml").unlink()
    assert tausweep.load_domain(shop).split() == ()


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda shop: (shop / "tools.py").unlink(), "a folder with a tools.py"),
        (lambda shop: (shop / "policy.md").unlink(), "has no policy.md"),
        (lambda shop: (shop / "policy.md").write_text("\n"), "is empty"),
        (lambda shop: (shop / "data").rename(shop / "tables"), "has no folder data"),
        (lambda shop: (shop / "tasks.json").touch(), "has both tasks.json and tasks.yaml"),
        (lambda shop: (shop / "tools.py").write_text("def f(db): ..."), "put @tool on"),
        (
            lambda shop: append(shop / "tools.py", "DOMAIN_FIELDS = {'rule': 1}"),
            "nearest is 'rules'",
        ),
    ],
)
def test_what_a_folder_lacks_is_named(shop, spoil, message):
    spoil(shop)
    with pytest.raises(UsageError, match=message):
        tausweep.load_domain(shop)


def test_a_run_resumes_from_anywhere_unless_its_folder_has_changed(shop, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    run = tausweep.run(domain="shop", agent="reference", out="run").path.resolve()
    files = {
        "data/orders.csv": "A7005,ben.brook@example.com,rug,164,standard,placed\n",
        "policy.md": "Be brief.\n",
        "tools.py": "LIMIT = 3\n",
    }
    before = {name: (shop / name).read_text() for name in files}
    for name, text in files.items():
        append(shop / name, text)
    refused = cli("resume", run, "--trials", 2, cwd="/")
    assert refused.returncode == 2
    for change in ("database changed", "policy changed", "tools.py changed"):
        assert change in " ".join(refused.stderr.split())

    for name, text in before.items():
        (shop / name).write_text(text, newline="\r\n")
    assert cli("resume", run, "--trials", 2, cwd="/").returncode == 0
    assert tausweep.load_run(run).episodes["reward"].to_pylist() == [1] * 8


def described(docstring):
    def renew(db, loan: str, weeks: Annotated[int, "Annotated."] = 1): ...

    renew.__doc__ = docstring
    schema = tool(renew).schema["function"]
    arguments = schema["parameters"]["properties"].values()
    return schema["description"], *(each.get("description") for each in arguments)


@pytest.mark.parametrize(
    ("docstring", "description", "loan"),
    [
        ("Do.\n\nArgs:\n  db: Hidden.\n  loan: An id.\n  weeks: Many.", "Do.", "An id."),
        (
            "Do.\nArgs:\n  loan (str): An id,\n    note: short.\n\nReturns:\n  It.",
            "Do.\n\nReturns:\n  It.",
            "An id, note: short.",
        ),
        ("Args:\n    loan:\n        An id.\n    weeks: Many.", "", "An id."),
        ("Do.\n\nArgs:\n  loan: An id.\n  day: Gone.", "Do.\n\nArgs:\n  day: Gone.", "An id."),
        ("Do.\n\nArgs:\n  None.", "Do.\n\nArgs:\n  None.", None),
        ("Do. Args: loan: An id.", "Do. Args: loan: An id.", None),
    ],
)
def test_a_docstring_describes_arguments(docstring, description, loan):
    assert described(docstring) == (description, loan, "Annotated.")


def test_a_run_that_showed_whole_docstrings_resumes_and_verifies(shop, tmp_path, monkeypatch):
    with monkeypatch.context() as released:
        released.setattr("tausweep.world.tool.split_args", lambda text, names: (text, {}))
        run = tausweep.run(domain=shop, agent="reference", out=tmp_path / "run").path
    (stored,) = run.glob("tasks/tasks-*.json")
    assert "Args:" in json.loads(stored.read_text())["tools"][0]["function"]["description"]
    resumed = cli("resume", run, "--trials", 2)
    assert resumed.returncode == 0, resumed.stderr
    assert list(run.glob("tasks/tasks-*.json")) == [stored]
    verified = cli("rescore", run)
    assert verified.returncode == 0 and "changed" not in verified.stdout, verified.stdout
