"""From the flags of `tau2 run`, and LiteLLM's arguments among them, to those of `tausweep.run`."""

import os
import sys
from argparse import Namespace
from typing import Any

from tausweep import UsageError
from tausweep_domains.common.litellm_names import (
    PROVIDERS,
    endpoint,
    from_litellm,
    load_env,
    preset,
)

Table = dict[str, Any]

_PARAMETERS = {
    **{name: name for name in ("top_p", "max_tokens", "parallel_tool_calls")},
    "max_completion_tokens": "max_tokens",
}
_OF_THE_SERVER = {"api_base": "base_url", "base_url": "base_url", "extra_headers": "headers"}
# Upstream itself replaces the seed. The rest say how LiteLLM retries, and what it lets through.
_UNUSED = ("seed", "num_retries", "max_retries", "drop_params", "allowed_openai_params")


def run_options(args: Namespace) -> Table:
    load_env()
    name = args.domain.removesuffix("-workflow").removesuffix("_knowledge")
    endpoints: dict[str, Table] = {}
    models = {
        role: _model(role, vars(args)[f"{role}_llm"], vars(args)[f"{role}_llm_args"], endpoints)
        for role in ("agent", "user")
    }
    for provider, limit in args.provider_limit.items():
        for key, table in endpoints.items():
            if preset(provider) in (key, key.rpartition("-")[0]):
                table["concurrency"] = limit
    return {
        "domain": f"tau3-{name}",
        "policy": "workflow" if args.domain.endswith("-workflow") else "published",
        "retrieval": _retrieval(args, name),
        "split": _split(args, name),
        "task_ids": args.task_ids,
        "num_tasks": args.num_tasks,
        "trials": args.num_trials,
        "agent": "tool-calling",
        "model": models["agent"],
        "user_model": models["user"],
        "seed": args.seed,
        "max_steps": args.max_steps,
        "max_errors": args.max_errors,
        "concurrency": args.max_concurrency * max(args.workers, 1),
        "endpoints": {key: table for key, table in endpoints.items() if table},
    }


def _retrieval(args: Namespace, domain: str) -> Table:
    if domain == "banking":
        return {**args.retrieval_config_kwargs, "name": args.retrieval_config or "alltools"}
    if args.retrieval_config or args.retrieval_config_kwargs:
        print("--retrieval-config has no effect: only banking reads it.", file=sys.stderr)
    return {"name": "default"}


def _split(args: Namespace, domain: str) -> str:
    tasks = (args.task_set_name or args.domain).removesuffix("-workflow")
    if domain == "telecom" and tasks in ("telecom_small", "telecom_full"):
        return str(tasks.removeprefix("telecom_"))
    if tasks != args.domain.removesuffix("-workflow"):
        raise UsageError(
            f"--task-set-name {args.task_set_name} is no task set of {args.domain}: leave it out, "
            "or give a file of tasks to `tausweep run --tasks`."
        )
    return "base" if domain == "banking" else str(args.task_split_name)  # upstream ignores it too


def _model(role: str, llm: str, arguments: Table, endpoints: dict[str, Table]) -> Table:
    """The model as a sweep file has it. Its endpoint is added to `endpoints`."""
    given = {k: v for k, v in arguments.items() if v is not None and k not in _UNUSED}
    if provider := given.pop("custom_llm_provider", None):
        llm = f"{provider}/{llm.removeprefix(f'{provider}/')}"
    provider, slash, name = (llm if "/" in llm else from_litellm(llm)).partition("/")
    if not slash:
        raise UsageError(f"--{role}-llm {llm} names no provider: write it as PROVIDER/{llm}.")
    key = _add_endpoint(role, provider, given, endpoints)
    model: Table = {"model": f"{key}/{name.removeprefix('responses/')}"}
    if name.startswith("responses/"):
        model["api"] = "responses"
    # Arguments replace upstream's default, which is the edition's: 0, where a model takes it.
    if temperature := given.pop("temperature", "default"):
        model["temperature"] = temperature
    model |= {ours: given.pop(theirs) for theirs, ours in _PARAMETERS.items() if theirs in given}
    if isinstance(given.get("reasoning_effort"), str):
        model["reasoning_effort"] = given.pop("reasoning_effort").lower()
    if isinstance(given.get("extra_body"), dict):
        given |= given.pop("extra_body")
    return model | ({"extra": given} if given else {})


def _add_endpoint(role: str, provider: str, given: Table, endpoints: dict[str, Table]) -> str:
    """Take the client's arguments out of `given`, and return the endpoint's name."""
    own = {ours: given.pop(theirs) for theirs, ours in _OF_THE_SERVER.items() if theirs in given}
    if "api_key" in given:
        # Settings are stored with the run, so they only name the variable.
        own["key_env"] = f"TAU2_{role.upper()}_API_KEY"
        os.environ[own["key_env"]] = str(given.pop("api_key"))
    table, key = endpoint(provider, own.get("base_url")) | own, preset(provider)
    if own:
        # The other role, the judge and the embedder may use the provider's usual server.
        table |= {"preset": key} if provider in PROVIDERS else {}
        key = f"{key}-{role}"
    if "timeout" in given:
        table["timeout"] = given.pop("timeout")
    endpoints.setdefault(key, {}).update(table)
    return key
