"""A history of nightly runs: a run for each night, and `history.json`, which lists them.

It is a folder or an object store's URL.
"""

import threading
import time
import uuid
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Literal

import platformdirs
from filelock import FileLock, Timeout
from pydantic import BaseModel, ConfigDict, Field, ValidationError
from xxhash import xxh3_64_hexdigest

from tausweep.errors import UsageError
from tausweep.messages import Json
from tausweep.store.mirror.remote import STORE_ERRORS, Remote
from tausweep.store.reader import is_url

INDEX, PAGE = "history.json", "index.html"
_LEASE_SECONDS = 120


class Night(BaseModel):
    model_config = ConfigDict(extra="allow")

    name: str = Field(pattern=r"^[^./\\][^/\\]*$")
    """The folder of the night's run, in the history."""
    outcome: Literal["incomplete", "passed", "regressed", "accepted"] = "incomplete"
    regressed: list[str] = []
    """The ids of the setups that failed the gate."""
    gate: Json = {}
    """The options that it was judged with."""
    reference: str | None = None


class _Index(BaseModel):
    model_config = ConfigDict(extra="allow")

    format: Literal[1] = 1
    nights: list[Night]


class History:
    """`nights` are oldest first. `load_run(history.run_of(night))` opens one."""

    def __init__(self, location: str) -> None:
        url = location if is_url(location) else Path(location).expanduser().absolute().as_uri()
        self._remote = remote = Remote(url)
        self.is_local = remote.is_local
        self.location = remote.url if is_url(location) else str(Path(location).expanduser())
        self.workspace = Path(remote.root if is_url(location) else self.location)
        """Where nights are run. Those of an object store's history are mirrored from there."""
        if not self.is_local:
            home = platformdirs.user_state_path("tausweep", appauthor=False)
            self.workspace = home / "histories" / xxh3_64_hexdigest(remote.url.encode())
        self._read()

    @property
    def nights(self) -> list[Night]:
        return self._index.nights

    def run_of(self, night: Night) -> str:
        return self.place(night.name)

    def place(self, name: str) -> str:
        """The path or URL of a file or folder in the history."""
        if self.is_local:
            return str(self.workspace / name)
        base, mark, options = self.location.partition("?")
        return f"{base.rstrip('/')}/{name}{mark}{options}"

    def has_run(self, night: Night) -> bool:
        """The run is missing if the job was killed at its start, or the user has removed it."""
        with self._using():
            return self._remote.exists(f"{night.name}/run.json")

    def write(self, name: str, data: bytes) -> None:
        with self._using():
            self._remote.write(name, data)

    def save(self) -> None:
        self.write(INDEX, f"{self._index.model_dump_json(indent=2)}\n".encode())

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Admit one job at a time. `nights` are read again once the lock is held."""
        with ExitStack() as stack:
            with self._using():
                self.workspace.mkdir(parents=True, exist_ok=True)
                try:
                    stack.enter_context(FileLock(self.workspace / ".history.lock", blocking=False))
                except Timeout:
                    raise self._busy("wait for it to end") from None
                if not self.is_local:
                    stack.enter_context(self._leased())
            self._read()
            yield

    @contextmanager
    def _leased(self) -> Iterator[None]:
        """A store has no lock. Each job writes a lease and then looks for others, so of two that
        start together, at least one sees the other."""
        # A killed job's lease has its machine's name, so the next job there need not wait for it.
        machine = self.workspace / ".machine"
        if not machine.exists():
            machine.write_text(uuid.uuid4().hex)
        own, done = f"leases/{machine.read_text()}", threading.Event()

        def renew() -> None:
            while not done.wait(_LEASE_SECONDS / 6):
                with suppress(*STORE_ERRORS):
                    self._remote.write(own, b"")

        renewing = threading.Thread(target=renew, name="tausweep-lease", daemon=True)
        self._remote.write(own, b"")
        renewing.start()
        try:
            # The store's clock stamps every lease, so the machines' clocks need not agree.
            written = self._remote.times("leases")
            now = written.pop(own, time.time())
            if any(now - each < _LEASE_SECONDS for each in written.values()):
                raise self._busy("wait for it to end, or for two minutes if it was killed")
            yield
        finally:
            done.set()
            renewing.join(_LEASE_SECONDS)
            with suppress(*STORE_ERRORS):
                self._remote.remove(own)

    def _read(self) -> None:
        with self._using():
            self.exists = self._remote.exists(INDEX)
            stored = self._remote.read(INDEX) if self.exists else b'{"nights": []}'
        try:
            self._index = _Index.model_validate_json(stored.decode("utf-8-sig", "replace"))
        except ValidationError as error:
            first = error.errors()[0]
            cause = ": ".join(filter(None, (".".join(map(str, first["loc"])), first["msg"])))
            raise UsageError(
                f"{self.place(INDEX)} cannot be read ({cause}): restore it from a copy, or upgrade "
                "tausweep if a newer one wrote it."
            ) from None

    def _busy(self, remedy: str) -> UsageError:
        return UsageError(f"Another job is using the history {self.location}: {remedy}.")

    @contextmanager
    def _using(self) -> Iterator[None]:
        try:
            yield
        except STORE_ERRORS as error:
            raise self._remote.unusable(error, self.location) from None
