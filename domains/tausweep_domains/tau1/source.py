"""Where the edition's data comes from, and how upstream's files become the data folder's."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from tausweep import DataSource
from tausweep_domains.common.python_files import read_schema, read_task_list, read_tool_order
from tausweep_domains.tau1.templates import read_prompts

TABLES = {
    "airline": ("flights", "reservations", "users"),
    "retail": ("orders", "products", "users"),
}
SPLITS = {"airline": ("test",), "retail": ("test", "train", "dev")}


def build(upstream: Mapping[str, bytes]) -> dict[str, bytes]:
    files = {
        "LICENSE": upstream["LICENSE"],
        "prompts.json": _indented(read_prompts(upstream)),
        "airline/recorded-gpt-4o.json.gz": upstream["historical_trajectories/gpt-4o-airline.json"],
    }
    for domain in TABLES:
        files |= {f"{domain}/{name}": file for name, file in _domain(upstream, domain).items()}
    return files


def _domain(upstream: Mapping[str, bytes], domain: str) -> dict[str, bytes]:
    def file(name: str) -> bytes:
        return upstream[f"tau_bench/envs/{domain}/{name}"]

    tables = {table: json.loads(file(f"data/{table}.json")) for table in TABLES[domain]}
    modules = read_tool_order(file("tools/__init__.py"))
    few_shot = f"few_shot_data/Mock{domain.title()}DomainEnv-few_shot.jsonl"
    files = {
        "policy.md": file("wiki.md"),
        "db.json.gz": json.dumps(tables, separators=(",", ":")).encode(),
        "tools.json": _indented([read_schema(file(f"tools/{module}.py")) for module in modules]),
        "few_shot.jsonl.gz": upstream[few_shot],
    }
    for split in SPLITS[domain]:
        files[f"tasks-{split}.json"] = _indented(read_task_list(file(f"tasks_{split}.py")))
    return files


def _indented(value: Any) -> bytes:
    return f"{json.dumps(value, indent=1, ensure_ascii=False)}\n".encode()


SOURCE = DataSource(
    name="tau1",
    repository="sierra-research/tau-bench",
    commit="59a200c6d575d595120f1cb70fea53cef0632f6b",
    pins=json.loads(Path(__file__).with_name("pins.json").read_bytes()),
    build=build,
)
