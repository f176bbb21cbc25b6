"""Search by embeddings. The documents' vectors are cached on disk, by model and text."""

import asyncio
from contextlib import suppress
from functools import cache
from hashlib import sha256
from pathlib import Path
from uuid import uuid4

import numpy as np
import platformdirs
from numpy.typing import NDArray

from tausweep import FetchContext, UsageError
from tausweep_domains.tau3.banking.retrieval.documents import KnowledgeBase, Scores

_BATCH = 32
"""Texts in a request. As JSON, their 4,096 numbers each stay well within the limit on a reply."""

Vector = NDArray[np.float32]


class DenseIndex:
    def __init__(self, base: KnowledgeBase, embedder: str, prefix: str) -> None:
        self._prefix = prefix
        self._texts = [prefix + document.content for document in base.documents]
        self._folder = platformdirs.user_cache_path("tausweep") / "embeddings" / _hash(embedder)
        self._matrix: Scores | None = None
        self._locks: dict[asyncio.AbstractEventLoop, asyncio.Lock] = {}

    async def build(self, context: FetchContext) -> Scores:
        """The documents' unit vectors. The first episode to need them pays for those missing."""
        if self._matrix is None:
            async with self._locks.setdefault(asyncio.get_running_loop(), asyncio.Lock()):
                if self._matrix is None:
                    vectors: dict[str, Vector] = {}
                    for start in range(0, len(self._texts), _BATCH):
                        vectors |= await self._load(context, self._texts[start : start + _BATCH])
                    self._check_sizes({len(vector) for vector in vectors.values()})
                    self._matrix = _unit(np.array([vectors[text] for text in self._texts]))
                    self._locks = {}
        return self._matrix

    async def scores(self, context: FetchContext, query: str) -> Scores:
        matrix = await self.build(context)
        (vector,) = await context.embed([self._prefix + query])
        self._check_sizes({len(vector), matrix.shape[1]})
        # Unlike `@`, this starts no threads, and gives equal documents equal scores.
        cosines: Scores = np.einsum("ij,j->i", matrix, _unit(vector))
        return cosines

    async def _load(self, context: FetchContext, texts: list[str]) -> dict[str, Vector]:
        vectors = {}
        for text in texts:
            with suppress(OSError, ValueError, EOFError):
                vectors[text] = np.load(self._file(text))
        if missing := [text for text in texts if text not in vectors]:
            for text, vector in zip(missing, await context.embed(missing), strict=True):
                vectors[text] = vector
                self._save(text, vector)
        return vectors

    def _save(self, text: str, vector: Vector) -> None:
        """A cache that cannot be written costs the next run a few cents, and stops nothing."""
        with suppress(OSError):
            self._folder.mkdir(parents=True, exist_ok=True)
            draft = self._folder / f"draft-{uuid4().hex}.npy"
            np.save(draft, vector)
            draft.replace(self._file(text))

    def _file(self, text: str) -> Path:
        return self._folder / f"{_hash(text)}.npy"

    def _check_sizes(self, sizes: set[int]) -> None:
        if len(sizes) > 1:
            raise UsageError(
                f"The embedder's vectors are not of the size of those cached in {self._folder}: "
                "if its model has changed, delete that folder."
            )


def _hash(text: str) -> str:
    return sha256(text.encode()).hexdigest()[:32]


def _unit(vectors: Vector) -> Scores:
    wide = vectors.astype(np.float64)
    norms = np.linalg.norm(wide, axis=-1, keepdims=True)
    unit: Scores = wide / np.where(norms, norms, 1)
    return unit


@cache
def dense_index(base: KnowledgeBase, embedder: str, prefix: str) -> DenseIndex:
    return DenseIndex(base, embedder, prefix)
