"""Running a model's command under bubblewrap. No other code in this package runs one.

The command sees the system's programs and one folder. It has no network and none of our
environment, and its time, memory, processes, disk and output are bounded.
"""

import os
import selectors
import shutil
import subprocess
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack
from threading import Event
from typing import IO, Any, NamedTuple

from tausweep import UsageError

SECONDS = 30.0
MOST_OUTPUT = 4 << 20
MOST_DISK = 16 << 20
MOST_MEMORY = 1 << 30
MOST_PROCESSES = 32

_FOLDER = "/home/kb_user/knowledge_base"
_NOBODY = 65534
# Not all of /usr: applications and their keys are often kept in /usr/src and /usr/local.
_SYSTEM = (
    *("/usr/bin", "/usr/lib", "/usr/lib64", "/usr/libexec", "/bin", "/lib", "/lib64"),
    *("/etc/alternatives", "/etc/ld.so.cache"),
)
# The dot on the report pipe tells a command that failed from a sandbox that never started.
_SCRIPT = """
ulimit -c 0 -v {kilobytes} -u {processes} || exit
echo 1000 2>/dev/null >/proc/self/oom_score_adj
{unpack}
printf . >&{report}
bash -c -- "$1" </dev/null {report}>&-
code=$?
{pack}
exit $code
"""


class Outcome(NamedTuple):
    code: int
    stdout: bytes
    stderr: bytes
    archive: bytes = b""
    """A tar of a writable folder, as the command left it."""


def run(command: str, folder: str | bytes, cancelled: Event | None = None) -> Outcome:
    """`folder` is a path to show read-only, or a tar to unpack into a writable one in memory."""
    with ExitStack() as stack:
        given = stack.enter_context(tempfile.TemporaryFile())
        if isinstance(folder, bytes):
            given.write(folder)
            given.seek(0)
        reading, writing = os.pipe()
        report = stack.enter_context(os.fdopen(reading, "rb", buffering=0))
        try:
            process = stack.enter_context(_start(command, folder, given, writing))
        finally:
            os.close(writing)
        stack.callback(process.kill)
        return _collect(process, report, cancelled or Event())


def check() -> None:
    """Raise `UsageError` unless a command can be run here."""
    _program()
    outcome = run("echo ready | grep -c ready", bytes(10240))
    if outcome.stdout != b"1\n":
        raise _unusable(outcome.stderr.decode(errors="replace"))


def _program() -> str:
    if found := shutil.which("bwrap"):
        return found
    raise _unusable("bwrap is not installed")


def _unusable(cause: str) -> UsageError:
    cause = cause.strip().partition("\n")[0]
    return UsageError(
        f"The shell tool needs a sandbox, and none works here ({cause}). Install bubblewrap 0.8 "
        "or later (`apt install bubblewrap`) on a Linux that allows user namespaces. Or give a "
        "--retrieval that has no shell: bm25, grep_only, openai_embeddings, qwen_embeddings, "
        "their _grep and _reranker forms, full_kb, golden_retrieval or no_knowledge."
    )


def _start(
    command: str, folder: str | bytes, given: IO[bytes], report: int
) -> subprocess.Popen[bytes]:
    writable = isinstance(folder, bytes)
    script = _SCRIPT.format(
        kilobytes=MOST_MEMORY >> 10,
        processes=MOST_PROCESSES,
        report=report,
        unpack="tar -xmf - 2>/dev/null" if writable else "",
        pack=f"tar --hard-dereference -cf - . >&{report} 2>/dev/null" if writable else "",
    )
    # The limit on processes does not bind root.
    user: dict[str, Any] = {"user": _NOBODY, "group": _NOBODY, "extra_groups": []}
    return subprocess.Popen(
        [_program(), *_options(folder), "bash", "-c", script, "bash", command],
        stdin=given,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        pass_fds=[report],
        cwd="/",
        env={"PATH": "/usr/bin:/bin", "LANG": "C.UTF-8"},
        start_new_session=True,  # it gets no terminal, and Ctrl-C does not become its result
        **(user if os.geteuid() == 0 else {}),
    )


def _options(folder: str | bytes) -> Iterator[str]:
    yield from ("--unshare-all", "--unshare-user", "--disable-userns", "--cap-drop", "ALL")
    yield from ("--die-with-parent", "--new-session", "--hostname", "sandbox")
    for path in _SYSTEM:
        yield from ("--ro-bind-try", path, path)
    yield from ("--proc", "/proc", "--dev", "/dev", "--remount-ro", "/dev")
    if isinstance(folder, bytes):
        yield from ("--size", str(MOST_DISK), "--tmpfs", _FOLDER)
    else:
        yield from ("--ro-bind", folder, _FOLDER)
    yield from ("--remount-ro", "/", "--chdir", _FOLDER, "--")


def _collect(process: subprocess.Popen[bytes], report: IO[bytes], cancelled: Event) -> Outcome:
    deadline = time.monotonic() + SECONDS
    stdout, stderr, reported = bytearray(), bytearray(), bytearray()
    with selectors.DefaultSelector() as selector:
        for pipe, read in ((process.stdout, stdout), (process.stderr, stderr), (report, reported)):
            assert pipe is not None
            selector.register(pipe, selectors.EVENT_READ, read)
        # bwrap holds the first two open until it exits.
        while selector.get_map():
            if time.monotonic() > deadline or cancelled.is_set():
                return Outcome(124, b"", b"Command timed out after %g seconds" % SECONDS)
            if len(stdout) + len(stderr) > MOST_OUTPUT or len(reported) > 2 * MOST_DISK:
                return Outcome(1, b"", b"Command stopped: its output is too large")
            for key, _ in selector.select(0.1):
                if chunk := os.read(key.fd, 1 << 16):
                    key.data.extend(chunk)
                else:
                    selector.unregister(key.fileobj)
    code = process.wait()
    if not reported or code < 0:
        raise _unusable(stderr.decode(errors="replace") if code >= 0 else "bwrap was killed")
    return Outcome(code, bytes(stdout), bytes(stderr), bytes(reported[1:]))
