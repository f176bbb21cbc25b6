"""A run is copied from its mirror: into the cache to read it, or to a new folder to resume it."""

import re
import shutil
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path

import platformdirs
from filelock import FileLock
from xxhash import xxh3_64_hexdigest

from tausweep.errors import UsageError
from tausweep.store.mirror.remote import STORE_ERRORS, Remote
from tausweep.store.mirror.upload import created
from tausweep.store.parts import atomic_write
from tausweep.store.writer import check_is_free, free_path

_LOGS = re.compile(r"(errors|log)\.jsonl|journal/\d+\.log")
_IMMUTABLE = re.compile(r"tasks/[\w.-]+|episodes/[\w.-]+\.parquet")
_AT_ONCE = 8


class MirroredRun:
    """A mirror as it stood when it was opened, which may be while its run is being written."""

    def __init__(self, url: str) -> None:
        self._remote = remote = Remote(url)
        self.url = remote.url
        self.name = re.sub(r"[^\w.-]", "-", remote.root.rpartition("/")[2]).strip(".") or "run"
        try:
            self._sizes = remote.sizes()
            if "run.json" not in self._sizes:
                raise UsageError(
                    f"{self.url} has no run.json, so it is not a run: give the URL that "
                    "--mirror was given."
                )
            # In the reverse of the order of writing, so that nothing that is named is missing.
            self._record = remote.read("run.json")
            self._sizes |= remote.sizes("tasks")
        except STORE_ERRORS as error:
            raise remote.unusable(error) from None

    def cached(self) -> Path:
        """A local copy that is up to date. Each part is fetched once."""
        home = platformdirs.user_cache_path("tausweep", appauthor=False) / "mirrors"
        place = home / _key(self.url)
        # Its own folder for each run that the URL has held, so that their files never mix.
        folder = place / _key(str(created(self._record))) / self.name
        try:
            place.mkdir(parents=True, exist_ok=True)
            with FileLock(place / ".lock"):
                for other in place.iterdir():
                    if other.is_dir() and other != folder.parent:
                        shutil.rmtree(other, ignore_errors=True)
                for file in (*folder.glob("episodes/*"), *folder.glob("errors.jsonl")):
                    if file.relative_to(folder).as_posix() not in self._sizes:
                        file.unlink()
                self._copy(folder, self._sizes.keys() & {"errors.jsonl"})
        except OSError as error:
            raise self._unwritable(folder, error) from None
        return folder

    def copy_to(self, folder: Path) -> None:
        """All that `resume` needs, into a folder that holds no run."""
        try:
            self._copy(folder, filter(_LOGS.fullmatch, self._sizes))
        except OSError as error:
            raise self._unwritable(folder, error) from None

    def _copy(self, folder: Path, changing: Iterable[str]) -> None:
        lacking = [
            name
            for name, size in self._sizes.items()
            if _IMMUTABLE.fullmatch(name) and _size(folder / name) != size
        ]
        with ThreadPoolExecutor(_AT_ONCE) as pool:
            list(pool.map(partial(self._fetch, folder), [*lacking, *changing]))
        # Last, so that a copy that was cut short is not taken for a run.
        _save(folder, "run.json", self._record)

    def _fetch(self, folder: Path, name: str) -> None:
        try:
            data = self._remote.read(name)
        except STORE_ERRORS as error:
            raise self._remote.unusable(error) from None
        _save(folder, name, data)

    def _unwritable(self, folder: Path, error: OSError) -> UsageError:
        return UsageError(
            f"{self.url} cannot be copied to {folder} ({error.strerror}): make room there."
        )


@contextmanager
def restored(url: str, out: str | None) -> Iterator[Path]:
    """A new folder with the mirror's run. If the block fails, the command can be given again."""
    mirrored = MirroredRun(url)
    folder = Path(out).expanduser() if out else free_path(Path("runs", mirrored.name))
    check_is_free(folder)
    is_new = not folder.exists()
    try:
        mirrored.copy_to(folder)
        yield folder
    except BaseException:
        if is_new:
            shutil.rmtree(folder, ignore_errors=True)
        raise


def _save(folder: Path, name: str, data: bytes) -> None:
    (folder / name).parent.mkdir(parents=True, exist_ok=True)
    with atomic_write(folder, name) as draft:
        draft.write_bytes(data)


def _size(file: Path) -> int | None:
    with suppress(FileNotFoundError):
        return file.stat().st_size
    return None


def _key(text: str) -> str:
    return xxh3_64_hexdigest(text.encode(errors="replace"))
