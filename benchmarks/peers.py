"""How to run each other harness on airline against a provider on loopback, once it is installed."""

import json
import os
import shutil
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

OFFLINE = {"LITELLM_LOCAL_MODEL_COST_MAP": "True", "HF_HUB_OFFLINE": "1"}
CONCURRENCY = 10


class Peer(NamedTuple):
    name: str
    command: Callable[[str, int], list[object]]
    """From the provider's URL and a number of episodes."""
    sizes: tuple[int, int]
    """Episodes in the short and the long run."""
    other_tasks: bool = False
    """Its tasks are not the recorded ones, so the provider deals recordings in turn."""


def program(variable: str, name: str) -> str | None:
    return os.environ.get(variable) or shutil.which(name)


def installed() -> list[Peer]:
    """Those on PATH, or named by TAU2, EVALSCOPE, INSPECT, and TAU_BENCH with TAU_BENCH_PYTHON."""
    found = []
    if checkout := os.environ.get("TAU_BENCH"):
        script = [os.environ.get("TAU_BENCH_PYTHON", "python3"), Path(checkout, "run.py").resolve()]
        found.append(Peer("τ-bench", lambda _, n: [*script, *_tau_bench(n)], (2, 22)))
    if tau2 := program("TAU2", "tau2"):
        found.append(Peer("τ²-bench", lambda _, n: [tau2, *_tau2(n)], (2, 22), True))
    if evalscope := program("EVALSCOPE", "evalscope"):
        found.append(Peer("EvalScope", lambda url, n: [evalscope, *_evalscope(url, n)], (2, 22)))
    if inspect := program("INSPECT", "inspect"):
        found.append(Peer("Inspect", lambda _, n: [inspect, *_inspect(n)], (1, 3), True))
    return found


def _tau_bench(episodes: int) -> list[object]:
    return [
        *("--env", "airline", "--model", "gpt-4o", "--model-provider", "openai"),
        *("--user-model", "gpt-4o", "--user-model-provider", "openai"),
        *("--end-index", episodes, "--max-concurrency", CONCURRENCY),
    ]


def _tau2(episodes: int) -> list[object]:
    return [
        *("run", "--domain", "airline", "--agent-llm", "gpt-4o", "--user-llm", "gpt-4o"),
        *("--num-tasks", episodes, "--max-concurrency", CONCURRENCY),
    ]


def _evalscope(url: str, episodes: int) -> list[object]:
    # Without `api_base`, its customer would go to a hosted service.
    customer = {"user_model": "gpt-4o", "api_key": "none", "api_base": url}
    dataset = {"tau_bench": {"subset_list": ["airline"], "extra_params": customer}}
    return [
        *("eval", "--model", "gpt-4o", "--eval-type", "openai_api", "--api-url", url),
        *("--api-key", "none", "--datasets", "tau_bench", "--dataset-args", json.dumps(dataset)),
        *("--limit", episodes, "--eval-batch-size", CONCURRENCY),
    ]


def _inspect(episodes: int) -> list[object]:
    return [
        *("eval", "inspect_evals/tau2_airline", "--model", "openai/gpt-4o", "-T", "shuffle=false"),
        *("--limit", episodes, "--max-connections", CONCURRENCY, "--display", "plain"),
        *("--ctl-server", "false", "--log-dir", "logs"),
    ]
