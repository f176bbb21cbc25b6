import csv
import io

import pytest

import tausweep
from tausweep.analysis.summary import summarise
from tausweep.analysis.tables.groups import load_all
from tausweep.report import output

SMALL = {"domain": "hotel", "agent": "reference", "num_tasks": 2}


def test_a_runs_id_and_tags_are_in_its_rows_csv_and_json(tmp_path):
    (sweep := tmp_path / "sweep.toml").write_text('tags = { pr = 12, commit = "old" }')
    plain = tausweep.run(out=tmp_path / "plain", **SMALL)
    first = tausweep.run(sweep, out=tmp_path / "a", tag=[" commit = 1a2b", "note==1+1"], **SMALL)
    run = tausweep.run(out=tmp_path / "a", resume=True, trials=2)
    tags, run_id = {"pr": "12", "commit": "1a2b", "note": "=1+1"}, first.record.id
    assert run.record.setups[0].id == plain.record.setups[0].id
    assert run_id != plain.record.id
    rows = run.episodes.select(["run_id", "tags"]).to_pylist()
    assert [(row["run_id"], dict(row["tags"])) for row in rows] == [(run_id, tags)] * 4
    summaries = summarise(load_all([plain, run]))
    group = output.report_data(summaries)["groups"][1]
    assert (group["run_id"], group["tags"]) == (run_id, tags)
    untagged, *_, row = csv.DictReader(io.StringIO(output.as_csv(summaries)))
    assert (row["run_id"], row["tag.pr"], row["tag.note"]) == (run_id, "12", "'=1+1")
    assert untagged["tag.pr"] == ""


@pytest.mark.parametrize("tag", ["commit", "=1a2b"])
def test_a_tag_without_a_key_or_a_value_is_refused(tmp_path, tag):
    with pytest.raises(tausweep.UsageError, match="KEY=VALUE"):
        tausweep.run(out=tmp_path / "run", tag=[tag], **SMALL)
