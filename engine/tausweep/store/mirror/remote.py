"""A run's files at a URL, on any file system that pyarrow knows."""

import re
import uuid
from contextlib import suppress
from urllib.parse import parse_qsl, quote

import pyarrow as pa
from pyarrow import fs

from tausweep.errors import UsageError
from tausweep.secret_patterns import POSSIBLE_SECRET_NAME

_PASSWORD = re.compile(r"://[^/@]*:[^@]*@")
_WHOLE_WRITES = {"s3", "gcs", "abfs"}
"""These stores show what was written only once it is complete, and have no cheap rename."""
_GCS_RETRY_SECONDS = 15
"""Arrow's own limit is 15 minutes, and it retries even missing credentials for that long."""

STORE_ERRORS = (OSError, pa.ArrowException)


class Remote:
    """Files are named by their path in the run. Methods raise one of `STORE_ERRORS`."""

    def __init__(self, url: str) -> None:
        self.url = url = url.strip()
        options = [name for name, _ in parse_qsl(url.partition("?")[2])]
        if _PASSWORD.search(url) or any(map(POSSIBLE_SECRET_NAME.search, options)):
            raise UsageError(
                "The store's URL holds credentials, which would be written to run.json and shown "
                "in reports: put them in the environment, as AWS_ACCESS_KEY_ID and "
                "AWS_SECRET_ACCESS_KEY for S3."
            )
        scheme, found, rest = url.partition("://")
        if not found:
            raise UsageError(
                f"{url} is not a URL: give one such as s3://bucket/run, gs://bucket/run or "
                "file:///folder/run."
            )
        if scheme.lower() in ("gs", "gcs") and "retry_limit_seconds" not in options:
            rest += f"{'&' if '?' in rest else '?'}retry_limit_seconds={_GCS_RETRY_SECONDS}"
        try:
            self._fs, root = fs.FileSystem.from_uri(
                f"{scheme.lower()}://{quote(rest, safe='/:@?&=%[]')}"
            )
        except (*STORE_ERRORS, ValueError, ImportError) as error:
            raise self.unusable(error) from None
        self.root: str = root.rstrip("/")
        self.is_local: bool = self._fs.type_name == "local"

    def unusable(self, error: Exception, name: str = "") -> UsageError:
        return UsageError(
            f"{name or self.url} cannot be used ({cause_of(error)}): check the URL, that its "
            "bucket or folder exists, and the store's credentials."
        )

    def sizes(self, folder: str = "") -> dict[str, int]:
        """The files that are there, leaving out hidden ones."""
        selector = fs.FileSelector(self._path(folder), allow_not_found=True, recursive=True)
        files = {
            info.path.removeprefix(f"{self.root}/"): info.size
            for info in self._fs.get_file_info(selector)
            if info.is_file
        }
        return {name: size for name, size in files.items() if "/." not in f"/{name}"}

    def times(self, folder: str) -> dict[str, float]:
        """When each file was written, in seconds by the store's clock."""
        found = self._fs.get_file_info(fs.FileSelector(self._path(folder), allow_not_found=True))
        return {f"{folder}/{each.base_name}": each.mtime_ns / 1e9 for each in found if each.is_file}

    def exists(self, name: str) -> bool:
        return bool(self._fs.get_file_info(self._path(name)).is_file)

    def read(self, name: str) -> bytes:
        with self._fs.open_input_stream(self._path(name), compression=None) as stream:
            return bytes(stream.read())

    def write(self, name: str, data: bytes) -> None:
        """The file appears whole or not at all."""
        target = self._path(name)
        if self._fs.type_name in _WHOLE_WRITES:
            self._put(target, data)
            return
        draft = self._path(f".{uuid.uuid4().hex}.draft")
        self._fs.create_dir(target.rpartition("/")[0])
        try:
            self._put(draft, data)
            self._fs.move(draft, target)
        except STORE_ERRORS:
            with suppress(*STORE_ERRORS):
                self._fs.delete_file(draft)
            raise

    def remove(self, name: str) -> None:
        self._fs.delete_file(self._path(name))

    def _put(self, path: str, data: bytes) -> None:
        with self._fs.open_output_stream(path, compression=None) as stream:
            stream.write(data)

    def _path(self, name: str) -> str:
        return f"{self.root}/{name}".rstrip("/")


def cause_of(error: Exception) -> str:
    return " ".join(str(error).split())[:300].rstrip(".")
