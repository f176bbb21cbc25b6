"""The `KB_search` tools: BM25 or embeddings, then perhaps a reranker."""

import json
import time
from dataclasses import dataclass
from typing import Any

from tausweep import FetchContext, Message, ToolError
from tausweep_domains.tau3.banking.retrieval.bm25 import bm25_index
from tausweep_domains.tau3.banking.retrieval.dense import dense_index
from tausweep_domains.tau3.banking.retrieval.documents import Found, Hit, KnowledgeBase, best
from tausweep_domains.tau3.toolkit import no_attribute

_BLANK = "Empty or missing input for key 'query': cannot generate embedding from blank text."
_RATING_SCHEMA = {
    "properties": {"relevance_score": {"title": "Relevance Score", "type": "integer"}},
    "required": ["relevance_score"],
    "title": "RelevanceScore",
    "type": "object",
    "additionalProperties": False,
}
_RATING_FORMAT = {
    "type": "json_schema",
    "json_schema": {"schema": _RATING_SCHEMA, "name": "RelevanceScore", "strict": True},
}


@dataclass(frozen=True)
class Reranker:
    base: KnowledgeBase
    prompt: str
    """It has a `{}` for the query and one for the document."""
    min_score: float

    async def __call__(self, context: FetchContext, query: str, hits: list[Hit]) -> list[Hit]:
        prompts = [self.prompt.format(query, self.base.documents[at].content) for at, _ in hits]
        replies = await context.rerank(prompts, check=_rating, response_format=_RATING_FORMAT)
        pairs = zip(hits, replies, strict=True)
        rated = [(at, _rating(reply)) for (at, _), reply in pairs if reply]
        return sorted((hit for hit in rated if hit[1] >= self.min_score), key=lambda hit: -hit[1])


def _rating(reply: Message) -> int:
    try:
        return max(0, min(10, int(json.loads(reply.text)["relevance_score"])))
    except (ValueError, KeyError, TypeError, OverflowError, RecursionError):
        raise ValueError("it was not a JSON object with a relevance_score") from None


@dataclass(frozen=True)
class Search:
    base: KnowledgeBase
    top_k: int
    prefix: str | None = None
    """What goes before each text that is embedded. None searches with BM25."""
    reranker: Reranker | None = None

    async def __call__(self, context: FetchContext, query: Any, k: Any = None) -> Found:
        if query and not isinstance(query, str):
            raise ToolError(no_attribute(query, "strip"))
        blank = not (query and query.strip())
        if blank and self.prefix is not None:
            raise ToolError(_BLANK)
        if not isinstance(k, int | None):
            raise ToolError("slice indices must be integers or None or have an __index__ method")
        # An index is built before the clock starts, as the benchmark builds it before the run.
        if self.prefix is None:
            sparse, began = bm25_index(self.base), time.perf_counter()
            hits = [] if blank else best(sparse.scores(query), self.top_k)[:k]
        else:
            dense = dense_index(self.base, context.embedder, self.prefix)
            await dense.build(context)
            began = time.perf_counter()
            hits = best(await dense.scores(context, query), self.top_k)[:k]
        found = time.perf_counter()
        if self.reranker and hits:
            hits = await self.reranker(context, query, hits)
        retrieval, reranking = 1000 * (found - began), 1000 * (time.perf_counter() - found)
        timing = (
            f"\n\n[Timing: retrieval={retrieval:.0f}ms, reranking={reranking:.0f}ms, "
            f"total={retrieval + reranking:.0f}ms]"
        )
        return hits, timing if hits else f"No relevant documents found.{timing}"
