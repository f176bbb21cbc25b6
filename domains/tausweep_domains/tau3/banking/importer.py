"""How upstream's files become banking's data folder. Its Python files are read, and never run."""

import ast
import re
from collections.abc import Iterator, Mapping
from typing import Any

from tausweep_domains.common.python_files import assigned, definition
from tausweep_domains.common.tools import Json
from tausweep_domains.tau3.banking.source import CODE, DATA
from tausweep_domains.tau3.schemas import marked, schemas_in
from tausweep_domains.tau3.source import json_file

_RERANKER = "src/tau2/knowledge/postprocessors/pointwise_llm_reranker.py"
_PARAMETER = re.compile(r"^\s*(\w+) \((\w+)(, optional)?\): (.+)$", re.MULTILINE)

_SEARCH_TOOLS = {
    **dict.fromkeys(("no_knowledge", "full_kb", "golden_retrieval"), ()),
    **{
        f"{search}{reranker}{grep}": ("KB_search", "grep") if grep else ("KB_search",)
        for search in ("qwen_embeddings", "openai_embeddings", "bm25")
        for reranker in ("", "_reranker")
        for grep in ("", "_grep")
    },
    "grep_only": ("grep",),
    **dict.fromkeys(("terminal_use", "terminal_use_write"), ("shell",)),
    **dict.fromkeys(("alltools", "alltools-qwen"), ("KB_search_bm25", "KB_search_dense", "shell")),
}


def build(upstream: Mapping[str, bytes]) -> dict[str, bytes]:
    def folder(name: str) -> dict[str, str]:
        paths = sorted(path for path in upstream if path.startswith(f"{DATA}{name}/"))
        return {path.removeprefix(f"{DATA}{name}/"): upstream[path].decode() for path in paths}

    code, mixins = (ast.parse(upstream[CODE + f]) for f in ("tools.py", "retrieval_mixins.py"))
    agent, user = definition(code, "KnowledgeTools"), definition(code, "KnowledgeUserTools")
    ordinary = schemas_in(agent, code)
    search = {each["function"]["name"]: each for each in schemas_in(mixins, mixins)}
    rating = ast.literal_eval(
        assigned(ast.parse(upstream[_RERANKER]), "DEFAULT_POINTWISE_PROMPT")[0]
    )
    derived = {
        "task_files.json.gz": folder("tasks"),
        "document_files.json.gz": folder("documents"),
        "tools.json": {
            name: [search[tool] for tool in tools] + ordinary
            for name, tools in _SEARCH_TOOLS.items()
        },
        "user_tools.json": schemas_in(user, code),
        "discoverable_tools.json": [*_discoverable(agent, "agent"), *_discoverable(user, "user")],
        "requests.json": {"reranker": {"body": {"messages": [{"content": rating}]}}},
        "deposit_images.json": _literals(assigned(agent, "deposit_image_data")[0]),
    }
    return {
        "db.json.gz": upstream[f"{DATA}db.json"],
        **{f"prompts/{name}": text.encode() for name, text in folder("prompts").items()},
        **{name: json_file(value) for name, value in derived.items()},
    }


def _literals(node: ast.expr) -> Any:
    """A literal, without the entries of a dict that are worked out at each call."""
    if not isinstance(node, ast.Dict):
        return ast.literal_eval(node)
    entries = zip(node.keys, node.values, strict=True)
    return {_literals(k): _literals(v) for k, v in entries if k and not isinstance(v, ast.Call)}


def _discoverable(owner: ast.AST, by: str) -> Iterator[Json]:
    for method, decorator in marked(owner, "is_discoverable_tool"):
        description, _, rest = (ast.get_docstring(method) or "").partition("Args:\n")
        listed = _PARAMETER.findall(rest.partition("Returns:\n")[0])
        parameters: Json = {
            name: {"type": kind, "description": text.strip(), "required": not optional}
            for name, kind, optional, text in listed
        }
        for argument, default in zip(
            method.args.args[::-1], method.args.defaults[::-1], strict=False
        ):
            parameters[argument.arg]["default"] = ast.literal_eval(default)
        yield {
            "name": method.name,
            "by": by,
            "kind": ast.unparse(decorator.args[0]).removeprefix("ToolType.").lower(),
            "description": description.strip(),
            "parameters": parameters,
        }
