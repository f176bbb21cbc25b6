"""Okapi BM25 over an inverted index, with the constants and arithmetic of `rank-bm25`."""

import math
from collections import Counter, defaultdict
from functools import cache, lru_cache, reduce
from operator import add

import numpy as np

from tausweep_domains.tau3.banking.retrieval.documents import KnowledgeBase, Scores

_K1, _B, _EPSILON = 1.5, 0.75, 0.25
_ROWS_KEPT = 1024
"""Queries share most of their words, and a word's row takes 6 kB."""


class Bm25:
    def __init__(self, base: KnowledgeBase) -> None:
        texts = [document.content.lower().split() for document in base.documents]
        postings: dict[str, list[tuple[int, int]]] = defaultdict(list)
        for at, tokens in enumerate(texts):
            for token, count in Counter(tokens).items():
                postings[token].append((at, count))
        self._size = len(texts)
        held = [len(each) for each in postings.values()]
        idfs = [math.log(self._size - n + 0.5) - math.log(n + 0.5) for n in held]
        # `sum` rounds differently from Python 3.12 on.
        floor = _EPSILON * (reduce(add, idfs) / len(idfs))
        idf = np.repeat([floor if each < 0 else each for each in idfs], held)
        places, counts = np.array([pair for each in postings.values() for pair in each]).T
        lengths = np.array([len(tokens) for tokens in texts])
        damping = _K1 * (1 - _B + _B * lengths / lengths.mean())
        places, weights = places.copy(), idf * (counts * (_K1 + 1) / (counts + damping[places]))
        spans = zip(postings, held, np.cumsum(held).tolist(), strict=True)
        self._postings = {t: (places[end - n : end], weights[end - n : end]) for t, n, end in spans}
        self._row = lru_cache(_ROWS_KEPT)(self._weights)

    def scores(self, query: str) -> Scores:
        scores = np.zeros(self._size)
        # Adding in the order of the query's words rounds as `rank-bm25` does.
        for token in query.lower().split():
            if token in self._postings:
                scores += self._row(token)
        return scores

    def _weights(self, token: str) -> Scores:
        """What this word adds to each document's score."""
        row, (places, weights) = np.zeros(self._size), self._postings[token]
        row[places] = weights
        return row


@cache
def bm25_index(base: KnowledgeBase) -> Bm25:
    return Bm25(base)
