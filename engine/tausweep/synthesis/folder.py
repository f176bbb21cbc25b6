"""The folder beside the output, which holds all that drafting has paid for."""

import json
import secrets
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

from filelock import FileLock, Timeout

from tausweep.errors import UsageError
from tausweep.messages import Json
from tausweep.runner.job.call_log import CallLog
from tausweep.store.journal import Journal, read_line
from tausweep.store.parts import atomic_write
from tausweep.text import json_bytes

_SETTINGS, _OUTCOME = "drafting.json", "outcome"


class Outcome(NamedTuple):
    """This is what became of a draft. It is journalled, so that no launch decides it again."""

    number: int
    writes: list[str]
    dropped_by: str | None
    reason: str | None
    solver: str | None
    task: str | None
    """The task, as a line of a task file."""


def journal_outcome(calls: CallLog, outcome: Outcome) -> None:
    calls.keep_result((0, _OUTCOME, 0), json_bytes(outcome._asdict()))


def journalled_outcomes(journal: Journal) -> list[Outcome]:
    entries = (read_line(line) for lines in journal.loaded.values() for line in lines)
    found = [(entry.started, body) for entry, body in entries if entry.request == _OUTCOME]
    outcomes = []
    for _, body in sorted(found):
        with suppress(ValueError, TypeError):  # The draft is decided again, from its replies.
            outcomes.append(Outcome(**json.loads(body)))
    return outcomes


class Folder:
    def __init__(self, out: Path) -> None:
        self.path = out.parent / f"{out.name}.drafts"

    @contextmanager
    def opened(self) -> Iterator[Journal]:
        try:
            if any(self.path.glob("*")) and not (self.path / "journal").is_dir():
                raise UsageError(f"{self.path} holds other files: choose another --out.")
            (self.path / "journal").mkdir(parents=True, exist_ok=True)
            lock = FileLock(self.path / ".lock", blocking=False)
            with lock, closing(Journal(self.path / "journal")) as journal:
                yield journal
        except Timeout:
            raise UsageError(
                f"Another process is drafting in {self.path}: wait for it to end, or stop it first."
            ) from None
        except OSError as error:
            raise UsageError(
                f"Cannot write {self.path} ({error.strerror}): fix that, or choose another --out."
            ) from None

    def pin_settings(self, wanted: Json, *, begun: bool) -> Json:
        """Store what the drafts depend on or, once some are paid for, refuse to change it.

        A seed of None takes the stored one, or else a random one.
        """
        settings = self._unchanged(wanted) if begun else wanted
        if settings["--seed"] is None:
            settings["--seed"] = secrets.randbits(48)
        self.write(_SETTINGS, json.dumps(settings, indent=2) + "\n")
        return settings

    def _unchanged(self, wanted: Json) -> Json:
        file = self.path / _SETTINGS
        try:
            stored = dict(json.loads(file.read_bytes()))
            stored["--seed"] = int(stored["--seed"])
        except (FileNotFoundError, ValueError, TypeError, KeyError):
            raise UsageError(
                f"{file} is missing or damaged: restore it, or choose another --out."
            ) from None
        for name, value in wanted.items():
            if value != (before := stored.get(name)) and (name, value) != ("--seed", None):
                was = f"with {name} {before}" if before is not None else f"with no {name}"
                was = was if name.startswith("--") else f"before the domain's {name} changed"
                raise UsageError(
                    f"The drafts in {self.path} were begun {was}: go back to that, or choose "
                    "another --out."
                )
        return stored

    def write(self, name: str, text: str) -> None:
        with atomic_write(self.path, name) as file:
            file.write_bytes(text.encode())
