"""Ray: two real nodes on loopback, and workers on this machine."""

import json
import os
import secrets
import signal
import subprocess
import sys
import time
from contextlib import nullcontext
from pathlib import Path
from types import SimpleNamespace

import pytest

import tausweep
from tausweep.runner.cluster import connect as connection
from tausweep.runner.cluster.connect import PRIVATE_RAY
from tests.recorded import (
    AIRLINE,
    REQUESTS,
    assert_each_once_with_its_recordings_reward,
    figures,
    started,
    wait_until_served,
)
from tests.support import PUBLISHED, cli, mock_provider, recorded_provider, reference

pytestmark = pytest.mark.xdist_group("ray")

# Given here, so that Ray writes none into the developer's home folder.
TOKEN = {"RAY_AUTH_MODE": "token", "RAY_AUTH_TOKEN": secrets.token_hex(32)}

TWO_NODES = """
import os, sys
from ray.cluster_utils import Cluster

os.chdir(sys.argv[1])
del os.environ["TAUSWEEP_DATA"]
node = {"num_cpus": 1, "object_store_memory": 100 << 20}
cluster = Cluster(True, head_node_args={"include_dashboard": False, **node})
cluster.add_node(**node)
print(cluster.address, flush=True)
sys.stdin.read()
cluster.shutdown()
"""

AGENT = """
import functools, os
from pathlib import Path
from wording import NOTE

@functools.cache
def note(times):
    import late
    return NOTE + late.MARK + note(times - 1) if times else ""

async def noting(view):
    import ray
    node = ray.get_runtime_context().get_node_id()
    Path("PIDS", f"{node}.{os.getpid()}.{note(2)}").touch()
    return await view.model(view.messages, tools=view.tools)
"""

ONE_SPENDS = """
import asyncio
import time
from pathlib import Path

async def agent(view):
    try:
        Path("FOLDER", "taken").mkdir()
    except FileExistsError:
        while not Path("FOLDER", "everyone").exists():
            if Path("FOLDER", "freeze").exists():
                time.sleep(0.05)
            else:
                await asyncio.sleep(0.05)
    while True:
        await view.model(view.messages)
"""


@pytest.fixture(scope="module")
def env():
    return PRIVATE_RAY | TOKEN


@pytest.fixture(scope="module")
def address(env, tmp_path_factory):
    command = [sys.executable, "-c", TWO_NODES, tmp_path_factory.mktemp("nodes")]
    with subprocess.Popen(command, env=os.environ | env, stdin=-1, stdout=-1, text=True) as nodes:
        yield nodes.stdout.readline().strip()


def own_agent(folder):
    """An agent that notes where it runs."""
    (folder / "pids").mkdir()
    (folder / "wording.py").write_text("NOTE = 'noted'")
    (folder / "late.py").write_text("MARK = '-'")
    (folder / "agent.py").write_text(AGENT.replace("PIDS", str(folder / "pids")))
    return f"{folder / 'agent.py'}:noting"


def workers(folder):
    return [Path(file).name.split(".")[:2] for file in (folder / "pids").iterdir()]


def test_two_nodes_give_the_published_row_within_the_limit(address, env, tmp_path):
    flags = ["--ray", address, "--rpm", 18000, "--agent", own_agent(tmp_path)]
    with recorded_provider("--strict", "--rpm", 18000) as provider:
        result = cli(*AIRLINE, *flags, "--out", tmp_path / "run", env=env | provider.env)
        stats = provider.stats()
    assert result.returncode == 0, result.stderr
    assert figures(tmp_path / "run") == PUBLISHED
    assert_each_once_with_its_recordings_reward(tmp_path / "run")
    assert (stats["served"], stats["mismatches"]) == (REQUESTS, 0)
    assert stats.get("limited", 0) < 0.005 * REQUESTS
    assert len({node for node, _ in workers(tmp_path)}) == 2


def test_a_killed_workers_episodes_go_to_the_other(address, env, tmp_path):
    flags = ["--ray", address, "--concurrency", 20, "--agent", own_agent(tmp_path)]
    with (
        recorded_provider("--strict", "--latency", 0.02) as provider,
        started(provider, *AIRLINE, *flags, "--out", tmp_path / "run", env=env) as process,
    ):
        wait_until_served(provider, 1000, process)
        os.kill(int(workers(tmp_path)[0][1]), signal.SIGKILL)
        _, errors = process.communicate(timeout=150)
        stats = provider.stats()
    assert (process.returncode, "A worker died" in errors) == (0, True)
    rows = assert_each_once_with_its_recordings_reward(tmp_path / "run")
    assert stats["peak_in_flight"] <= 30
    assert len({node for node, _ in workers(tmp_path)}) == 2
    assert stats["served"] - sum(row["requests"] for row in rows) < 100


@pytest.mark.parametrize(
    ("loss", "cause"),
    [
        (lambda errors: errors.OutOfMemoryError("killed"), " for lack of memory"),
        (lambda errors: errors.NodeDiedError("gone"), ""),
        (lambda errors: errors.ActorUnavailableError("no answer", None), ""),
    ],
)
def test_every_way_to_lose_a_worker_is_a_death(loss, cause, tmp_path, monkeypatch):
    """The worker is a stand-in, since a real one would have to fill the machine's memory."""
    import ray

    from tausweep.runner.cluster.driver import Driver

    async def exchange(orders):
        raise loss(ray.exceptions)

    def executor(sweep):
        return nullcontext(lambda recorder: Driver(sweep, recorder, [worker]))

    worker, killed = SimpleNamespace(exchange=SimpleNamespace(remote=exchange)), []
    monkeypatch.setattr(connection, "ray_executor", executor)
    monkeypatch.setattr(ray, "kill", killed.append)
    run = tausweep.run(domain="hotel", agent="noop", workers=2, out=tmp_path)
    assert run.record.launches[0].stopped == [f"The last of Ray's workers died{cause}."]
    assert (run.complete, killed) == (False, [worker])


def test_a_killed_driver_is_resumed(address, env, tmp_path):
    with recorded_provider("--strict", "--latency", 0.02) as provider:
        flags = ["--ray", address, "--concurrency", 20, "--out", tmp_path]
        with started(provider, *AIRLINE, *flags, env=env) as process:
            wait_until_served(provider, 1500, process)
        assert cli("resume", tmp_path, env=env | provider.env).returncode == 0
        assert provider.stats()["mismatches"] == 0
    assert_each_once_with_its_recordings_reward(tmp_path)


def test_local_workers_play_a_users_domain_within_the_budget(env, tmp_path):
    reference()
    assert cli("new", "shop", cwd=tmp_path).returncode == 0
    (tmp_path / "sweep.toml").write_text(
        'domains = ["./shop", "tau3-telecom"]\nagents = ["mock/reference"]\n'
        'customers = ["mock/reference"]\ntrials = 50\n'
        '[endpoints.mock.prices."*"]\ninput = 1\noutput = 1\n'
    )
    with mock_provider("--domain", tmp_path / "shop", "--domain", "tau3-telecom") as provider:
        flags = ["--workers", 2, "--budget", 5, "--out", tmp_path / "run"]
        environ = {"MOCK_BASE_URL": provider.url, **TOKEN}
        result = cli("run", tmp_path / "sweep.toml", *flags, env=environ)
        stats = provider.stats()
    assert (result.returncode, "budget of $5" in result.stdout) == (3, True), result.stderr
    assert 4 < (stats["prompt_tokens"] + stats["completion_tokens"]) / 1e6 < 5.25
    run = tausweep.load_run(tmp_path / "run")
    assert set(run.episodes["reward"].to_pylist()) == {1}
    assert (len(run.episodes["domain"].unique()), run.record.launches[0].workers) == (2, 2)


@pytest.mark.parametrize("stalled", ["driver", "other worker"])
def test_a_worker_that_has_spent_its_share_waits_for_more(address, env, tmp_path, stalled):
    (tmp_path / "spends.py").write_text(ONE_SPENDS.replace("FOLDER", str(tmp_path)))
    (tmp_path / "sweep.toml").write_text(
        'domains = ["hotel"]\nagents = ["mock/reference"]\ncustomers = ["mock/reference"]\n'
        '[endpoints.mock.prices."*"]\ninput = 10\noutput = 10\n'
    )
    flags = ["--ray", address, "--concurrency", 2, "--budget", 5, "--out", tmp_path / "run"]
    command = ["run", tmp_path / "sweep.toml", "--agent", f"{tmp_path}/spends.py:agent", *flags]

    def spent():
        stats = provider.stats()
        return (stats["prompt_tokens"] + stats["completion_tokens"]) / 1e5

    with (
        mock_provider("--latency", 0.01) as provider,
        started(provider, *command, env=env | {"MOCK_BASE_URL": provider.url}) as driver,
    ):
        wait_until_served(provider, 30, driver)
        if stalled == "driver":
            driver.send_signal(signal.SIGSTOP)
        else:
            (tmp_path / "freeze").touch()
        unattended = 0
        while unattended < (unattended := spent()) < 5:
            time.sleep(0.5)
        driver.send_signal(signal.SIGCONT)
        (tmp_path / "everyone").touch()
        _, errors = driver.communicate(timeout=150)
        assert (driver.returncode, "budget of $5" in errors) == (3, True), errors
        assert 4.9 < spent() < 5.1
    assert unattended < 4.5


def test_a_cluster_that_is_not_there_is_said_at_once(tmp_path):
    with mock_provider() as other_server:
        for nowhere in ("127.0.0.1:9", other_server.url.removesuffix("/v1")):
            flags = ["--domain", "hotel", "--agent", "noop", "--ray", nowhere]
            result = cli("run", *flags, cwd=tmp_path, env=PRIVATE_RAY)
            assert (result.returncode, list(tmp_path.iterdir())) == (2, [])
            assert "No Ray cluster answers" in result.stderr


def test_a_run_goes_on_without_its_cluster(tmp_path):
    tausweep.run(domain="hotel", agent="noop", task_ids="0", out=tmp_path)
    record = json.loads((tmp_path / "run.json").read_text())
    record["settings"]["ray"] = "127.0.0.1:9"
    (tmp_path / "run.json").write_text(json.dumps(record))
    assert "`none`" in cli("resume", tmp_path, "--trials", 2, env=PRIVATE_RAY).stderr
    assert cli("resume", tmp_path, "--trials", 2, "--ray", "None").returncode == 0
    assert cli("resume", tmp_path, "--trials", 3).returncode == 0
    assert tausweep.load_run(tmp_path).episodes.num_rows == 3
