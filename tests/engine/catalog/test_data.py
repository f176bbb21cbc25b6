"""Downloading, importing and reading an edition, against a mirror on loopback."""

import gzip
import hashlib
import os
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import replace
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from tausweep import DataSource, UsageError
from tausweep.catalog import data
from tests.support import ROOT, cli

UPSTREAM = {"LICENSE": b"Free.\n", "toy/rules.md": b"Be\nkind.\n", "toy/a b.json": b'{"a": 1}\n'}


def build(files):
    table = files["toy/a b.json"]
    return {"shop/policy.md": files["toy/rules.md"], "shop/db.json.gz": table, "tools.json": table}


PINS = {path: hashlib.sha256(content).hexdigest() for path, content in UPSTREAM.items()}
SOURCE = DataSource("toy", "someone/toy", "c0ffee", PINS, build)


class Mirror(BaseHTTPRequestHandler):
    def do_GET(self):
        path = self.path.removeprefix("/someone/toy/c0ffee/").replace("%20", " ")
        self.server.asked.append(path)
        fault = self.server.fault if path == "toy/rules.md" else None
        content = {"altered": b"Be rude.", "huge": b"x" * 5000}.get(fault, UPSTREAM[path])
        self.send_response(404 if fault == "absent" else 200)
        self.send_header("Content-Length", str(len(content) + 999 * (fault in ("cut", "drip"))))
        self.end_headers()
        if fault == "silent":
            self.server.closing.wait(20)
        with suppress(ConnectionError):
            self.wfile.write(content)
            while fault == "drip" and not self.server.closing.wait(0.05):
                self.wfile.write(b".")

    def log_message(self, *arguments):
        pass


@pytest.fixture(autouse=True)
def root(tmp_path, monkeypatch):
    monkeypatch.setenv("TAUSWEEP_DATA", str(tmp_path / "data"))
    return tmp_path / "data"


@pytest.fixture
def mirror(monkeypatch):
    with ThreadingHTTPServer(("127.0.0.1", 0), Mirror) as server:
        server.asked, server.fault, server.closing = [], None, threading.Event()
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        monkeypatch.setenv("TAUSWEEP_DATA_URL", f"http://127.0.0.1:{server.server_port}/")
        yield server
        server.closing.set()
        server.shutdown()


def checkout(folder, files=UPSTREAM):
    for path, content in files.items():
        (folder / path).parent.mkdir(parents=True, exist_ok=True)
        (folder / path).write_bytes(content)
    return folder


def folders(root):
    return [path.name for path in root.iterdir() if path.is_dir()]


async def test_a_first_read_downloads_once_even_within_an_event_loop(mirror, root):
    assert SOURCE.read("shop/db.json.gz") == b'{"a": 1}\n'
    assert SOURCE.read("shop/policy.md") == b"Be\nkind.\n"
    assert gzip.decompress((root / "toy/shop/db.json.gz").read_bytes()) == b'{"a": 1}\n'
    assert sorted(mirror.asked) == sorted(UPSTREAM)
    assert folders(root) == ["toy"]


def test_readers_who_start_together_share_one_download(mirror):
    with ThreadPoolExecutor(6) as pool:
        assert set(pool.map(SOURCE.read, ["shop/policy.md"] * 6)) == {b"Be\nkind.\n"}
    assert len(mirror.asked) == len(UPSTREAM)


@pytest.mark.parametrize(
    ("fault", "cause"),
    [
        ("altered", "checksum"),
        ("cut", "cut short"),
        ("absent", "404"),
        ("huge", "larger than 2,000 bytes"),
        ("silent", "timed out"),
        ("drip", "timed out"),
    ],
)
def test_a_bad_download_is_named_and_leaves_no_folder(mirror, root, monkeypatch, fault, cause):
    mirror.fault = fault
    with monkeypatch.context() as limits:
        limits.setattr(data, "MAX_FILE_BYTES", 2000)
        if limit := {"silent": "SILENCE_SECONDS", "drip": "FILE_SECONDS"}.get(fault):
            limits.setattr(data, limit, 0.3)
        with pytest.raises(UsageError, match=f"Cannot download .*{cause}"):
            data.fetch(SOURCE)
    assert folders(root) == []
    mirror.fault = None
    assert data.fetch(SOURCE)


def test_a_failed_write_leaves_no_folder(mirror, root):
    clashing = replace(SOURCE, build=lambda files: {"a": b"1", "a/b": b"2"})
    with pytest.raises(UsageError, match=r"Cannot write .* Set TAUSWEEP_DATA"):
        data.fetch(clashing)
    assert folders(root) == []


def test_what_a_killed_download_left_is_not_kept(mirror, root):
    checkout(root / ".toy.partial", {"stale": b"x"})
    (root / "toy").mkdir()
    assert data.fetch(SOURCE)
    assert folders(root) == ["toy"]
    assert not (root / "toy/stale").exists()


def test_a_folder_that_has_the_data_is_never_written_to(root):
    checkout(root / "toy", {"policy.md": b"Mine."})
    assert not data.fetch(SOURCE)
    assert SOURCE.read("policy.md") == b"Mine."
    assert [path.name for path in root.rglob("*")] == ["toy", "policy.md"]


@pytest.mark.parametrize("name", ["shop/db.json.gz", "tools.json"])
@pytest.mark.parametrize("keep", [None, 0, 5, -3])
def test_a_missing_or_cut_file_names_a_remedy_that_works(mirror, root, name, keep):
    data.fetch(SOURCE)
    checkout(root / "toy", {"notes.txt": b"Mine."})
    path = root / "toy" / name
    path.unlink() if keep is None else path.write_bytes(path.read_bytes()[:keep])
    with pytest.raises(UsageError, match="`tausweep data fetch toy --force`"):
        SOURCE.read(name)
    assert data.fetch(SOURCE, force=True)
    assert (SOURCE.read(name), SOURCE.read("notes.txt")) == (b'{"a": 1}\n', b"Mine.")


@pytest.mark.parametrize("newline", [b"\n", b"\r\n"])
def test_import_recognises_the_edition_whatever_its_line_endings(tmp_path, newline):
    other = replace(SOURCE, name="other", pins={"LICENSE": "0", "other/rules.md": "0"})
    clone = checkout(tmp_path / "c", {p: c.replace(b"\n", newline) for p, c in UPSTREAM.items()})
    assert data.import_checkout(clone, [other, SOURCE]) is SOURCE
    assert SOURCE.read("shop/policy.md") == b"Be\nkind.\n"


@pytest.mark.parametrize(
    ("files", "message"),
    [
        (UPSTREAM | {"toy/rules.md": b"Newer."}, "rules.md .* Check out commit c0ffee"),
        ({"toy/rules.md": b"Be\nkind.\n"}, "LICENSE .* Check out commit c0ffee"),
        ({"LICENSE": b"Free.\n"}, "holds no benchmark's files.*someone/toy"),
        ({}, "is not a folder"),
    ],
)
def test_a_wrong_checkout_is_refused_with_the_remedy(tmp_path, root, files, message):
    with pytest.raises(UsageError, match=message):
        data.import_checkout(checkout(tmp_path / "c", files), [SOURCE])
    assert not root.exists()


def test_provenance_names_every_checksum():
    assert SOURCE.provenance == {"repository": "someone/toy", "commit": "c0ffee", "checksums": PINS}


@pytest.fixture
def command(tmp_path):
    """`tausweep data`, with the toy edition registered as any package would."""
    registration = {
        "toy-1.dist-info/METADATA": b"Name: toy\nVersion: 1\n",
        "toy-1.dist-info/entry_points.txt": (
            b"[tausweep.data]\ntoy = tests.engine.catalog.test_data:SOURCE\n"
        ),
    }
    path = os.pathsep.join(map(str, [checkout(tmp_path / "site", registration), ROOT]))
    return lambda *arguments: cli("data", *arguments, env={"PYTHONPATH": path})


def test_fetch_command(command, mirror, root):
    assert command("fetch", "Toy").stdout == f"toy: downloaded to {root / 'toy'}\n"
    assert command("fetch", "toy").stdout == f"toy: already in {root / 'toy'}\n"
    unknown = command("fetch", "toi")
    assert unknown.returncode == 2
    assert "the nearest is 'toy'" in unknown.stderr


def test_import_and_list_commands(command, tmp_path, root):
    imported = command("import", checkout(tmp_path / "c"))
    assert imported.stdout == f"toy: imported to {root / 'toy'}\n", imported.stderr
    states = dict(line.split()[:2] for line in command("list").stdout.splitlines())
    assert (states["toy"], states["tau1"]) == ("present", "absent")


def test_with_no_network_the_message_says_how_to_import(root):
    failed = cli("data", "fetch", "tau1")
    assert (failed.returncode, failed.stdout, folders(root)) == (2, "", [])
    assert "`tausweep data import CHECKOUT`" in failed.stderr
    assert "Traceback" not in failed.stderr
