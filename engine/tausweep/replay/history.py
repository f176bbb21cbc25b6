"""This module rebuilds the agent's history from a stored episode, in Chat Completions form."""

import json
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import cached_property
from random import Random
from string import Template

import pyarrow as pa
import pyarrow.parquet as pq

from tausweep.episode.arguments import parse_arguments
from tausweep.episode.strategies.agents import few_shot_system
from tausweep.episode.strategies.registry import agent_strategy
from tausweep.episode.views import episode_seed, side_seed
from tausweep.errors import UsageError
from tausweep.messages import Json
from tausweep.plan import resolve
from tausweep.plan.fingerprint import prompts_hash
from tausweep.replay.stored import domain_of, task_from
from tausweep.store.moved import relocated
from tausweep.store.reader import Run
from tausweep.store.record import Setup
from tausweep.world.domain import Domain
from tausweep.world.task import Task

SYSTEMS_FILE = "system_prompts.parquet"
"""An imported run keeps here each system prompt that differs from its setup's."""
SYSTEMS = pa.schema([("episode_id", pa.string()), ("system", pa.large_string())])


class Histories:
    """This rebuilds the agent's history for any episode of one setup."""

    def __init__(self, run: Run, setup: Setup) -> None:
        self._run, self._setup = run, setup
        self._measured, self._prompts = setup.measured, run.prompts(setup)
        self._strategy = agent_strategy(setup.measured.agent.strategy)
        self.tools = [] if self._strategy.writes_text else run.suite(setup).tools

    def of(self, episode: Json) -> list[Json]:
        return [{"role": "system", "content": self._system(episode)}, *self._seen(episode)]

    def _seen(self, episode: Json) -> Iterator[Json]:
        for message in episode["messages"]:
            role, content, calls = message["role"], message["content"], message["tool_calls"]
            if message["by"] == "user":
                if role == "user" and not calls:
                    yield {"role": "user", "content": content}
            elif role == "tool":
                yield self._result(message)
            elif self._strategy.writes_text:
                yield {"role": role, "content": as_recorded(message)}
            elif calls:
                yield {"role": role, "content": content, "tool_calls": [*map(self._call, calls)]}
            else:
                yield {"role": role, "content": content}

    def _result(self, message: Json) -> Json:
        shown = as_recorded(message)
        if self._strategy.writes_text:
            return {"role": "user", "content": self._fill("agent.tool_output", observation=shown)}
        name = {"name": message["name"]} if self._measured.rules.get("name_tool_results") else {}
        return {"role": "tool", "tool_call_id": message["tool_call_id"], **name, "content": shown}

    def _call(self, call: Json) -> Json:
        text = call["arguments"]
        if self._measured.rules.get("reserialise_arguments") or not text.strip():
            parsed = parse_arguments(text)
            text = text if parsed is None else json.dumps(parsed)
        function = {"name": call["name"], "arguments": text}
        return {"id": call["id"], "type": "function", "function": function}

    def _system(self, episode: Json) -> str:
        measured = self._measured
        if recorded := self._recorded.get(episode["episode_id"]):
            return str(recorded.as_py())
        # An agent with no `api` ran in another harness, which sampled its own examples.
        if not self._strategy.uses_examples or measured.agent.api is None:
            return self._completed(self._prompts.agent_system, episode)
        seed = episode_seed(measured.seed, measured.domain, episode["task_id"], episode["trial"])
        policy = self._completed(self._prompts.policy, episode)
        return few_shot_system(self._fill, policy, self._examples, Random(side_seed("agent", seed)))

    def _completed(self, text: str, episode: Json) -> str:
        retrieval = self._domain.retrieval if self._measured.retrieval else None
        if retrieval and retrieval.policy_for:
            return retrieval.policy_for(text, self._tasks[episode["task_id"]])
        return text

    @cached_property
    def _domain(self) -> Domain:
        return domain_of(self._run, self._setup)

    @cached_property
    def _tasks(self) -> dict[str, Task]:
        return {each.id: task_from(each) for each in self._run.suite(self._setup).tasks}

    def _fill(self, name: str, **values: object) -> str:
        return Template(self._prompts.templates[name]).safe_substitute(values)

    @cached_property
    def _recorded(self) -> dict[str, pa.Scalar]:
        file = self._run.path / SYSTEMS_FILE
        if not file.exists():
            return {}
        table = pq.read_table(file, schema=SYSTEMS)
        return dict(zip(table["episode_id"].to_pylist(), table["system"], strict=True))

    @cached_property
    def _examples(self) -> Sequence[str]:
        """Find the few-shot examples. The run records only their hash, which identifies them."""
        domain, prompts = self._domain, self._prompts
        agents = relocated(self._run.record.settings, self._run).get("agents", ())
        files = {agent.get("examples") for agent in agents} | {None}
        for file in files:
            with suppress(UsageError):
                found = list(resolve.examples(file, domain))
                if prompts_hash(prompts, found) == self._measured.hashes["prompts"]:
                    return found
        where = ", ".join(sorted(file or "the domain's own" for file in files))
        raise UsageError(
            f"The few-shot examples of {self._measured.label} ({where}) are gone or have changed, "
            "so its system prompts cannot be rebuilt: put them back, or export another --agent."
        )


def as_recorded(message: Json) -> str | None:
    """A message's text as the model wrote it or, for a tool's result, as the model was shown it."""
    text: str | None = message["content"] if message["source"] is None else message["source"]
    return text
