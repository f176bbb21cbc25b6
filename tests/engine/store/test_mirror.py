"""Mirrors on a plain file system and on an S3-compatible server."""

import json
import os
import shutil
import subprocess
import sys
import threading
import time
import urllib.request
import uuid
from concurrent.futures import ThreadPoolExecutor

import pytest
from moto.server import ThreadedMotoServer

import tausweep
from tausweep.errors import UsageError
from tausweep.store.mirror import remote
from tausweep.store.mirror import upload as mirroring
from tausweep.store.mirror.remote import Remote
from tausweep.store.mirror.upload import Mirror
from tests.support import TAUSWEEP, cli, mock_provider, recorded_provider, reference_json

SECRET = "dummy-secret-0123456789"


@pytest.fixture(scope="module")
def s3_server():
    server = ThreadedMotoServer("127.0.0.1", 0, verbose=False)
    server.start()
    endpoint = "http://{}:{}".format(*server.get_host_and_port())
    urllib.request.urlopen(urllib.request.Request(f"{endpoint}/bucket", method="PUT")).close()
    yield endpoint
    server.stop()


@pytest.fixture(autouse=True)
def own_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def s3(s3_server, monkeypatch):
    settings = {
        "AWS_ENDPOINT_URL": s3_server,
        "AWS_ENDPOINT_URL_S3": s3_server,
        "AWS_REGION": "us-east-1",
        "AWS_ACCESS_KEY_ID": "dummy",
        "AWS_SECRET_ACCESS_KEY": SECRET,
        "AWS_EC2_METADATA_DISABLED": "true",
    }
    for name, value in settings.items():
        monkeypatch.setenv(name, value)
    return f"s3://bucket/{uuid.uuid4().hex}/night?region=us-east-1"


@pytest.fixture
def disk(tmp_path):
    return f"file://{tmp_path}/à part/night"


@pytest.fixture(params=["disk", "s3"])
def url(request):
    return request.getfixturevalue(request.param)


def folder_with(path, created="1", *names):
    for name in names:
        (path / name).parent.mkdir(parents=True, exist_ok=True)
        (path / name).write_text(name)
    path.mkdir(exist_ok=True)
    (path / "run.json").write_text(json.dumps({"created": created}))
    return path


def mirrored(url, folder):
    mirror = Mirror(url, folder, pytest.fail)
    mirror.catch_up()
    mirror.close()


def baseline(out, url, **options):
    usual = {"domain": "hotel", "agent": "reference", "task_ids": first_tasks()}
    return tausweep.run(out=out, mirror=url, **usual | options)


def first_tasks():
    domain = tausweep.load_domain("hotel")
    return [task.id for task in domain.split(domain.splits[0])[:3]]


def until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


def test_a_closed_mirror_has_the_runs_files_and_no_stale_segment(url, tmp_path):
    names = ["tasks/t.json", "episodes/1.parquet", "errors.jsonl", "log.jsonl", "journal/1.log"]
    folder = folder_with(tmp_path / "run", "1", *names, ".lock", "journal/reserve")
    mirrored(url, folder)
    remote = Remote(url)
    assert sorted(remote.sizes()) == sorted([*names, "run.json"])
    assert all(remote.read(name) == name.encode() for name in names)

    (folder / "journal/1.log").rename(folder / "journal/2.log")
    mirrored(url, folder)
    assert list(remote.sizes("journal")) == ["journal/2.log"]


def test_catching_up_sends_only_what_is_lacking_and_in_a_readable_order(
    disk, tmp_path, monkeypatch
):
    folder = folder_with(tmp_path / "run", "1", "tasks/a.json", "episodes/1.parquet")
    mirrored(disk, folder)
    folder_with(folder, "1", "tasks/b.json", "episodes/2.parquet")
    mirror, sent = Mirror(disk, folder, pytest.fail), []
    monkeypatch.setattr(Remote, "write", lambda _, name, data: sent.append(name))
    mirror.catch_up()
    mirror.close()
    assert sent == ["tasks/b.json", "run.json", "episodes/2.parquet"]


def test_another_run_and_a_mirror_that_is_ahead_are_refused(url, tmp_path):
    mirrored(url, folder_with(tmp_path / "run", "1", "episodes/1.parquet"))
    for other in (tmp_path / "new", folder_with(tmp_path / "other", "2", "episodes/1.parquet")):
        with pytest.raises(UsageError, match="already holds another run"):
            Mirror(url, other, pytest.fail)
    with pytest.raises(UsageError, match="store them twice"):
        Mirror(url, folder_with(tmp_path / "behind", "1"), pytest.fail)


@pytest.mark.parametrize(
    ("given", "message"),
    [
        (f"s3://id:{SECRET}@bucket/run?region=us-east-1", "holds credentials"),
        (f"s3://id:a/{SECRET}@bucket/run?region=us-east-1", "holds credentials"),
        (f"s3://bucket/run?region=us-east-1&secret_key={SECRET}", "holds credentials"),
        (
            f"s3://b/r?region=us-east-1&endpoint_override=http://a:{SECRET}@127.0.0.1:9",
            "holds cred",
        ),
        ("s3://no-such-bucket/run?region=us-east-1", "no-such-bucket.* cannot be used"),
        ("bucket/run", "is not a URL"),
        ("s4://bucket/run", "cannot be used"),
        ("file://{here}/plain/run", "cannot be used"),
        ("file://{here}/run/copy", "own folder"),
        ("file://{here}", "is not empty"),
    ],
)
def test_a_bad_url_is_refused_before_the_run_has_a_folder(s3, tmp_path, given, message):
    (tmp_path / "plain").touch()
    with pytest.raises(UsageError, match=message) as refusal:
        baseline(tmp_path / "run", given.format(here=tmp_path))
    assert SECRET not in str(refusal.value)
    assert not (tmp_path / "run").exists()


def test_a_failing_store_warns_once_and_is_caught_up(tmp_path, monkeypatch):
    monkeypatch.setattr(mirroring, "_REST_SECONDS", 0.01)
    parts = [f"episodes/{number}.parquet" for number in range(3)]
    store, told = tmp_path / "store", []
    mirror = Mirror(store.as_uri(), folder_with(tmp_path / "run", "1", *parts), told.append)
    (store / "episodes").touch()
    for part in parts:
        mirror.upload(part)
    until(lambda: told)
    (store / "episodes").unlink()
    until(lambda: (store / parts[-1]).exists())
    mirror.close()
    assert len(told) == 1
    assert sorted(Remote(store.as_uri()).sizes()) == parts
    assert not list(store.glob(".*"))


def test_a_store_that_hangs_holds_up_neither_uploads_nor_the_end(disk, tmp_path, monkeypatch):
    told, released = [], threading.Event()
    mirror = Mirror(disk, folder_with(tmp_path / "run", "1", "episodes/1.parquet"), told.append)
    monkeypatch.setattr(mirroring, "_STALL_SECONDS", 0.05)
    monkeypatch.setattr(Remote, "write", lambda *_: released.wait(60))
    mirror.catch_up()
    mirror.close()
    released.set()
    assert "is behind by 2 of the run's files" in told[0]


def test_a_failed_write_leaves_no_half_file(disk, monkeypatch):
    remote = Remote(disk)
    remote.write("run.json", b"whole")
    put = Remote._put

    def cut_short(self, path, data):
        put(self, path, data[:2])
        raise OSError("no space left")

    monkeypatch.setattr(Remote, "_put", cut_short)
    for name in ("run.json", "episodes/1.parquet"):
        with pytest.raises(OSError, match="no space"):
            remote.write(name, b"other")
    assert remote.sizes() == {"run.json": 5}
    assert remote.read("run.json") == b"whole"


def test_a_url_reads_as_its_folder_does_and_fetches_a_part_once(url, monkeypatch):
    local = baseline("run", url)
    with ThreadPoolExecutor(2) as readers:
        for run in readers.map(tausweep.load_run, [url, f" {url} "]):
            assert (run.episodes, run.record, run.location) == (local.episodes, local.record, url)
            assert run.suite(run.record.setups[0]) == local.suite(local.record.setups[0])

    grown, fetched, read = baseline("run", url, resume=True, trials=2), [], Remote.read
    monkeypatch.setattr(Remote, "read", lambda self, name: fetched.append(name) or read(self, name))
    assert tausweep.load_run(url).episodes == grown.episodes
    assert fetched == ["run.json", f"episodes/{grown.parts[-1].name}"]

    Remote(url).remove(fetched[-1])
    assert tausweep.load_run(url).episodes == local.episodes


def test_another_run_at_the_same_url_replaces_the_cached_one(tmp_path):
    store = tmp_path / "store"
    baseline("first", store.as_uri())
    record = json.loads((store / "run.json").read_text())
    (store / "run.json").write_text(json.dumps({**record, "created": "2020-01-01T00:00:00+00:00"}))
    old = tausweep.load_run(store.as_uri())
    shutil.rmtree(store)
    second = baseline("second", store.as_uri(), agent="noop")
    assert tausweep.load_run(store.as_uri()).episodes == second.episodes
    assert not old.path.exists()


def test_messages_name_the_url_and_a_restored_part_is_fetched_again(disk):
    with pytest.raises(UsageError, match=f"{disk} has no run.json"):
        tausweep.load_run(disk)
    local, remote = baseline("run", disk), Remote(disk)
    name, whole = f"episodes/{local.parts[0].name}", local.parts[0].read_bytes()
    remote.write(name, bytes(len(whole)))
    with pytest.raises(UsageError, match=f"{name} in {disk} is damaged"):
        _ = tausweep.load_run(disk).episodes
    remote.write(name, whole)
    assert tausweep.load_run(disk).episodes == local.episodes


def test_reading_a_folder_loads_no_code_for_stores():
    baseline("run", None)
    script = "import sys, tausweep; tausweep.load_run('run').episodes; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True).stdout
    assert "tausweep.store.reader" in loaded
    assert "tausweep.store.mirror.remote" not in loaded


AIRLINE = ("run", "--domain", "airline", "--model", "openai/gpt-4o", "--out", "first")


def test_a_clean_stop_resumes_from_the_mirror_paying_for_no_reply_twice(disk, tmp_path):
    with recorded_provider("--quota", 30) as provider:
        stopped = cli(*AIRLINE, "--task-ids", "0,1,2,3", "--mirror", disk, env=provider.env)
    assert stopped.returncode == 3, stopped.stderr
    shutil.rmtree("first")

    keyless = cli("resume", disk)
    assert (keyless.returncode, list(tmp_path.glob("runs/*"))) == (2, [])

    with recorded_provider() as provider:
        resumed = cli("resume", disk, env=provider.env)
        served = provider.stats()["served"]
    assert resumed.returncode == 0, resumed.stderr
    assert tausweep.load_run("runs/night").calls.num_rows == 30 + served
    assert tausweep.load_run(disk).complete
    assert not Remote(disk).sizes("journal")


def test_a_killed_run_is_resumed_and_reported_from_s3_alone(s3, tmp_path):
    remote = Remote(s3)
    with recorded_provider("--latency", 0.02) as provider:
        command = [*TAUSWEEP, *AIRLINE, "--trials", "4", "--concurrency", "4", "--mirror", s3]
        with subprocess.Popen(command, env=os.environ | provider.env) as process:
            try:
                until(lambda: remote.sizes("episodes"))
            finally:
                process.kill()
        shutil.rmtree("first")
        kept = tausweep.load_run(s3).episodes
        assert 0 < kept.num_rows < 200

        resumed = cli("resume", s3, "--out", "second", "--concurrency", 200, env=provider.env)
    assert resumed.returncode == 0, resumed.stderr
    assert not any(SECRET.encode() in remote.read(name) for name in remote.sizes())

    shutil.rmtree("second")
    rows = tausweep.load_run(s3).episodes.to_pylist()
    assert len(rows) == len({(row["task_id"], row["trial"]) for row in rows}) == 200
    assert rows[: kept.num_rows] == kept.to_pylist()
    recordings = reference_json("tau1/airline/recorded-gpt-4o.json.gz")
    for row in rows:
        number = row["messages"][0]["content"].rpartition("(ref ")[2].partition(".")[0]
        assert row["reward"] == recordings[int(number)]["reward"]

    report = json.loads(cli("report", s3, "--json").stdout)
    assert report["complete"]
    assert report["groups"][0]["pass_hat"]["1"] == pytest.approx(
        sum(row["reward"] for row in rows) / 200
    )


def test_a_run_goes_on_without_its_store(tmp_path):
    store, run = tmp_path / "store", tmp_path / "run"
    flags = ["--domain", "hotel", "--agent", "noop", "--task-ids", "0"]
    assert cli("run", *flags, "--mirror", (store / "m").as_uri(), "--out", run).returncode == 0
    shutil.rmtree(store)
    store.touch()
    refused = cli("resume", run, "--trials", 2)
    assert (refused.returncode, "--mirror none" in refused.stderr) == (2, True)
    assert cli("resume", run, "--trials", 2, "--mirror", "none").returncode == 0
    assert tausweep.load_run(run).episodes.num_rows == 2


def test_check_takes_a_mirror(disk):
    with mock_provider() as provider:
        flags = ["--domain", "hotel", "--model", "mock/noop", "--task-ids", "0,1", "--trials", 4]
        cli("run", *flags, "--mirror", disk, "--out", "run", env={"MOCK_BASE_URL": provider.url})
    here, there = (cli("check", "hotel", "--json", "--run", run) for run in ("run", disk))
    assert json.loads(there.stdout) == json.loads(here.stdout)
    assert here.returncode == there.returncode == 1


def test_a_google_store_that_does_not_answer_is_given_up_on(monkeypatch):
    monkeypatch.setattr(remote, "_GCS_RETRY_SECONDS", 1)
    store = remote.Remote("gs://anonymous@bucket/run?scheme=http&endpoint_override=127.0.0.1:9")
    with pytest.raises(OSError, match="Retry policy exhausted"):
        store.sizes()
