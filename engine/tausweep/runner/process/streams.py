"""Output that a run can do without: a closed terminal or pipe must not end it."""

import errno
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stderr, redirect_stdout
from typing import Any, TextIO, cast

# Windows gives EINVAL for a closed pipe.
_NO_READER = (errno.EPIPE, errno.EIO, errno.EBADF, errno.ECONNRESET, errno.EINVAL)


class _Expendable:
    def __init__(self, stream: TextIO, *, holds_results: bool) -> None:
        self._stream, self._holds_results = stream, holds_results

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)

    def write(self, text: str) -> int:
        with self._or_discard():
            self._stream.write(text)
        return len(text)

    def flush(self) -> None:
        with self._or_discard():
            self._stream.flush()

    @contextmanager
    def _or_discard(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            if self._holds_results and error.errno not in _NO_READER:
                raise
            # Otherwise Python's flush at exit would fail too, and replace the exit status.
            with open(os.devnull, "wb") as nowhere:  # noqa: PTH123
                os.dup2(nowhere.fileno(), self._stream.fileno())


def expendable(stream: TextIO | None, *, holds_results: bool = False) -> TextIO:
    """Wrap a stream to drop what it cannot take. Results are dropped only if nobody reads them."""
    stream = stream or open(os.devnull, "w", encoding="utf-8")  # noqa: PTH123, SIM115
    return cast("TextIO", _Expendable(stream, holds_results=holds_results))


@contextmanager
def expendable_output() -> Iterator[None]:
    """This covers what users' own code prints, too."""
    out = expendable(sys.stdout, holds_results=True)
    with redirect_stdout(out), redirect_stderr(expendable(sys.stderr)):
        yield
        out.flush()
