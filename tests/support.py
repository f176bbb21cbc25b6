"""What tests share: the reference data, the command line and loopback servers."""

import gzip
import json
import os
import shutil
import subprocess
import sys
import urllib.request
from contextlib import contextmanager
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parent.parent
SHARED = ROOT.parent / "shared"
REFERENCE = SHARED / "reference"
PUBLISHED = {"1": 0.420, "2": 0.273, "3": 0.220, "4": 0.200}
TAUSWEEP = [sys.executable, "-m", "tausweep"]


def absent(what):
    """Skip the test, except in CI, where everything must be there."""
    if os.environ.get("CI"):
        pytest.fail(f"{what} is missing, and CI may not skip")
    pytest.skip(f"needs {what}")


def reference(name=""):
    """A path in the reference data. The test skips where there is none."""
    if not REFERENCE.is_dir():
        absent("the reference data in ../shared")
    return REFERENCE / name


def reference_json(name):
    """A reference file, parsed: a list for JSON Lines."""
    raw = reference(name).read_bytes()
    raw = gzip.decompress(raw) if name.endswith(".gz") else raw
    return [json.loads(line) for line in raw.splitlines()] if ".jsonl" in name else json.loads(raw)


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
    reference()
    script = SHARED / "tools" / "recorded_provider.py"
    return serving(sys.executable, script, "--lifetime", 600, *options)


def mock_provider(*options):
    """`tausweep mock`."""
    return serving(*TAUSWEEP, "mock", "--port", 0, "--lifetime", 600, *options)
