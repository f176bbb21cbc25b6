"""The shell's wording and its sandbox. Paths are quoted, which gets them past the filter."""

import socket

import pytest

import tausweep
from tausweep_domains.tau3.banking.retrieval import sandbox
from tests.domains.tau3.retrieval.stand_ins import environment, use
from tests.support import program

BLOCKED = (
    "Error (exit code 1): Error: Command blocked - contains '{}' which could escape the sandbox"
)
BOTH = pytest.mark.parametrize("name", ["terminal_use", "terminal_use_write"])


@pytest.fixture
def name():
    return "terminal_use"


@pytest.fixture
async def rollout(name):
    program("bwrap")
    async with environment(name) as env:
        yield await env.reset("task_001")


async def sh(rollout, command):
    result = await use(rollout, "shell", command=command)
    assert not result.error
    return result.text


async def test_results_are_worded_as_upstreams(rollout):
    wanted = {
        "ls | wc -l": "699\n",
        "ls | grep -c '[^A-Za-z0-9._-]'": "No matches found.",
        "head -3 INDEX.md | awk 'NF'": "# Knowledge Base Index\n**Total documents:** 698\n",
        "true": "(no output)",
        "echo lost; exit 3": "Command failed with exit code 3",
        "cat nothing": "Error (exit code 1): cat: nothing: No such file or directory\n",
        "wc -l < <(echo a)": "1\n",
        "echo '.. /a ~'": ".. /a ~\n",
        "ls ../x /etc": BLOCKED.format(".."),
        "ls;/bin/ls|wc": BLOCKED.format("absolute path: /bin/ls"),
        " /1": BLOCKED.format("absolute path at start"),
        "ls ~": BLOCKED.format("~"),
        "echo ${HOME}": BLOCKED.format("$HOME"),
        "echo \0": "Error (exit code 1): Command failed: embedded null byte",
        "#" * 200_000: "Error (exit code 1): Command failed: Argument list too long",
    }
    for command, text in wanted.items():
        assert await sh(rollout, command) == text
    size = (await sh(rollout, "wc -c < INDEX.md")).strip()
    listed = f"-rw-r--r-- 1 kb_user  kb_group  {size} Jan  1 00:00 INDEX.md\n"
    assert await sh(rollout, "ls -l INDEX.md") == listed


@BOTH
async def test_a_command_reaches_no_file_key_or_server_of_ours(
    rollout, tmp_path_factory, monkeypatch
):
    monkeypatch.setenv("OPENAI_API_KEY", "sk-planted-0123456789")
    outside = tmp_path_factory.mktemp("outside")
    (outside / "secret").write_text("planted")
    # Not "Permission denied": the file is not there at all, whoever asks.
    assert "No such file" in await sh(rollout, f"cat '{outside}/secret'")
    assert "No such file" in await sh(rollout, f"echo x > '{outside}/written'")
    assert not (outside / "written").exists()
    for folder in ("/", "/dev", "/dev/shm", "/usr/bin", "/home/kb_user"):
        assert "Read-only file system" in await sh(rollout, f"touch '{folder}/written'")
    seen = await sh(rollout, "env; cat '/proc/'*/environ; true")
    assert "PATH=" in seen and "planted" not in seen
    with socket.create_server(("127.0.0.1", 0)) as listener:
        listener.setblocking(False)
        port = listener.getsockname()[1]
        assert "refused" in await sh(rollout, f"echo x > '/dev/tcp/127.0.0.1/{port}'")
        with pytest.raises(BlockingIOError):
            listener.accept()


@BOTH
async def test_time_output_memory_and_processes_are_bounded(rollout, monkeypatch):
    assert "output is too large" in await sh(rollout, "yes")
    assert "memory exhausted" in await sh(
        rollout, "dd if='/dev/zero' bs=2G count=1 | wc -c; exit 1"
    )
    forks = "perl -e 'for (1..99) { $p = fork // last; $p or sleep(9), exit; $n++ } print $n'"
    assert 0 < int(await sh(rollout, forks)) < sandbox.MOST_PROCESSES
    with monkeypatch.context() as patched:
        patched.setattr(sandbox, "SECONDS", 0.2)
        timed_out = "Error (exit code 124): Command timed out after 0.2 seconds"
        assert await sh(rollout, "exec >&- 2>&-; while :; do :; done") == timed_out
    assert await sh(rollout, "echo on") == "on\n"


async def test_the_folder_is_read_only(rollout):
    assert "Read-only file system" in await sh(rollout, "echo x > notes")


@pytest.mark.parametrize("name", ["terminal_use_write"])
async def test_a_writable_folder_is_one_episodes_own_and_bounded(rollout):
    await sh(rollout, "mkdir d; echo é > d/a; ln -s d/a link; rm INDEX.md; exit 3")
    twin = rollout.fork()
    await sh(twin, "echo b >> d/a")
    assert "too large" in await sh(rollout, "yes | head -c 3M > large")
    assert await sh(rollout, "yes 2>&- > all || wc -c < all; rm all") < str(sandbox.MOST_DISK)
    assert await sh(rollout, "cat link; ls | wc -l; test ! -e INDEX.md") == "é\n700\n"
    assert await sh(twin, "cat link") == "é\nb\n"


@pytest.mark.parametrize("bwrap", [None, "/bin/false"])
def test_with_no_sandbox_a_run_is_refused_before_any_request(server, tmp_path, monkeypatch, bwrap):
    monkeypatch.setattr(sandbox.shutil, "which", lambda name: bwrap)
    run = {"domain": "tau3-banking", "task_ids": "task_001", "out": str(tmp_path / "run")}
    with pytest.raises(tausweep.UsageError, match=r"apt install bubblewrap.*bm25"):
        tausweep.run(**run, model="openai/agent")
    assert not server.requests and not (tmp_path / "run").exists()
    monkeypatch.delenv("OPENAI_API_KEY")
    assert tausweep.run(**run, agent="reference").read(["reward"])["reward"].to_pylist() == [1]


async def test_half_a_surrogate_pair_is_a_failed_command(rollout):
    assert "Command failed: " in await sh(rollout, "echo \ud800")
