"""The CPU that the base URL and the MCP server add to a request, with 500 episodes in flight.

One agent runs the replayed airline conversations three ways: through the view, with its model
behind the base URL, and with its tools behind MCP too. Its client is bare aiohttp in the same
process, whose CPU is counted as ours, so the figures are upper bounds.
"""

import json
import os
import tempfile
import time

import aiohttp
import orjson
from measuring import TASKS, options, serving

import tausweep
from tausweep import AgentView

EPISODES = 500
PROTOCOL = "2025-11-25"


class Agent:
    def __init__(self, *, mcp: bool) -> None:
        self.mcp = mcp

    async def __call__(self, view: AgentView) -> str:
        history = view.memory.setdefault("history", [{"role": "system", "content": view.policy}])
        history.append({"role": "user", "content": view.messages[-1].text})
        asked = {"model": view.model_name, "messages": history, "tools": list(view.tools)}
        headers = {
            "Authorization": f"Bearer {view.api_key}",
            "Content-Type": "application/json",
            "Accept": "application/json, text/event-stream",
            "MCP-Protocol-Version": PROTOCOL,
        }
        async with aiohttp.ClientSession(headers=headers, raise_for_status=True) as session:

            async def post(url: str, body: object) -> dict:
                async with session.post(url, data=orjson.dumps(body)) as reply:
                    return orjson.loads(await reply.read())

            while True:
                reply = await post(f"{view.base_url}/chat/completions", asked)
                history.append(message := reply["choices"][0]["message"])
                if not message.get("tool_calls"):
                    return message["content"]
                call = message["tool_calls"][0]
                name, arguments = call["function"]["name"], call["function"]["arguments"]
                if self.mcp:
                    params = {"name": name, "arguments": json.loads(arguments)}
                    rpc = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params}
                    text = (await post(view.mcp_url, rpc))["result"]["content"][0]["text"]
                else:
                    text = await view.call(name, arguments)
                history.append({"role": "tool", "tool_call_id": call["id"], "content": text})


async def through_the_view(view: AgentView) -> str:
    while (reply := await view.model(view.messages, view.tools)).tool_calls:
        await view.call(reply.tool_calls[0].name, reply.tool_calls[0].arguments)
    return reply.text


def trial(agent: object, **sweep: object) -> tuple[float, int, int]:
    """Return the CPU seconds, the agent's requests and its tool calls."""
    with tempfile.TemporaryDirectory() as out:
        began = time.process_time()
        run = tausweep.run(domain="airline", model="openai/gpt-4o", agent=agent, out=out, **sweep)
        cpu = time.process_time() - began
        if not run.complete:
            raise SystemExit(f"Some episodes were not scored: {run.errors()[0]['error']}")
        rows = run.episodes.select(["reward", "messages"]).to_pylist()
        requests = run.calls["by"].to_pylist().count("agent")
        calls = sum(message["role"] == "tool" for row in rows for message in row["messages"])
        print(
            f"{len(rows)} episodes, {run.record.launches[0].peak_in_flight} in flight, "
            f"{sum(row['reward'] for row in rows):.0f} passed, {cpu:.1f} s of CPU",
            flush=True,
        )
    return cpu, requests, calls


def main() -> None:
    with serving(options(__doc__).parse_args().provider, "--latency", 0.2) as server:
        os.environ.update(server.env)
        trial(Agent(mcp=True), num_tasks=2)  # This pays for the imports.
        sweep = {"trials": EPISODES // TASKS, "concurrency": EPISODES}
        agents = through_the_view, Agent(mcp=False), Agent(mcp=True)
        direct, proxied, both = (trial(agent, **sweep) for agent in agents)
    print(f"The base URL adds {1000 * (proxied[0] - direct[0]) / proxied[1]:.2f} ms to a request")
    print(f"MCP adds {1000 * (both[0] - proxied[0]) / both[2]:.2f} ms to a tool call")
    print(f"With both, an episode takes {both[0] / direct[0]:.1f}× the CPU")


if __name__ == "__main__":
    main()
