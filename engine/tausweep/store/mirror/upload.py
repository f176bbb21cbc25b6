"""A copy of a run in an object store, kept up while the run is written."""

import json
import threading
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from tenacity import Retrying, retry_if_exception_type, stop_after_attempt, wait_random_exponential

from tausweep.errors import UsageError
from tausweep.store.mirror.remote import STORE_ERRORS, Remote, cause_of

_ATTEMPTS = 3
_REST_SECONDS = 30.0
"""This is the pause after a file's attempts have run out, before the next are made."""
_STALL_SECONDS, _CLOSE_SECONDS = 30.0, 600.0
"""Closing waits this long for any one file, and this long in all."""
_STALE_SEGMENTS = "stale segments"
"""This is queued like a file, and stands for the removal of the mirror's stale segments."""
_ORDER = ("tasks", "run.json", "episodes", "journal", "errors.jsonl", "log.jsonl", _STALE_SEGMENTS)
"""A file goes after those that it relies on, so the mirror is a readable run at every moment."""


class Mirror:
    """Make it before anything is written to a new run: the URL is refused if it holds a secret."""

    def __init__(self, url: str, folder: Path, notify: Callable[[str], None]) -> None:
        self._remote, self._folder, self._notify = Remote(url), folder, notify
        self.url = self._remote.url
        try:
            self._found = self._remote.sizes()
            self._check()
            self._try_writing()
        except STORE_ERRORS as error:
            refusal = self._remote.unusable(error)
            raise UsageError(f"{refusal} To go on without it, give --mirror none.") from None
        self._changed = threading.Condition()
        self._queued: set[str] = set()
        self._sending: str | None = None
        self._sent = 0
        self._closing = self._warned = False
        self._failure = "the store is too slow"
        # A daemon, so that a store that hangs cannot keep the process alive.
        self._thread = threading.Thread(target=self._work, name="tausweep-mirror", daemon=True)
        self._thread.start()

    def upload(self, name: str) -> None:
        """Queue a file by its path in the folder. For any thread; it never waits on the store."""
        with self._changed:
            self._queued.add(name)
            self._changed.notify_all()

    def catch_up(self) -> None:
        """Queue the files that the mirror lacked when it was opened."""
        for name in (*self._local("tasks/*"), "run.json", *self._local("episodes/*.parquet")):
            with suppress(FileNotFoundError):
                size = (self._folder / name).stat().st_size
                if name == "run.json" or self._found.get(name) != size:
                    self.upload(name)

    def close(self) -> None:
        """Call once the journal is closed. It waits for the store, but not for long."""
        for name in (*self._local("journal/*.log"), *self._local("*.jsonl"), _STALE_SEGMENTS):
            self.upload(name)
        with self._changed:
            self._closing = True
            self._changed.notify_all()
        with suppress(KeyboardInterrupt):
            self._wait()
        with self._changed:
            left = (self._queued | {self._sending}) - {None, _STALE_SEGMENTS}
            self._queued.clear()
        if left:
            self._notify(
                f"The mirror {self.url} is behind by {len(left)} of the run's files "
                f"({self._failure}). Nothing is lost here: `tausweep resume {self._folder}` "
                "brings it up to date."
            )

    def _wait(self) -> None:
        for _ in range(int(_CLOSE_SECONDS / _STALL_SECONDS)):
            before = self._sent
            self._thread.join(_STALL_SECONDS)
            if not self._thread.is_alive() or self._sent == before:
                return

    def _check(self) -> None:
        remote, record = self._remote, self._folder / "run.json"
        if remote.is_local and Path(remote.root).resolve().is_relative_to(self._folder.resolve()):
            raise UsageError(f"{self.url} is in the run's own folder: mirror it somewhere else.")
        if "run.json" not in self._found:
            # A run that was killed at its start may have left its tasks.
            if any(not name.startswith("tasks/") for name in self._found):
                raise UsageError(
                    f"{self.url} is not empty: give each run a place of its own, such as one "
                    "that ends in its name."
                )
            return
        if not record.exists() or created(record.read_bytes()) != created(remote.read("run.json")):
            raise UsageError(
                f"{self.url} already holds another run: go on with that one with "
                f"`tausweep resume {self.url}`, or choose another --mirror."
            )
        parts = {name for name in self._found if name.startswith("episodes/")}
        if parts - set(self._local("episodes/*")):
            raise UsageError(
                f"{self.url} has episodes that {self._folder} lacks, so going on here would store "
                f"them twice: go on with `tausweep resume {self.url}`, or choose another --mirror."
            )

    def _try_writing(self) -> None:
        self._remote.write(".writable", b"")
        with suppress(*STORE_ERRORS):  # a key that may write but not delete is enough
            self._remote.remove(".writable")

    def _local(self, pattern: str) -> list[str]:
        return [file.relative_to(self._folder).as_posix() for file in self._folder.glob(pattern)]

    def _work(self) -> None:
        retrying = Retrying(
            retry=retry_if_exception_type(STORE_ERRORS),
            stop=stop_after_attempt(_ATTEMPTS),
            wait=wait_random_exponential(0.2),
            reraise=True,
        )
        while name := self._next():
            last_chance = self._closing
            try:
                retrying(self._send, name)
                self._sent += 1
            except STORE_ERRORS as error:
                self._failure = cause_of(error)
                if last_chance:
                    return
                self._rest(name)

    def _next(self) -> str | None:
        with self._changed:
            self._sending = None
            self._changed.wait_for(lambda: self._queued or self._closing)
            self._sending = min(self._queued, key=_place, default=None)
            self._queued -= {self._sending}
            return self._sending

    def _rest(self, failed: str) -> None:
        if not self._warned and not self._closing:
            self._warned = True
            self._notify(
                f"The mirror {self.url} is failing ({self._failure}). The run goes on, and the "
                "mirror will catch up once it works."
            )
        with self._changed:
            self._queued.add(failed)
            self._changed.wait_for(lambda: self._closing, _REST_SECONDS)

    def _send(self, name: str) -> None:
        if name == _STALE_SEGMENTS:
            for stale in self._remote.sizes("journal").keys() - self._local("journal/*"):
                self._remote.remove(stale)
        elif (self._folder / name).exists():
            self._remote.write(name, (self._folder / name).read_bytes())


def created(record: bytes) -> str | None:
    """What tells one run from another, given its run.json."""
    try:
        return str(json.loads(record)["created"])
    except (ValueError, LookupError, TypeError, RecursionError):
        return None


def _place(name: str) -> tuple[int, str]:
    top = name.partition("/")[0]
    return _ORDER.index(top) if top in _ORDER else len(_ORDER), name
