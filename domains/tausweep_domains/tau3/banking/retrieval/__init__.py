"""Banking under each retrieval configuration: its policy, and its tools for the documents."""

import json
import re
from collections.abc import Awaitable, Callable
from dataclasses import replace
from functools import cache, partial
from hashlib import sha256
from typing import Annotated, Any

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from tausweep import Domain, FetchContext, Retrieval, Task, Tool, ToolError, UsageError
from tausweep_domains.common.tools import Json, bad_call
from tausweep_domains.tau3.banking.retrieval import sandbox
from tausweep_domains.tau3.banking.retrieval.configurations import (
    CONFIGURATIONS,
    DEFAULT,
    RERANKER,
    Configuration,
)
from tausweep_domains.tau3.banking.retrieval.documents import Document, Found, KnowledgeBase, quoted
from tausweep_domains.tau3.banking.retrieval.grep import Grep
from tausweep_domains.tau3.banking.retrieval.search import Reranker, Search
from tausweep_domains.tau3.banking.retrieval.shell import Shell
from tausweep_domains.tau3.banking.source import read_json, read_text

Fetch = Callable[..., Awaitable[Found | str]]

_OWNERS = {
    "KB_search": "KBSearchMixin",
    "KB_search_bm25": "KBSearchBm25AllToolsMixin",
    "KB_search_dense": "KBSearchDenseAllToolsMixin",
    "grep": "GrepMixin",
    "shell": "ShellMixin",
}
"""The classes that the benchmark names in argument errors."""


class Options(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True, defer_build=True)

    top_k: Annotated[int, Field(ge=1)] = 10
    grep_top_k: Annotated[int, Field(ge=1)] = 10
    case_sensitive: bool = False
    reranker_min_score: Annotated[float, Field(allow_inf_nan=False)] = 5


def with_retrieval(domain: Domain, name: str = DEFAULT, given: Json | None = None) -> Domain:
    configuration, options, base = CONFIGURATIONS[name], _options(given or {}), knowledge_base()
    models = {"reranker": RERANKER} if configuration.reranks else {}
    if configuration.embedder:
        models["embedder"] = {"model": configuration.embedder.model}
    retrieval = Retrieval(
        name=name,
        names=tuple(CONFIGURATIONS),
        vary=with_retrieval,
        options=options.model_dump(exclude_defaults=True),
        documents=sha256(json.dumps(base.documents).encode()).hexdigest()[:16],
        models=models,
        check=sandbox.check if "shell" in configuration.tools else None,
        policy_for=partial(_with_required, base) if name == "golden_retrieval" else None,
    )
    schemas = {each["function"]["name"]: each for each in read_json("tools.json")[name]}
    fetches = {tool: _fetch(tool, configuration, options, base) for tool in configuration.tools}
    own = [_tool(fetch, schemas[tool], base) for tool, fetch in fetches.items()]
    others = [tool for tool in domain.tools if tool.name not in _OWNERS]
    policy = _policy(configuration, base)
    return replace(domain, policy=policy, tools=own + others, retrieval=retrieval)


@cache
def knowledge_base() -> KnowledgeBase:
    read = map(json.loads, read_json("document_files.json.gz").values())
    return KnowledgeBase(tuple(sorted(Document(d["id"], d["title"], d["content"]) for d in read)))


def _options(given: Json) -> Options:
    try:
        return Options.model_validate(given)
    except ValidationError as error:
        fault = error.errors()[0]
        known = f"give one of {', '.join(Options.model_fields)}, embedder or reranker"
        remedy = known if fault["type"] == "extra_forbidden" else fault["msg"].lower()
        raise UsageError(f"The retrieval option {fault['loc'][0]} is refused: {remedy}.") from None


def _policy(configuration: Configuration, base: KnowledgeBase) -> str:
    policy = re.sub(
        r"\{\{component:(\w+)\}\}",
        lambda found: read_text(f"prompts/components/{found[1]}.md"),
        read_text(f"prompts/{configuration.template}.md"),
    )
    if embedder := configuration.embedder:
        policy = policy.replace(
            "{{all_tools_dense_instructions}}",
            f"The `KB_search_dense` tool uses **{embedder.provider}** with embedding model "
            f"`{embedder.model.rpartition('/')[2]}` for dense retrieval.",
        )
    return policy.replace("{{full_knowledge_base}}", quoted(base.documents))


def _with_required(base: KnowledgeBase, policy: str, task: Task) -> str:
    known = {each.id: each for each in base.documents} | {d.title: d for d in base.documents}
    wanted = (task.source or {}).get("required_documents") or ()
    text = quoted(known[name] for name in wanted if name in known)
    return policy.replace("{{required_documents}}", text or "(No documents provided)")


def _fetch(tool: str, configuration: Configuration, options: Options, base: KnowledgeBase) -> Fetch:
    if tool == "shell":
        return Shell(base, configuration.writable)
    if tool == "grep":
        return Grep(base, options.grep_top_k, options.case_sensitive)
    embedder = None if tool == "KB_search_bm25" else configuration.embedder
    reranks = configuration.reranks
    reranker = Reranker(base, _reranker_prompt(), options.reranker_min_score) if reranks else None
    search = Search(base, options.top_k, embedder.prefix if embedder else None, reranker)
    return search if tool == "KB_search" else partial(search, k=10)


def _reranker_prompt() -> str:
    """The data folder holds it as a sample request, whose query and document are taken out."""
    sample = read_json("requests.json")["reranker"]["body"]["messages"][0]["content"]
    return re.sub(r"(<start_(\w+)>\n).*?(\n<end_\2>)", r"\1{}\3", sample, flags=re.DOTALL)


def _tool(fetch: Fetch, schema: Json, base: KnowledgeBase) -> Tool:
    name, parameters = schema["function"]["name"], schema["function"]["parameters"]
    known, required = list(parameters["properties"]), parameters["required"]

    async def call(context: FetchContext, /, **arguments: Any) -> Found | str:
        if not set(required) <= arguments.keys() <= set(known):
            raise ToolError(bad_call(f"{_OWNERS[name]}.{name}()", known, required, arguments))
        return await fetch(context, **arguments)

    return Tool(call, published=schema, fetches=True, show=base.listed)
