"""tausweep as an OpenEnv server, and groups of rollouts collected through OpenEnv's client.

    pip install openenv
    tausweep mock --domain hotel &
    python examples/training/openenv_adapter.py runs/groups

Replace `policy` with your model.
"""

import asyncio
import socket
import sys
from functools import partial
from typing import Any

import uvicorn
from openenv.core.env_server import Action, Environment, Observation, State, create_fastapi_app
from openenv.core.generic_client import GenericEnvClient

import tausweep

Json = dict[str, Any]
TASKS, GROUP, MOST_MESSAGES = 3, 4, 40


class Turn(Action):
    message: Json | None = None
    """The agent's message, or None to end the rollout at the trainer's limit."""


class Shown(Observation):
    messages: list[Json]
    """Only the new ones."""
    tools: list[Json] | None = None
    components: dict[str, float]


class Session(Environment):
    """OpenEnv makes one for each connection. They share `env`, and so its limits and budget."""

    SUPPORTS_CONCURRENT_SESSIONS = True

    def __init__(self, env: tausweep.Environment) -> None:
        super().__init__()
        self.env, self._state = env, State()

    def reset(self, seed: int | None = None, episode_id: str | None = None, **row: Any) -> Shown:
        self.rollout = self.env.reset_sync(row["task_id"], trial=seed or 0)
        self._state = State(episode_id=episode_id)
        return self._shown(self.rollout.chat, self.rollout.tools)

    def step(self, action: Turn, timeout_s: float | None = None, **_: Any) -> Shown:
        self._state.step_count += 1
        if action.message is None:
            self.rollout.cut_off()
            return self._shown([])
        return self._shown(self.rollout.step_sync(action.message))

    @property
    def state(self) -> State:
        return self._state

    def _shown(self, messages: list[Json], tools: list[Json] | None = None) -> Shown:
        now = self.rollout
        scored = {"done": now.done, "reward": now.reward, "components": now.components}
        return Shown(messages=messages, tools=tools, **scored)


def policy(task: tausweep.Task, trial: int, messages: list[Json]) -> Json:
    """A stand-in for a model. It copies the task's answer on even trials, and refuses on odd."""
    made = sum(message["role"] == "tool" for message in messages)
    if trial % 2:
        return {"role": "assistant", "content": "I am afraid that is not possible."}
    if made >= len(task.actions):
        return {"role": "assistant", "content": " ".join(["That is done.", *task.outputs])}
    function = {"name": task.actions[made].name, "arguments": dict(task.actions[made].arguments)}
    return {"role": "assistant", "tool_calls": [{"function": function}]}


async def play(url: str, task: tausweep.Task, trial: int) -> float:
    async with GenericEnvClient(base_url=url) as client:
        result = await client.reset(task_id=task.id, seed=trial)
        messages = result.observation["messages"]
        while not result.done:
            said = policy(task, trial, messages) if len(messages) < MOST_MESSAGES else None
            result = await client.step({"message": said})
            if said:
                messages += [said, *result.observation["messages"]]
        return result.reward


async def main(out: str) -> None:
    domain = tausweep.load_domain("hotel")
    async with tausweep.Environment(domain, user_model="mock/reference", out=out) as env:
        app = create_fastapi_app(partial(Session, env), Turn, Shown, TASKS * GROUP)
        server = uvicorn.Server(uvicorn.Config(app, log_level="warning"))
        with socket.create_server(("127.0.0.1", 0)) as listening:
            url = f"http://127.0.0.1:{listening.getsockname()[1]}"
            serving = asyncio.create_task(server.serve([listening]))
            for task in domain.split()[:TASKS]:
                rewards = await asyncio.gather(*(play(url, task, n) for n in range(GROUP)))
                print(f"task {task.id}: {rewards}")
            server.should_exit = True
            await serving


if __name__ == "__main__":
    asyncio.run(main(sys.argv[1]))
