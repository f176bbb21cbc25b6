"""The `shell` tool: the benchmark's filter and wording, round our sandbox."""

import re
from dataclasses import dataclass
from threading import Event
from typing import Any

from tausweep import FetchContext, ToolError
from tausweep_domains.tau3.banking.retrieval import folder, sandbox
from tausweep_domains.tau3.banking.retrieval.documents import KnowledgeBase
from tausweep_domains.tau3.banking.retrieval.processes import in_thread

_LONGEST_COMMAND = 128 * 1024 - 1
"""Linux's limit on one argument, in bytes."""
_ABSOLUTE_PATH = re.compile(r"(?<![^\s;|&])/[a-zA-Z][^\s;|&]*")
_LONG_LISTING = re.compile(
    r"^([-dlrwxst@]+\s+\d+\s+)\S+\s+\S+\s+(\d+)\s+\w{3}\s+\d+\s+[\d:]+\s+(.*)$", re.MULTILINE
)


@dataclass(frozen=True)
class Shell:
    base: KnowledgeBase
    writable: bool

    async def __call__(self, context: FetchContext, command: Any) -> str:
        if not isinstance(command, str):
            raise ToolError(f"expected string or bytes-like object, got {type(command).__name__!r}")
        code, stdout, stderr = await self._result(context, command)
        if code == 0:
            return stdout or "(no output)"
        if stderr:
            return f"Error (exit code {code}): {stderr}"
        if code == 1 and "grep" in command:
            return "No matches found."
        return f"Command failed with exit code {code}"

    async def _result(self, context: FetchContext, command: str) -> tuple[int, str, str]:
        if name := _blocked(command):
            return (
                1,
                "",
                f"Error: Command blocked - contains '{name}' which could escape the sandbox",
            )
        try:
            if len(command.encode()) > _LONGEST_COMMAND:
                return 1, "", "Command failed: Argument list too long"
            if "\0" in command:
                return 1, "", "Command failed: embedded null byte"
            outcome = await self._run(context, command)
            return outcome.code, _shown(outcome.stdout), _shown(outcome.stderr)
        except UnicodeError as error:
            return 1, "", f"Command failed: {error}"

    async def _run(self, context: FetchContext, command: str) -> sandbox.Outcome:
        cancelled = Event()
        try:
            if self.writable:
                return await in_thread(self._run_writable, context, command, cancelled)
            return await in_thread(
                sandbox.run, command, folder.read_only_folder(self.base), cancelled
            )
        finally:
            cancelled.set()

    def _run_writable(
        self, context: FetchContext, command: str, cancelled: Event
    ) -> sandbox.Outcome:
        outcome = sandbox.run(command, folder.to_archive(self.base, context.state), cancelled)
        if outcome.archive:
            if (changes := folder.changes_in(self.base, outcome.archive)) is None:
                return sandbox.Outcome(1, b"", b"Command undone: the files it wrote are too large")
            context.state = changes
        return outcome


def _blocked(command: str) -> str | None:
    """What the benchmark's filter objects to. Models see it, but safety does not rest on it."""
    bare = re.sub(r'"[^"]*"', '""', re.sub(r"'[^']*'", '""', command))
    if ".." in bare:
        return ".."
    if path := _ABSOLUTE_PATH.search(bare):
        return f"absolute path: {path[0]}"
    if bare.lstrip().startswith("/"):
        return "absolute path at start"
    if "~" in bare:
        return "~"
    return "$HOME" if "$HOME" in bare or "${HOME}" in bare else None


def _shown(output: bytes) -> str:
    text = output.decode().replace("\r\n", "\n").replace("\r", "\n")
    return _LONG_LISTING.sub(r"\1kb_user  kb_group  \2 Jan  1 00:00 \3", text)
