"""The journal has every reply from before its episode uses it until that episode is in Parquet.

A segment is a file of lines. Each is an `Entry` as a JSON array, a tab, and the reply's body.
"""

import os
import threading
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

import orjson

from tausweep.messages import Role

_ID = slice(2, 18)
"""Where a line has its episode's id."""
_RESERVE_BYTES = 1 << 20


class Entry(NamedTuple):
    """A new field goes last and has a default, or older lines would be paid for again."""

    episode_id: str
    generation: int
    """How often the episode had been restarted."""
    request: str
    """A hash of the request's body."""
    occurrence: int
    by: Role
    started: float
    queue_wait: float
    retry_wait: float
    latency: float
    attempts: int
    rate_limited: int
    timeouts: int
    cost: float | None
    discarded: bool
    first_token: float | None = None


def journal_line(entry: tuple[object, ...], body: bytes) -> bytes:
    """`entry` has the fields of `Entry`. Raw line breaks in JSON are only spacing."""
    return b"%b\t%b\n" % (orjson.dumps(entry), body.replace(b"\n", b" "))


def read_line(line: bytes) -> tuple[Entry, bytes]:
    head, _, body = line.partition(b"\t")
    return Entry(*orjson.loads(head)[: len(Entry._fields)]), body


def episode_of(line: bytes) -> str:
    return line[_ID].decode("ascii", "replace")


def whole_lines(file: Path) -> Iterator[bytes]:
    """A crash may have cut the last line short."""
    with file.open("rb") as lines:
        yield from (line for line in lines if line.endswith(b"\n"))


def _is_sound(line: bytes) -> bool:
    """A power cut may have left zeros, or parts of two lines run together."""
    try:
        return read_line(line)[0].episode_id == episode_of(line) and b"\0" not in line
    except (ValueError, TypeError, KeyError):
        return False


@dataclass(eq=False)
class _Segment:
    path: Path
    descriptor: int | None = None
    episodes: set[str] = field(default_factory=set)
    """The episodes that have a line here and are not yet in Parquet."""
    most: int = 0


class Journal:
    """`sync` and `release` belong to the disk's thread, and the rest to the event loop."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.failure: OSError | None = None
        self.loaded: dict[str, list[bytes]] = {}
        """The lines of earlier launches, by episode."""
        self.uncommitted: list[bytes] = []
        self._sealed = [_Segment(path) for path in sorted(folder.glob("*.log"))]
        self._number = max(
            (int(s.path.stem) for s in self._sealed if s.path.stem.isdigit()), default=0
        )
        self._numbering = threading.Lock()
        self._unwritten: list[bytes] = []
        # A crash while copying lines forward leaves them twice.
        for line in dict.fromkeys(self._read_sealed()):
            self.loaded.setdefault(episode_of(line), []).append(line)
        self._reserve = folder / "reserve"
        self._current = self._open()

    def _read_sealed(self) -> Iterator[bytes]:
        for segment in self._sealed:
            for line in filter(_is_sound, whole_lines(segment.path)):
                segment.episodes.add(episode_of(line))
                yield line
            segment.most = len(segment.episodes)

    def reserve_space(self) -> None:
        """Hold back room, so that replies to requests in flight are kept when the disk fills."""
        try:
            self._reserve.write_bytes(os.urandom(_RESERVE_BYTES))
        except OSError:
            _discard(self._reserve)

    def append(self, episode_id: str, line: bytes) -> None:
        """The line is safe from a crash after the next `commit`."""
        self.uncommitted.append(line)
        self._current.episodes.add(episode_id)

    def commit(self) -> None:
        """After a failure, `failure` is set, and the run must stop."""
        lines, self.uncommitted = self.uncommitted, []
        if not (data := bytearray().join(lines)):
            return
        try:
            _write(self._current, data)
        except OSError as error:
            self.fail(error)
            self._unwritten += reversed(lines[len(lines) - data.count(b"\n") :])
            self._rescue()

    def fail(self, error: OSError) -> None:
        self.failure = self.failure or error
        _discard(self._reserve)

    def _rescue(self) -> None:
        with suppress(OSError):
            self.rotate(force=True)  # the failed write may have left half a line
            while self._unwritten:
                _write(self._current, bytearray(self._unwritten[-1]))
                self._current.episodes.add(episode_of(self._unwritten.pop()))

    def rotate(self, *, force: bool = False) -> None:
        self.commit()
        if force or self._current.episodes:
            sealed, self._current = self._current, self._open()
            sealed.most = len(sealed.episodes)
            self._sealed.append(sealed)

    def sync(self) -> None:
        for segment in (*self._sealed, self._current):
            if segment.descriptor is not None:
                os.fsync(segment.descriptor)

    def release(self, stored: Iterable[str]) -> None:
        """Forget episodes that are safe in Parquet, and delete the segments that this empties."""
        stored, running = set(stored), self._current.episodes
        for segment in self._sealed.copy():
            segment.episodes -= stored
            # Copying waits until little is left, or each line would be copied many times over.
            # Episodes that are still running will soon empty the segment without it.
            if len(segment.episodes) * 4 <= segment.most and running.isdisjoint(segment.episodes):
                self._copy_forward(segment)
                _close(segment)
                segment.path.unlink(missing_ok=True)
                self._sealed.remove(segment)
            elif segment.descriptor is not None:
                os.fsync(segment.descriptor)
                _close(segment)

    def _copy_forward(self, segment: _Segment) -> None:
        if not segment.episodes:
            return
        kept = [line for line in whole_lines(segment.path) if episode_of(line) in segment.episodes]
        copy = self._open()
        copy.episodes, copy.most = segment.episodes, len(segment.episodes)
        try:
            _write(copy, bytearray().join(kept), sync=True)
        finally:
            _close(copy)
        self._sealed.append(copy)

    def close(self) -> None:
        _discard(self._reserve)
        self.commit()
        if self._unwritten:
            self._rescue()
        with suppress(OSError):
            self.sync()
        for segment in (*self._sealed, self._current):
            _close(segment)
        if not self._current.episodes:
            _discard(self._current.path)

    def _open(self) -> _Segment:
        with self._numbering:
            self._number += 1
            path = self.folder / f"{self._number:08d}.log"
        flags = os.O_WRONLY | os.O_CREAT | os.O_APPEND | getattr(os, "O_BINARY", 0)
        return _Segment(path, os.open(path, flags, 0o666))


def _write(segment: _Segment, data: bytearray, *, sync: bool = False) -> None:
    """After a failure, `data` holds only what was not written."""
    assert segment.descriptor is not None
    while data:
        del data[: os.write(segment.descriptor, data)]
    if sync:
        os.fsync(segment.descriptor)


def _discard(file: Path) -> None:
    """A folder that has turned read-only keeps the file, which does no harm."""
    with suppress(OSError):
        file.unlink()


def _close(segment: _Segment) -> None:
    if segment.descriptor is not None:
        descriptor, segment.descriptor = segment.descriptor, None
        os.close(descriptor)
