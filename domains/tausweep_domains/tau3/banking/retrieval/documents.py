"""The knowledge base, and how a search's hits are shown."""

from collections.abc import Iterable
from dataclasses import dataclass
from operator import itemgetter
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

Scores = NDArray[np.float64]
Hit = tuple[int, float]
"""A document's place in the knowledge base, and its score."""
Found = tuple[list[Hit], str]
"""A search's hits, and the text that follows them. This is what the journal holds."""


class Document(NamedTuple):
    id: str
    title: str
    content: str


@dataclass(frozen=True, eq=False)
class KnowledgeBase:
    """Documents in id order. It is hashed by identity, so that indexes can be cached under it."""

    documents: tuple[Document, ...]

    def listed(self, found: Found) -> str:
        """Return the text of a search's result. One join copies its long documents only once."""
        hits, ending = found
        parts: list[str] = []
        for rank, (place, score) in enumerate(hits, 1):
            name, title, content = self.documents[place]
            heading = f"{rank}. {title}\n   ID: {name}\n   Score: {score:.4f}\n   Content: "
            parts += ("\n", heading, content, "\n")
        return "".join([*parts[1:], ending])


def best(scores: Scores, count: int) -> list[Hit]:
    """The highest scores, with ties in document order."""
    cut, ranked = max(0, len(scores) - count), scores.copy()
    ranked.partition(cut)
    (places,) = (scores >= ranked[cut]).nonzero()
    hits = zip(places.tolist(), scores[places].tolist(), strict=True)
    return sorted(hits, key=itemgetter(1), reverse=True)[:count]


def quoted(documents: Iterable[Document]) -> str:
    """Documents as a policy holds them."""
    return "\n\n---\n\n".join(f"## {each.title}\n\n{each.content}" for each in documents)
