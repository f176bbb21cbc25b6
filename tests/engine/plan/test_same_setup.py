"""A resume refuses changed code, announces a changed model, and finds a project that has moved."""

import json
import subprocess
import sys

import pytest

import tausweep
from tausweep import UsageError
from tausweep.analysis.summary import summarise
from tausweep.analysis.tables.groups import load_groups
from tausweep.catalog import domains, user_code
from tausweep.report.headline import warnings
from tausweep.report.output import report_data
from tausweep.rescore.verify import verify
from tests.scripted import SOLVES, completion, scripted

LIBRARY = """
from tausweep import Domain, Task, tool
from .loans import listed

@tool
def list_loans(db):
    return listed(db)

domain = Domain(
    name="library", policy="Help.", tools=[list_loans], data={"loans": {}},
    tasks=[Task("0", "Say hello."), Task("1", "Say goodbye.")],
)
"""
PLAIN = "async def agent(view):\n    return 'Hello.'\n"
FILES = {
    "library.py": LIBRARY,
    "loans.py": "def listed(db):\n    return list(db.loans)\n",
    "customer.py": "from . import manners\nasync def customer(view):\n    return '###STOP###'\n",
    "manners.py": "",
    "agent.py": PLAIN,
    "same_helper.py": "from same_kit.deep import words\n",
    "same_kit/__init__.py": "",
    "same_kit/deep/words.py": "from .. import tone\n",
    "same_kit/tone.py": "",
    "same_wrap.py": "def wrap(f):\n    async def g(v):\n        return await f(v)\n    return g",
    "unrelated.py": "",
    "tasks.json": '[{"id": "0", "instruction": "Say hello."}]',
    "policy.md": "Be brief.",
}
OBJECT = "class A:\n    async def __call__(self, view):\n        return 'Hello.'\nagent = A()\n"
DECORATED = f"from same_wrap import wrap\n@wrap\n{PLAIN}"
LAZY = PLAIN.replace("    return", "    import same_helper\n    return")


def forget():
    """As in a new process."""
    user_code.import_file.cache_clear()
    domains._from_file.cache_clear()
    for name in [name for name in sys.modules if name.startswith(("same_", "tausweep_user_"))]:
        del sys.modules[name]


@pytest.fixture
def project(tmp_path, monkeypatch):
    folder = tmp_path / "project"
    for name, text in FILES.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
    monkeypatch.chdir(folder)
    monkeypatch.setattr(sys, "path", list(sys.path))
    yield folder
    forget()


def start(**options):
    own = {"domain": "library.py", "agent": "agent.py:agent", "user": "customer.py:customer"}
    assert tausweep.run(out="runs/a", **own | options).complete
    forget()


def edit(file):
    file.write_text(file.read_text() + "\nCHANGED = 1\n")


def resume(out="runs/a", trials=2, **options):
    return tausweep.run(out=out, resume=True, trials=trials, **options)


@pytest.mark.parametrize(
    ("agent", "edited", "whose"),
    [
        (PLAIN, "agent.py", "agent"),
        (OBJECT, "agent.py", "agent"),
        (DECORATED, "agent.py", "agent"),
        (DECORATED, "same_wrap.py", "agent"),
        (f"import same_helper\n{PLAIN}", "same_helper.py", "agent"),
        (LAZY, "same_kit/tone.py", "agent"),
        (PLAIN, "manners.py", "customer"),
        (PLAIN, "library.py", "domain"),
        (PLAIN, "loans.py", "domain"),
    ],
)
def test_changed_code_is_refused_naming_the_file(project, agent, edited, whose):
    (project / "agent.py").write_text(agent)
    start()
    edit(project / edited)
    with pytest.raises(UsageError, match=f"the {whose}'s source file {edited.split('/')[-1]} ch"):
        resume()
    changed = verify(tausweep.load_run("runs/a")).changed
    assert changed == ({"library": ["code"]} if whose == "domain" else {})


def test_libraries_other_files_and_line_endings_do_not_count(project):
    installed = project / "env" / "site-packages"
    installed.mkdir(parents=True)
    (installed / "same_library.py").write_text("")
    sys.path.append(str(installed))
    (project / "agent.py").write_text(f"import same_library\n{LAZY}")
    start()
    edit(project / "unrelated.py")
    edit(installed / "same_library.py")
    (project / "loans.py").write_text(FILES["loans.py"], "utf-8-sig", newline="\r\n")
    assert resume().episodes.num_rows == 4


def test_a_run_that_recorded_no_source_files_resumes_and_then_does(project):
    start()
    record = json.loads((file := project / "runs/a/run.json").read_text())
    del record["setups"][0]["code"]
    file.write_text(json.dumps(record))
    assert resume().complete
    edit(project / "loans.py")
    with pytest.raises(UsageError, match=r"loans\.py changed"):
        resume(trials=3)


@pytest.mark.parametrize("shown", [False, True])
def test_a_script_may_change_its_settings_but_not_its_tools(project, shown):
    script = LIBRARY.replace("from .loans import listed", "def listed(db):\n    return 'Emma'")
    if shown:
        script = script.replace("return listed(db)", "return []").replace("Task, ", "Task, Tool, ")
        script = script.replace("@tool\n", "@lambda f: Tool(f, fetches=True, show=listed)\nasync ")
    script += "import tausweep\n"
    script += "tausweep.run(domain=domain, agent='noop', out='a', resume=True, trials=1)\n"

    def play(text):
        (project / "main.py").write_text(text)
        return subprocess.run([sys.executable, "main.py"], capture_output=True, check=False)

    assert play(script).returncode == play(script.replace("trials=1", "trials=2")).returncode == 0
    assert b"__main__:listed changed" in play(script.replace("Emma", "Kim")).stderr


def test_a_renamed_project_resumes_from_anywhere(project, monkeypatch):
    start(tasks="tasks.json", policy="policy.md")
    moved = project.rename(project.with_name("renamed"))
    monkeypatch.chdir(moved.parent)
    assert verify(tausweep.load_run(moved / "runs/a")).differing_episodes == 0
    assert resume(moved / "runs/a").episodes.num_rows == 2


def test_a_flag_finds_files_that_lie_away_from_the_run(project, monkeypatch, tmp_path):
    start()
    run = (project / "runs/a").rename(tmp_path / "a")
    moved = project.rename(project.with_name("renamed"))
    monkeypatch.chdir(tmp_path)
    with pytest.raises(UsageError, match="There is no domain at"):
        resume(run)
    assert resume(run, domain=str(moved / "library.py")).episodes.num_rows == 4


def test_another_served_model_is_announced_at_its_first_reply_and_by_the_score(tmp_path, capsys):
    def served(name):
        return (200, completion(SOLVES[1])[1] | {"model": name})

    with scripted([served("big-70b")]) as server:
        server.run(tmp_path)
    assert "answers as" not in capsys.readouterr().err
    with scripted([served("small-1b")], user=["Hello.", (401, {})]) as server:
        assert not server.run(tmp_path, resume=True, trials=2).complete
    assert "from big-70b to small-1b" in capsys.readouterr().err
    with scripted([served("small-1b")]) as server:
        groups = load_groups(server.run(tmp_path, resume=True))
    assert "several models (big-70b, small-1b)" in next(warnings(groups)).text
    (group,) = report_data(summarise(groups))["groups"]
    assert group["reported_models"]["agent"] == ["big-70b", "small-1b"]
