"""Upstream's results files, whole or altered, and runs made from them."""

import copy
import json
from functools import cache

from tausweep import export_run, load_run
from tausweep.formats.importer.run import Given, import_file
from tests.support import reference_json

RECORDED = "tau1/airline/recorded-gpt-4o.json.gz"
_parsed = cache(reference_json)


def entries(count=3):
    """The first episodes of GPT-4o's published airline run."""
    return copy.deepcopy(_parsed(RECORDED)[:count])


def results(domain, *task_ids):
    """A real τ³ run, with these tasks alone."""
    whole = _parsed(f"tau3/recorded/{domain}_gpt-4.1.json.gz")
    kept = {
        "tasks": [task for task in whole["tasks"] if task["id"] in task_ids],
        "simulations": [each for each in whole["simulations"] if each["task_id"] in task_ids],
    }
    return copy.deepcopy(whole | kept)


def scripted():
    """Upstream's scripted episodes, by name."""
    return {episode["id"]: episode for episode in _parsed("tau1/requests.jsonl.gz")}


def imported(folder, parsed, name="results.json", **given):
    folder.mkdir(exist_ok=True)
    (folder / name).write_text(json.dumps(parsed))
    findings = import_file(folder / name, folder / "run", Given(**given))
    return load_run(folder / "run"), findings


def exported(run, **options):
    [file] = export_run(run, run.path.with_name("exported.json"), **options)
    if options.get("format") == "chat":
        return [json.loads(line) for line in file.read_text().splitlines()]
    return json.loads(file.read_bytes())


def rows(run):
    return sorted(run.episodes.to_pylist(), key=lambda row: (row["trial"], row["task_id"]))


def without_nulls(messages):
    return [{key: value for key, value in each.items() if value is not None} for each in messages]
