"""What tests share: the reference data, the command line and loopback servers."""

import atexit
import gzip
import json
import os
import shutil
import subprocess
import sys
import tempfile
import urllib.request
from contextlib import contextmanager
from pathlib import Path

import pytest

from tausweep.catalog.data import folder_of, is_present, load_source

ROOT = Path(__file__).resolve().parent.parent
SHARED = ROOT.parent / "shared"
PUBLISHED = {"1": 0.420, "2": 0.273, "3": 0.220, "4": 0.200}
TAUSWEEP = [sys.executable, "-m", "tausweep"]
_EDITIONS = ("tau1", "tau3")


def _fetched():
    """Links to what `tausweep data fetch` brought, in a folder where a test may safely write."""
    folder = Path(tempfile.mkdtemp(prefix="tausweep-test-data-"))
    atexit.register(shutil.rmtree, folder)
    for source in filter(is_present, map(load_source, _EDITIONS)):
        (folder / source.name).symlink_to(folder_of(source).resolve())
    return folder


REFERENCE = SHARED / "reference" if (SHARED / "reference").is_dir() else _fetched()
"""The tests' data folder. Beside the published data, the one in ../shared has test vectors."""
_HAS_DATA = all((REFERENCE / edition).is_dir() for edition in _EDITIONS)


def absent(what):
    """Skip the test, except in CI, where everything must be there."""
    if os.environ.get("CI"):
        pytest.fail(f"{what} is missing, and CI may not skip")
    pytest.skip(f"needs {what}")


def reference(name=""):
    """A path in the published data or the test vectors. The test skips where it is absent."""
    if not _HAS_DATA:
        absent("the published data, which `tausweep data fetch` downloads")
    if not (REFERENCE / name).exists():
        absent("the test vectors in ../shared")
    return REFERENCE / name


def reference_json(name):
    """A reference file, parsed: a list for JSON Lines."""
    raw = reference(name).read_bytes()
    raw = gzip.decompress(raw) if name.endswith(".gz") else raw
    return [json.loads(line) for line in raw.splitlines()] if ".jsonl" in name else json.loads(raw)


def shared_tool(name):
    """The path of a stand-in provider in ../shared. The test skips where there is none."""
    script = SHARED / "tools" / f"{name}.py"
    return script if script.is_file() else absent("the stand-in providers in ../shared")


def program(name):
    """The path of an outside program. The test skips where there is none."""
    return shutil.which(name) or absent(f"{name} on PATH")


def cli(*arguments, env=None, cwd=None, stdin=None, timeout=180):
    """Run tausweep in a process of its own."""
    return subprocess.run(
        [*TAUSWEEP, *map(str, arguments)],
        env={**os.environ, **(env or {})},
        cwd=cwd,
        input=stdin,
        capture_output=True,
        text=True,
        timeout=timeout,
        check=False,
    )


class Server:
    """A provider on loopback."""

    def __init__(self, url):
        self.url = url
        self.env = {"OPENAI_BASE_URL": url, "OPENAI_API_KEY": "test-key-0123456789abcdef"}

    def stats(self):
        with urllib.request.urlopen(self.url.removesuffix("/v1") + "/stats", timeout=30) as reply:
            return json.load(reply)


@contextmanager
def serving(*command):
    """Start a server whose first line of output is its base URL."""
    with subprocess.Popen(list(map(str, command)), stdout=subprocess.PIPE, text=True) as process:
        try:
            yield Server(process.stdout.readline().strip())
        finally:
            process.kill()


def recorded_provider(*options):
    """The provider that replays GPT-4o's 200 published airline conversations."""
    return serving(sys.executable, shared_tool("recorded_provider"), "--lifetime", 600, *options)


def mock_provider(*options):
    """`tausweep mock`."""
    return serving(*TAUSWEEP, "mock", "--port", 0, "--lifetime", 600, *options)
