"""A run in a process whose terminal, pipes or folder fail, or whose agent blocks."""

import ctypes
import os
import signal
import subprocess
import sys
import threading
import time
from contextlib import contextmanager

import pytest

import tausweep
from tests.scripted import STOP, library, scripted
from tests.support import TAUSWEEP

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="needs Linux's signals and prctl")
EPISODES = 4
PR_CAPBSET_DROP, CAP_DAC_OVERRIDE = 24, 1


def wait_until(condition):
    deadline = time.monotonic() + 90
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


class Held:
    """A run whose episodes each have an agent's reply in flight, until it is released."""

    def __init__(self, server, out):
        self.server, self.out, self.release = server, out, threading.Event()
        server.models["agent"] = lambda request: self.release.wait(90) and "No."
        self.env = os.environ | {"OPENAI_BASE_URL": server.url, "OPENAI_API_KEY": "k"}

    @contextmanager
    def started(self, *more, **options):
        flags = ["--domain", "hotel", "--model", "openai/agent", "--user-model", "openai/user"]
        flags += ["--task-ids", "0,1,2,3", "--concurrency", "4", "--out", self.out, *more]
        with subprocess.Popen([*TAUSWEEP, "run", *flags], env=self.env, **options) as process:
            try:
                wait_until(lambda: len(self.server.sent("agent")) == EPISODES)
                yield process
            finally:
                process.kill()

    def kept(self):
        return sum(file.read_bytes().count(b'"No."') for file in self.out.glob("journal/*.log"))

    def last_launch(self):
        return tausweep.load_run(self.out).record.launches[-1]


@pytest.fixture
def held(tmp_path):
    with scripted(user=["Hello.", STOP]) as server:
        yield Held(server, tmp_path / "run")


def test_a_closed_terminal_stops_the_run_and_keeps_the_replies(held):
    ours, theirs = os.openpty()
    with held.started(stdout=theirs, stderr=theirs) as process:
        os.close(theirs)
        os.close(ours)
        for _ in range(2):  # from the shell, and from the kernel
            process.send_signal(signal.SIGHUP)
            time.sleep(0.2)
        held.release.set()
        assert process.wait(60) == 130
    assert held.kept() == EPISODES
    assert held.last_launch().stopped == ["It was interrupted."]


def test_a_run_goes_on_under_nohup_and_with_nobody_reading(held, tmp_path):
    (tmp_path / "loud.py").write_text(
        "async def loud(view):\n"
        "    reply = await view.model(view.messages)\n"
        "    print(reply, flush=True)\n"
        "    return reply\n"
    )
    with held.started(
        f"--agent={tmp_path}/loud.py:loud",
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        preexec_fn=lambda: signal.signal(signal.SIGHUP, signal.SIG_IGN),
    ) as process:
        process.stdout.close()
        process.send_signal(signal.SIGHUP)
        held.release.set()
        assert process.wait(60) == 0
    assert tausweep.load_run(held.out).complete


def test_ctrl_c_that_also_ends_the_reader_is_recorded(held):
    with held.started(stdout=subprocess.PIPE, stderr=subprocess.STDOUT) as process:
        process.stdout.close()
        process.send_signal(signal.SIGINT)
        time.sleep(0.2)
        held.release.set()
        assert process.wait(60) == 130
    assert held.last_launch().ended
    assert (held.kept(), held.last_launch().stopped) == (EPISODES, ["It was interrupted."])


def test_a_folder_that_turns_read_only_keeps_the_replies(held):
    def without_roots_override():
        ctypes.CDLL(None).prctl(PR_CAPBSET_DROP, CAP_DAC_OVERRIDE)

    options = {"stderr": subprocess.PIPE, "text": True, "preexec_fn": without_roots_override}
    with held.started(**options) as process:
        subprocess.run(["chmod", "-R", "a-w", held.out], check=True)
        held.release.set()
        said = process.communicate(timeout=60)[1]
    subprocess.run(["chmod", "-R", "u+w", held.out], check=True)
    assert (process.returncode, said.count("cannot be written")) == (3, 1), said
    assert "Traceback" not in said
    assert "make it writable" in said
    assert held.kept() == EPISODES


def test_a_second_ctrl_c_stops_an_agent_that_blocks(held, tmp_path):
    (tmp_path / "slow.py").write_text(
        "import time\n"
        "async def slow(view):\n"
        "    await view.model(view.messages)\n"
        "    print('blocking', flush=True)\n"
        "    time.sleep(600)\n"
    )
    with held.started(f"--agent={tmp_path}/slow.py:slow", stdout=subprocess.PIPE) as process:
        held.release.set()
        process.stdout.readline()
        for _ in range(2):
            process.send_signal(signal.SIGINT)
            time.sleep(0.3)
        assert process.wait(30) == 130
    assert held.last_launch().stopped == ["It was interrupted."]


def test_an_agent_that_blocks_is_named_once_and_pays_once(tmp_path, capsys):
    async def blocking(view):
        reply = await view.model(view.messages, tools=view.tools)
        time.sleep(0 if reply.tool_calls else 0.6)
        return reply

    with scripted() as server:
        run = server.run(tmp_path, library(4), agent=blocking, concurrency=4, timeout=1)
    assert (run.complete, len(server.requests)) == (True, 16)
    said = capsys.readouterr().err
    assert said.count("Your agent is blocking") == 1
    assert f"{__file__}, line {blocking.__code__.co_firstlineno + 2}" in said
