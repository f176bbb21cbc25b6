"""The floor: bare aiohttp posting the recorded episodes' requests, which are built beforehand.

    python benchmarks/floor.py BASE_URL EPISODES CONCURRENCY

It parses each reply, and runs no tool, scores nothing and stores nothing.
"""

import asyncio
import sys
import time
from collections.abc import Iterator
from importlib.metadata import entry_points
from itertools import cycle, islice

import aiohttp
import orjson
import uvloop

import tausweep


def conversations() -> Iterator[list[bytes]]:
    """Each recording's request bodies, as the published harness sends them."""
    domain = tausweep.load_domain("airline")
    source = entry_points(group="tausweep.data")["tau1"].load()
    for number, entry in enumerate(orjson.loads(source.read("airline/recorded-gpt-4o.json.gz"))):
        brief = domain.task(str(entry["task_id"])).instruction
        block = domain.prompt("user.instruction_block", instruction=brief)
        heard = [
            {"role": "system", "content": domain.prompt("user.system", instruction_block=block)},
            {"role": "user", "content": domain.rules.greeting},
        ]
        history = [{k: v for k, v in each.items() if v is not None} for each in entry["traj"]]
        history[1]["content"] += f" (ref {number}.0)"
        bodies = []
        for length, message in enumerate(history):
            if message["role"] == "user":
                bodies.append({"messages": heard.copy()})
                heard.append({"role": "assistant", "content": message["content"]})
            elif message["role"] == "assistant":
                bodies.append(
                    {"messages": history[:length], "tools": list(domain.schemas["agent"])}
                )
                if "tool_calls" not in message:
                    heard.append({"role": "user", "content": message["content"]})
        yield [orjson.dumps({"model": "gpt-4o", **body}) for body in bodies]


async def main(url: str, episodes: int, concurrency: int) -> None:
    waiting = islice(cycle(list(conversations())), episodes)
    headers = {"Content-Type": "application/json", "Authorization": "Bearer none"}

    async def post_all(session: aiohttp.ClientSession) -> None:
        for bodies in waiting:
            for body in bodies:
                async with session.post(url, data=body, headers=headers) as reply:
                    assert orjson.loads(await reply.read())["choices"]

    async with aiohttp.ClientSession(connector=aiohttp.TCPConnector(limit=0)) as session:
        cpu, wall = time.process_time(), time.monotonic()
        await asyncio.gather(*[post_all(session) for _ in range(concurrency)])
        cpu, wall = time.process_time() - cpu, time.monotonic() - wall
    figures = {"cpu_ms_per_episode": 1000 * cpu / episodes, "episodes_per_s": episodes / wall}
    print(orjson.dumps(figures).decode())


if __name__ == "__main__":
    uvloop.run(main(f"{sys.argv[1]}/chat/completions", int(sys.argv[2]), int(sys.argv[3])))
