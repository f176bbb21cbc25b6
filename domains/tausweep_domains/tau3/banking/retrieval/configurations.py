"""The 20 retrieval configurations, by the benchmark's names."""

from collections.abc import Iterator
from itertools import product
from typing import NamedTuple

from tausweep_domains.common.tools import Json

DEFAULT = "alltools"
RERANKER: Json = {"model": "openai/gpt-5.2", "reasoning_effort": "low"}


class Embedder(NamedTuple):
    model: str
    prefix: str
    provider: str
    """How the policy names it."""


_OPENAI = Embedder("openai/text-embedding-3-large", "", "OpenAI API")
_QWEN = Embedder(
    "openrouter/qwen/qwen3-embedding-8b",
    "Instruct: Given a web search query, retrieve relevant passages that answer the query\nQuery:",
    "OpenRouter",
)


class Configuration(NamedTuple):
    template: str
    tools: tuple[str, ...] = ()
    embedder: Embedder | None = None
    reranks: bool = False
    writable: bool = False


def _searches() -> Iterator[tuple[str, Configuration]]:
    for kind, embedder in (("bm25", None), ("openai", _OPENAI), ("qwen", _QWEN)):
        for reranks, greps in product((False, True), repeat=2):
            name = kind + "_embeddings" * bool(embedder) + "_reranker" * reranks + "_grep" * greps
            template = f"classic_rag_{kind}" + ("" if greps else "_no_grep")
            tools = ("KB_search", "grep") if greps else ("KB_search",)
            yield name, Configuration(template, tools, embedder, reranks)


_ALL_TOOLS = ("KB_search_bm25", "KB_search_dense", "shell")
CONFIGURATIONS = {
    "alltools": Configuration("all_tools", _ALL_TOOLS, _OPENAI),
    "alltools-qwen": Configuration("all_tools", _ALL_TOOLS, _QWEN),
    "terminal_use": Configuration("agentic_search", ("shell",)),
    "terminal_use_write": Configuration("agentic_search_write", ("shell",), writable=True),
    **dict(_searches()),
    "grep_only": Configuration("grep_only", ("grep",)),
    "full_kb": Configuration("full_kb"),
    "golden_retrieval": Configuration("required_docs"),
    "no_knowledge": Configuration("no_knowledge"),
}
