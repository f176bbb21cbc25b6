import os
import re
import subprocess
import sys
from pathlib import Path

import pyarrow as pa
import yaml

from tausweep.analysis.summary import summarise
from tausweep.analysis.tables.groups import load_all
from tausweep.episode.outcomes import Flag, Stop
from tausweep.report.output import report_data
from tausweep.store import record
from tausweep.store.reader import load_run
from tausweep.store.schema import EPISODES
from tests.engine.analysis.stored import group, write_run
from tests.support import ROOT, program


def page(name):
    return (ROOT / "docs" / name).read_text("utf-8")


def examples(name, language):
    return re.findall(rf"```{language}\n(.*?)```", page(name), re.DOTALL)


def missing(names, name):
    return {each for each in names if not re.search(rf"`{re.escape(each)}/?`", page(name))}


def field_names(fields):
    for field in fields:
        yield field.name
        if pa.types.is_list(field.type) and pa.types.is_struct(field.type.value_type):
            yield from field_names(field.type.value_type)


def test_every_column_and_field_is_described():
    models = [each for each in vars(record).values() if isinstance(each, type(record.Record))]
    fields = [name for model in models for name in model.model_fields]
    assert "peak_in_flight" in fields
    assert (
        missing([*field_names(EPISODES), *fields, *Stop, *Flag], "reference/run-folder.md") == set()
    )


def test_every_key_of_the_json_report_is_described(tmp_path):
    data = report_data(summarise(load_all([load_run(write_run(tmp_path, group("10")))])))
    assert missing([*data, *data["groups"][0]], "reference/run-folder.md") == set()


def test_the_examples_run(tmp_path, monkeypatch):
    write_run(tmp_path / "runs" / "example", group("11 10 00 10"))
    monkeypatch.chdir(tmp_path)
    found = {}
    for example in examples("reference/run-folder.md", "python"):
        exec(example, found)
    assert found["tokens"]["input_tokens_sum"].to_pylist() == [8000, 8000]
    assert found["pass_1"].tolist() == [0.5]
    assert found["tools"] == [("refund", 4)]


def test_the_guides_cron_line_and_github_step_run(tmp_path):
    (tmp_path / "runs").mkdir()
    sweep = 'domains = ["hotel"]\ntrials = 4\n[[agents]]\nstrategy = "reference"\n'
    (tmp_path / "runs" / "nightly.toml").write_text(sweep)
    cron = examples("guides/nightly.md", "crontab")[0].rpartition("&&")[2]
    workflow = yaml.safe_load(examples("guides/nightly.md", "yaml")[0])
    env = os.environ | {
        "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
        "HISTORY": (tmp_path / "runs" / "history").as_uri(),
        "GITHUB_STEP_SUMMARY": "summary.md",
    }
    for command in (cron, workflow["jobs"]["evaluate"]["steps"][-1]["run"]):
        subprocess.run([program("sh"), "-c", command], env=env, cwd=tmp_path, check=True)
    assert (tmp_path / "summary.md").read_text("utf-8").startswith("## Verdict: passed")
    run, _ = tmp_path.glob("runs/history/night-*")
    assert missing([path.name for path in run.iterdir()], "reference/run-folder.md") == set()
