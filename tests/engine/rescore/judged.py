"""A small domain on disk, with a judge, for tests that go back over its runs."""

import ast
import json
import signal
import subprocess
import time

import pyarrow as pa
import pyarrow.parquet as pq

from tests.scripted import RENEW, by_turn
from tests.support import ROOT, TAUSWEEP

DOMAIN = f"""
import sys
from dataclasses import replace

sys.path.append({str(ROOT)!r})
from tests.scripted import library

judged = {{"judged": ["It was polite."], "basis": ("db", "outputs", "judge")}}
domain = library(4)
domain = replace(domain, tasks=[replace(task, **judged) for task in domain.tasks])
"""
CALL_COST = 0.002


def domain_file(folder, more=""):
    folder.mkdir(exist_ok=True)
    (folder / "domain.py").write_text(DOMAIN + more, encoding="utf-8")
    return str(folder / "domain.py")


def verdicts(met):
    def answer(request):
        statements = ast.literal_eval(request["messages"][-1]["content"].splitlines()[-1])
        results = [{"expectedOutcome": each, "metExpectation": met} for each in statements]
        return json.dumps({"results": results})

    return answer


def numbered(reply):
    """An agent whose every episode reads differently."""
    replies = iter(range(10**6))
    return lambda request: by_turn([RENEW, f"{reply} (#{'x' * next(replies)})"])(request)


def edit_episodes(run, edit):
    for part in run.parts:
        table = pq.read_table(part)
        rows = table.to_pylist()
        for row in rows:
            edit(row)
        pq.write_table(pa.Table.from_pylist(rows, table.schema), part)


def stopped(arguments, when, by=signal.SIGINT):
    """Start a command, signal it once `when()` holds, and give the process."""
    process = subprocess.Popen([*TAUSWEEP, *map(str, arguments)], stdout=subprocess.DEVNULL)
    deadline = time.monotonic() + 60
    while not when() and process.poll() is None and time.monotonic() < deadline:
        time.sleep(0.02)
    process.send_signal(by)
    return process
