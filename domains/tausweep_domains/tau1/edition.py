"""The edition's rules, and a domain put together from the data folder."""

import json
from collections.abc import Sequence
from functools import cache, partial
from typing import Any

import orjson

from tausweep import Disguise, Domain, Rules, Task, Tool
from tausweep_domains.tau1.canonical import canonical
from tausweep_domains.tau1.published_scores import published_scores
from tausweep_domains.tau1.source import SOURCE, SPLITS
from tausweep_domains.tau1.tasks import read_task, read_tasks
from tausweep_domains.tau1.toolbox import as_published


def published_domain(name: str, tools: Sequence[Tool], disguise: Disguise) -> Domain:
    prompts = _prompts()
    return Domain(
        name=name,
        policy=SOURCE.read(f"{name}/policy.md").decode(),
        tools=as_published(name, tools, json.loads(SOURCE.read(f"{name}/tools.json"))),
        data=cache(partial(_tables, name)),
        tasks={split: partial(_split, name, split) for split in SPLITS[name]},
        rules=_rules(prompts["user.greeting"]),
        canonical=canonical,
        prompts=prompts,
        examples=cache(partial(_examples, name)),
        read_tasks=read_tasks,
        provenance=SOURCE.provenance | {"published": published_scores(name)},
        disguise=disguise,
    )


def _rules(greeting: str) -> Rules:
    return Rules(
        edition="tau1",
        greeting=greeting,
        max_steps=30,
        run_all_calls=False,
        relay_blank=True,
        respond_tool="respond",
        unknown_tool="Unknown action {name}",
        catch_all=True,
        user_model="openai/gpt-4o",
        judge_model="openai/gpt-4o-2024-08-06",
    )


def _prompts() -> dict[str, str]:
    return {
        f"{group}.{name}": prompt if isinstance(prompt, str) else json.dumps(prompt)
        for group, prompts in json.loads(SOURCE.read("prompts.json")).items()
        for name, prompt in prompts.items()
    }


def _tables(name: str) -> Any:
    return orjson.loads(SOURCE.read(f"{name}/db.json.gz"))


def _split(name: str, split: str) -> list[Task]:
    entries = json.loads(SOURCE.read(f"{name}/tasks-{split}.json"))
    return [read_task(str(position), entry) for position, entry in enumerate(entries)]


def _examples(name: str) -> list[str]:
    lines = SOURCE.read(f"{name}/few_shot.jsonl.gz").splitlines()
    return [json.loads(line)["messages_display"] for line in lines if line.strip()]
