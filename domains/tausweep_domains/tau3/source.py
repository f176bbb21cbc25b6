"""Where the edition's data comes from, and how upstream's files become the data folder."""

import json
from collections.abc import Mapping
from typing import Any

from tausweep import DataSource
from tausweep_domains.tau3.pins import COMMIT, PINS

_CODE = "src/tau2/"
_GZIPPED = ("airline/db.json", "retail/db.json", "telecom/tasks.json")
_TOOL_FILES = {
    "airline/tools.json": ("airline/tools.py", "airline/data_model.py"),
    "retail/tools.json": ("retail/tools.py",),
    "telecom/tools.json": ("telecom/tools.py",),
    "telecom/user_tools.json": ("telecom/user_tools.py", "telecom/user_data_model.py"),
}


def build(upstream: Mapping[str, bytes]) -> dict[str, bytes]:
    # Only an import needs the readers, and every run imports this module.
    from tausweep_domains.tau3.schemas import read_schemas
    from tausweep_domains.tau3.templates import read_judge_prompts, verify_built_ins

    code = {p.removeprefix(_CODE): text for p, text in upstream.items() if p.startswith(_CODE)}
    verify_built_ins(code)
    files = {_local_name(p): data for p, data in upstream.items() if not p.startswith(_CODE)}
    for name, paths in _TOOL_FILES.items():
        files[name] = json_file(read_schemas(*(code[f"domains/{path}"] for path in paths)))
    judge = read_judge_prompts(code["evaluator/evaluator_nl_assertions.py"])
    return files | {"prompts.json": json_file({"judge": judge})}


def _local_name(path: str) -> str:
    name = path.removeprefix("data/tau2/").removeprefix("domains/")
    return f"{name}.gz" if name in _GZIPPED else name


def json_file(value: Any) -> bytes:
    return f"{json.dumps(value, indent=2, ensure_ascii=False)}\n".encode()


SOURCE = DataSource("tau3", "sierra-research/tau2-bench", COMMIT, PINS, build)
