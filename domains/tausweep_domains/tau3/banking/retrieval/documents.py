"""The knowledge base, and how a search's hits are shown."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

Scores = NDArray[np.float64]


class Document(NamedTuple):
    id: str
    title: str
    content: str


@dataclass(frozen=True, eq=False)
class KnowledgeBase:
    """Documents in id order. It is hashed by identity, so that indexes can be cached under it."""

    documents: tuple[Document, ...]

    def best(self, scores: Scores, count: int) -> "list[Hit]":
        """The highest scores, with ties in document order."""
        order = np.argsort(-scores, kind="stable")[:count].tolist()
        return [Hit(self.documents[at], float(scores[at])) for at in order]


class Hit(NamedTuple):
    document: Document
    score: float


def listed(hits: Iterable[Hit], otherwise: str, ending: str = "") -> str:
    """The documents are long, so they are copied once, by one join."""
    parts: list[str] = []
    for rank, ((name, title, content), score) in enumerate(hits, 1):
        heading = f"{rank}. {title}\n   ID: {name}\n   Score: {score:.4f}\n   Content: "
        parts += ("\n", heading, content, "\n")
    return "".join([*(parts[1:] or [otherwise]), ending])


def quoted(documents: Iterable[Document]) -> str:
    """Documents as a policy holds them."""
    return "\n\n---\n\n".join(f"## {each.title}\n\n{each.content}" for each in documents)
