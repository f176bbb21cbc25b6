"""A domain of this edition, put together from the data folder."""

from collections.abc import Callable, Mapping, Sequence
from functools import cache, partial
from typing import Any

import orjson

from tausweep import Domain, Task, Tool, UsageError
from tausweep_domains.common.tools import Json
from tausweep_domains.tau3 import wording
from tausweep_domains.tau3.leaderboard.entries import leaderboard
from tausweep_domains.tau3.rules import RULES
from tausweep_domains.tau3.source import SOURCE
from tausweep_domains.tau3.tasks import read_task, read_tasks, select
from tausweep_domains.tau3.toolkit import Toolkit


def read_text(path: str) -> str:
    return SOURCE.read(path).decode()


def read_json(path: str) -> Any:
    return orjson.loads(SOURCE.read(path))


def published_domain(
    name: str,
    tools: Toolkit,
    tables: Callable[[], Mapping[str, Json]],
    *,
    policy: str | None = None,
    user_tools: Toolkit | None = None,
    tasks_file: str = "tasks.json",
    **more: Any,
) -> Domain:
    """`more` are further fields of `Domain`."""
    splits = read_json(f"{name}/split_tasks.json")
    judge = judge_prompts()
    domain: Domain = Domain(
        name=f"tau3-{name}",
        policy=policy or read_text(f"{name}/policy.md"),
        tools=_bound(tools, f"{name}/tools.json"),
        user_tools=_bound(user_tools, f"{name}/user_tools.json"),
        data=cache(tables),
        tasks={
            split: partial(_split, f"{name}/{tasks_file}", splits[split])
            for split in sorted(splits, key=lambda split: (split != "base", len(splits[split])))
        },
        rules=RULES,
        prompts=system_prompts(with_user_tools=user_tools is not None) | judge,
        read_tasks=lambda parsed: read_tasks(domain, parsed),
        provenance=SOURCE.provenance
        | {"judge_prompts": "published" if judge else "default", "leaderboard": leaderboard(name)},
        **more,
    )
    return domain


def _bound(tools: Toolkit | None, schemas: str) -> list[Tool]:
    return tools.bound_to(read_json(schemas)) if tools else []


def _split(path: str, ids: Sequence[str]) -> list[Task]:
    return [read_task(entry) for entry in select(SOURCE.read(path), set(ids))]


def system_prompts(*, with_user_tools: bool) -> dict[str, str]:
    suffix = "_tools" if with_user_tools else ""
    guidelines = read_text(f"user_simulator/simulation_guidelines{suffix}.md")
    return {
        "agent.system": wording.AGENT_FRAME.format(
            agent_instruction=wording.AGENT_INSTRUCTION, domain_policy="${policy}"
        ),
        "user.instruction_block": "${instruction}",
        "user.system": wording.USER_FRAME.format(
            global_user_sim_guidelines_with_persona=guidelines.replace("$", "$$"),
            instructions="${instruction_block}",
        ),
    }


def judge_prompts() -> dict[str, str]:
    """Empty, so that the engine's own serve, in a data folder that was made without them."""
    try:
        prompts = read_json("prompts.json")
    except UsageError as error:
        if isinstance(error.__context__, FileNotFoundError):
            return {}
        raise
    return {f"judge.{role}": text for role, text in prompts["judge"].items()}
