"""Running the published airline sweep against its recordings, and checking what was stored."""

import json
import os
import re
import subprocess
import time
from contextlib import contextmanager

import tausweep
from tests.support import TAUSWEEP, cli, reference_json

AIRLINE = ["run", "--domain", "airline", "--model", "openai/gpt-4o", "--trials", "4"]
REQUESTS = 3944


def figures(run):
    (group,) = json.loads(cli("report", run, "--json").stdout)["groups"]
    return {k: round(value, 3) for k, value in group["pass_hat"].items()}


def assert_each_once_with_its_recordings_reward(run):
    recordings = reference_json("tau1/airline/recorded-gpt-4o.json.gz")
    rows = tausweep.load_run(run).episodes.to_pylist()
    assert sorted((int(row["task_id"]), row["trial"]) for row in rows) == [
        (task, trial) for task in range(50) for trial in range(4)
    ]
    for row in rows:
        recording = recordings[int(re.search(r"\(ref (\d+)\.", row["messages"][0]["content"])[1])]
        assert (int(row["task_id"]), row["reward"]) == (recording["task_id"], recording["reward"])
    return rows


@contextmanager
def started(provider, *arguments, env=None):
    command = [*TAUSWEEP, *map(str, arguments)]
    environ = os.environ | provider.env | (env or {})
    with subprocess.Popen(command, env=environ, stdout=-1, stderr=-1, text=True) as process:
        try:
            yield process
        finally:
            process.kill()


def wait_until_served(provider, count, process):
    deadline = time.monotonic() + 120
    while provider.stats().get("served", 0) < count:
        assert process.poll() is None, process.stderr.read()
        assert time.monotonic() < deadline
        time.sleep(0.01)
