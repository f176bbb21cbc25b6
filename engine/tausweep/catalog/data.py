"""This module downloads or imports each edition's published files, and checks them."""

import gzip
import hashlib
import json
import os
import shutil
import sys
import time
import zlib
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from importlib.metadata import entry_points
from pathlib import Path
from typing import Any

from tausweep.errors import UsageError
from tausweep.text import choose

GROUP = "tausweep.data"
UPSTREAM = "https://raw.githubusercontent.com"
MAX_FILE_BYTES = 64 << 20
SILENCE_SECONDS = 30.0
FILE_SECONDS = 600.0
_THREADS = 8

Files = Mapping[str, bytes]


@dataclass(frozen=True, eq=False)
class DataSource:
    """Where an edition's data comes from. Register one in the entry-point group `tausweep.data`."""

    name: str
    """The name is also its folder within the data folder."""
    repository: str
    """The repository is given as `owner/name` on GitHub."""
    commit: str
    pins: Mapping[str, str] = field(repr=False)
    """The SHA-256 of each upstream file that is needed, by its path in the repository."""
    build: Callable[[Files], Files] = field(repr=False)
    """It turns those files into the folder's. Names that end in `.gz` are gzipped later."""
    within: "DataSource | None" = field(default=None, kw_only=True)
    """The edition of which this is an optional part. `tau3-x` is kept in the folder `tau3/x`."""

    def read(self, relative_path: str) -> bytes:
        """Read a file of the edition, gunzipped. An absent edition is downloaded first."""
        if not is_present(self):
            fetch(self)
        path = folder_of(self) / relative_path
        try:
            return _unpacked(path)
        except (OSError, EOFError, ValueError, zlib.error) as error:
            problem = "missing" if isinstance(error, FileNotFoundError) else f"unreadable ({error})"
            raise UsageError(
                f"{path} is {problem}. Restore it with `tausweep data fetch {self.name} --force` "
                "or `tausweep data import CHECKOUT`."
            ) from None

    @property
    def provenance(self) -> dict[str, Any]:
        """This is the value to give as `Domain(provenance=…)`."""
        return {"repository": self.repository, "commit": self.commit, "checksums": dict(self.pins)}


def _unpacked(path: Path) -> bytes:
    content = path.read_bytes()
    if not content:
        raise ValueError("it is empty")
    if path.suffix == ".gz":
        return gzip.decompress(content)
    # Unlike gzip, text has no checksum of its own, but a cut file rarely still parses.
    text = content.decode()
    if path.suffix == ".json":
        json.loads(text)
    return content


def editions() -> list[str]:
    return sorted(entry_points(group=GROUP).names)


def load_source(edition: str) -> DataSource:
    source: DataSource = entry_points(group=GROUP)[choose("edition", edition, editions())].load()
    return source


def folder_of(source: DataSource) -> Path:
    if source.within:
        return folder_of(source.within) / source.name.removeprefix(f"{source.within.name}-")
    if chosen := os.environ.get("TAUSWEEP_DATA", "").strip():
        return Path(chosen).expanduser() / source.name
    import platformdirs

    return platformdirs.user_cache_path("tausweep", appauthor=False) / source.name


def is_present(source: DataSource) -> bool:
    try:
        return any(folder_of(source).iterdir())
    except OSError:
        return False


def fetch(source: DataSource, *, force: bool = False) -> bool:
    """Download the edition unless it is there, and say whether this call did."""
    if is_present(source) and not force:
        return False
    if source.within:
        fetch(source.within)
    with _writing(source):
        # Another process may have finished while this one waited for the lock.
        if is_present(source) and not force:
            return False
        print(f"Downloading the {source.name} data from {source.repository}...", file=sys.stderr)
        _install(source, _download_all(source))
    return True


def import_checkout(checkout: Path, sources: list[DataSource]) -> DataSource:
    """Build the folder of whichever edition `checkout` is a clone of."""
    source = _recognise(checkout, [each for each in sources if not each.within])
    import_source(checkout, source)
    return source


def import_source(checkout: Path, source: DataSource) -> None:
    files, problems = {}, defaultdict(list)
    for path in source.pins:
        try:
            files[path] = _from_checkout(source, checkout, path)
        except (OSError, ValueError) as error:
            problems[getattr(error, "strerror", None) or str(error)].append(path)
    if problems:
        listed = "; ".join(
            f"{_first_few(paths)} ({problem})" for problem, paths in problems.items()
        )
        raise UsageError(
            f"These files of {checkout} cannot be used: {listed}. Check out commit "
            f"{source.commit} of {source.repository}, with no local edits, and import again."
        )
    with _writing(source):
        _install(source, files)


def _recognise(checkout: Path, sources: list[DataSource]) -> DataSource:
    def share_found(source: DataSource) -> float:
        # Top-level files, such as LICENSE, are in any repository.
        return sum(os.path.isfile(checkout / p) for p in source.pins if "/" in p) / len(source.pins)  # noqa: PTH113

    best = max(sources, key=share_found)
    if not share_found(best):
        repositories = " or ".join(f"https://github.com/{each.repository}" for each in sources)
        problem = "holds no benchmark's files" if os.path.isdir(checkout) else "is not a folder"  # noqa: PTH112
        raise UsageError(f"{checkout} {problem}: give the top folder of a clone of {repositories}.")
    return best


def _from_checkout(source: DataSource, checkout: Path, path: str) -> bytes:
    with (checkout / path).open("rb") as file:
        content = file.read(MAX_FILE_BYTES)
    # git's autocrlf rewrites line endings on checkout.
    for candidate in (content, content.replace(b"\r\n", b"\n")):
        if _matches(source, path, candidate):
            return candidate
    raise ValueError("not the pinned version")


def _first_few(paths: list[str]) -> str:
    return " and ".join(paths[:10]) + (f" and {len(paths) - 10} more" if len(paths) > 10 else "")


def _matches(source: DataSource, path: str, content: bytes) -> bool:
    return hashlib.sha256(content).hexdigest() == source.pins[path]


def _download_all(source: DataSource) -> Files:
    from concurrent.futures import ThreadPoolExecutor, as_completed

    pool = ThreadPoolExecutor(_THREADS)
    try:
        paths = {pool.submit(_download, source, path): path for path in source.pins}
        files = {paths[done]: done.result() for done in as_completed(paths)}
    finally:
        pool.shutdown(wait=False, cancel_futures=True)
    return {path: files[path] for path in source.pins}


def _download(source: DataSource, path: str) -> bytes:
    from http.client import HTTPException
    from urllib.parse import quote

    host = os.environ.get("TAUSWEEP_DATA_URL", "").strip().rstrip("/") or UPSTREAM
    url = f"{host}/{source.repository}/{source.commit}/{quote(path)}"
    try:
        content = _get(url)
        if not _matches(source, path, content):
            raise ValueError("its SHA-256 checksum is not the pinned one")
    except (OSError, HTTPException, ValueError) as error:
        raise UsageError(
            f"Cannot download {url}: {error}. Try again, or clone "
            f"https://github.com/{source.repository} where there is a network, check out commit "
            f"{source.commit}, and run `tausweep data import CHECKOUT`."
        ) from None
    return content


def _get(url: str) -> bytes:
    from urllib.request import urlopen

    deadline = time.monotonic() + FILE_SECONDS
    content = bytearray()
    with urlopen(url, timeout=SILENCE_SECONDS) as reply:
        while chunk := reply.read1(1 << 16):
            content += chunk
            if len(content) > MAX_FILE_BYTES:
                raise ValueError(f"it is larger than {MAX_FILE_BYTES:,} bytes")
            if time.monotonic() > deadline:
                raise TimeoutError("timed out")
        if getattr(reply, "length", None):
            raise ValueError("the download was cut short")
    return bytes(content)


@contextmanager
def _writing(source: DataSource) -> Iterator[None]:
    """Hold the edition's lock, which the system releases if the process dies."""
    from filelock import FileLock

    root = folder_of(source).parent
    try:
        root.mkdir(parents=True, exist_ok=True)
        with FileLock(root / f".{source.name}.lock"):
            yield
    except OSError as error:
        raise UsageError(
            f"Cannot write the {source.name} data to {root} ({error.strerror or error}). "
            "Set TAUSWEEP_DATA to a folder that can be written, or to one that has the data."
        ) from None


def _install(source: DataSource, upstream: Files) -> None:
    folder = folder_of(source)
    staging = folder.with_name(f".{source.name}.partial")
    files = source.build(upstream)
    shutil.rmtree(staging, ignore_errors=True)
    try:
        for name, content in files.items():
            _write(staging / name, content)
        if is_present(source):
            # Files are replaced one by one, so that readers miss none and a user's own survive.
            for name in files:
                (folder / name).parent.mkdir(parents=True, exist_ok=True)
                (staging / name).replace(folder / name)
        else:
            if folder.is_dir():
                folder.rmdir()
            staging.rename(folder)
    finally:
        shutil.rmtree(staging, ignore_errors=True)


def _write(path: Path, content: bytes) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("wb") as file:
        file.write(gzip.compress(content, 6, mtime=0) if path.suffix == ".gz" else content)
        file.flush()
        os.fsync(file.fileno())
