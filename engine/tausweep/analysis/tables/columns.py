"""Columns of Parquet parts, as NumPy arrays.

Arrow's own `to_numpy`, like any Python value handed to it, imports pandas where that is
installed, which takes longer than a whole report.
"""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

STORED_ROLES = ("agent", "user", "judge", "retrieval")
UNMETERED = ("unmetered_agent", "unmetered_customer")
_READERS = 2

T = TypeVar("T")
Part = TypeVar("Part")


def each_part(parts: Iterable[Part], read: Callable[[Part], T], ahead: int = 64) -> Iterator[T]:
    """Read on other threads, at most this many parts ahead of the caller."""
    with ThreadPoolExecutor(_READERS) as pool:
        reading: deque[Future[T]] = deque()
        for part in parts:
            reading.append(pool.submit(read, part))
            if len(reading) > ahead:
                yield reading.popleft().result()
        yield from (future.result() for future in reading)


def roles_of(calls: pa.ChunkedArray) -> NDArray[np.int64]:
    """Give the role that made each call, as an index into `STORED_ROLES`."""
    by, names = codes(pc.struct_field(calls, "by"))
    return np.array(
        [STORED_ROLES.index(name) if name in STORED_ROLES else 0 for name in names], np.int64
    )[by]


def numbers(column: pa.Array | pa.ChunkedArray) -> NDArray[np.float64]:
    """Convert any numeric or boolean column, with NaN for null."""
    if len(column) == 0:
        return np.zeros(0)
    array = _whole(pc.cast(column, pa.float64(), safe=False))
    values = np.frombuffer(array.buffers()[1], np.float64, len(array), array.offset * 8)
    return np.where(numbers(array.is_null()), np.nan, values) if array.null_count else values


def codes(column: pa.Array | pa.ChunkedArray) -> tuple[NDArray[np.int64], list[str]]:
    """Convert a text column to indices into its distinct values. Null reads as "unknown"."""
    if len(column) == 0:
        return np.zeros(0, np.int64), []
    encoded = pc.dictionary_encode(_whole(column), null_encoding="encode")
    names = ["unknown" if name is None else name for name in encoded.dictionary.to_pylist()]
    return numbers(encoded.indices).astype(np.int64), names


def _whole(column: pa.Array | pa.ChunkedArray) -> pa.Array:
    return column.combine_chunks() if isinstance(column, pa.ChunkedArray) else column
