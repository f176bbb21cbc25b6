import json
import os
import re
import subprocess
import sys
from pathlib import Path

import pyarrow as pa
import pytest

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


@pytest.fixture(scope="module")
def nights(tmp_path_factory):
    """The documented job, on a good night and then a bad one."""
    folder = tmp_path_factory.mktemp("nightly")
    (folder / "runs").mkdir()
    (folder / "nightly.sh").write_text(examples("guides/nightly.md", "sh")[0])
    env = os.environ | {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}
    done = []
    for strategy in ("reference", "noop"):
        sweep = f'domains = ["hotel"]\n[[agents]]\nstrategy = {json.dumps(strategy)}\n'
        (folder / "runs" / "nightly.toml").write_text(sweep)
        command = [program("sh"), folder / "nightly.sh"]
        done.append(subprocess.run(command, env=env, capture_output=True, text=True, check=False))
    return folder / "runs", done


def test_the_nightly_job_keeps_a_good_night_and_fails_a_bad_one(nights):
    runs, (good, bad) = nights
    assert (good.returncode, bad.returncode) == (0, 1), good.stderr + bad.stderr
    assert "## Verdict: regressed" in bad.stdout
    assert len(list(runs.glob("baseline/*"))) == len(list(runs.glob("night-*"))) == 1


def test_every_file_of_a_real_run_is_described(nights):
    (run,) = nights[0].glob("baseline/*")
    assert missing([path.name for path in run.iterdir()], "reference/run-folder.md") == set()
