"""Banking under `bm25`: a search against `rank-bm25`, memory in flight, and CPU against τ³-bench.

Every harness gets the same scripted episodes from the provider in this file. The agent searches
once for each document that the task needs, and then both sides make the reference calls.
τ³-bench is measured if `tau2` is on PATH, or TAU2 names it.
"""

import asyncio
import json
import statistics
import sys
import tempfile
import time
from argparse import ArgumentParser
from collections import Counter
from collections.abc import Callable
from functools import cache, partial
from pathlib import Path

import numpy as np
import orjson
from aiohttp import web
from measuring import TAUSWEEP, Targets, measure, serving, spread
from peers import OFFLINE, program
from rank_bm25 import BM25Okapi

import tausweep
from tausweep_domains.tau3.banking.retrieval import knowledge_base
from tausweep_domains.tau3.banking.retrieval.bm25 import bm25_index
from tausweep_domains.tau3.banking.retrieval.documents import best

PROVIDER = [sys.executable, __file__]
US, UPSTREAM = "tausweep run", "τ³-bench"
OURS = ["run", "--domain", "tau3-banking", "--retrieval", "bm25", "--model", "openai/gpt-4.1"]
THEIRS = ["run", "--domain", "banking_knowledge", "--retrieval-config", "bm25"]
TASKS = tausweep.load_domain("tau3-banking").split("base")
ROUNDS, IN_FLIGHT, EPISODES = 3, 1000, 4000


def queries(task: tausweep.Task) -> list[str]:
    titles = {each.id: each.title for each in knowledge_base().documents}
    return [titles.get(name, name) for name in task.source["required_documents"]]


def script(task: tausweep.Task) -> dict[str, list[dict]]:
    """Each side's messages, in order."""

    def call(side: str, name: str, arguments: object) -> None:
        function = {"name": name, "arguments": json.dumps(arguments)}
        made = {"id": f"{side}_{len(lines[side])}", "type": "function", "function": function}
        lines[side].append({"content": None, "tool_calls": [made]})

    lines = {"agent": [{"content": "The greeting."}], "user": [{"content": task.id}]}
    for query in queries(task):
        call("agent", "KB_search", {"query": query})
    for action in task.actions:
        call(action.by, action.name, action.arguments)
        if action.by == "user":
            lines["agent"].append({"content": "Please do your part."})
            lines["user"].append({"content": "I have."})
    lines["agent"].append({"content": "Is that all?"})
    lines["user"].append({"content": "###STOP###"})
    return lines


async def serve(port: int, latency: float, lifetime: float) -> None:
    scripts, stats = {task.id: script(task) for task in TASKS}, Counter()

    @cache
    def customers_task(system: str) -> str | None:
        return next((task.id for task in TASKS if task.instruction in system), None)

    async def reply(request: web.Request) -> web.Response:
        body = orjson.loads(await request.read())
        messages = body["messages"]
        own = customers_task(messages[0]["content"])
        lines = scripts[own]["user"] if own else scripts[messages[2]["content"]]["agent"]
        line = lines[sum(each["role"] == "assistant" for each in messages)]
        stats.update(waiting=1)
        stats["peak_in_flight"] = max(stats["peak_in_flight"], stats["waiting"])
        del body, messages
        await asyncio.sleep(latency)
        stats.update(waiting=-1, served=1)
        finish = "tool_calls" if "tool_calls" in line else "stop"
        choice = {"index": 0, "message": {"role": "assistant", **line}, "finish_reason": finish}
        usage = {"prompt_tokens": request.content_length // 4, "completion_tokens": 30}
        head = {"id": "scripted", "object": "chat.completion", "model": "gpt-4.1-2025-04-14"}
        return web.json_response(head | {"choices": [choice], "usage": usage})

    async def show(request: web.Request) -> web.Response:
        return web.json_response(stats)

    app = web.Application(client_max_size=64 << 20)
    app.add_routes([web.post("/v1/chat/completions", reply), web.get("/stats", show)])
    await (runner := web.AppRunner(app, access_log=None)).setup()
    await web.TCPSite(runner, "127.0.0.1", port, backlog=4096).start()
    print(f"http://127.0.0.1:{runner.addresses[0][1]}/v1", flush=True)
    await asyncio.sleep(lifetime)


def search(targets: Targets) -> None:
    base, asked = knowledge_base(), sorted({query for task in TASKS for query in queries(task)})
    ours, theirs = bm25_index(base), BM25Okapi([d.content.lower().split() for d in base.documents])
    same = sum(np.array_equal(ours.scores(q), theirs.get_scores(q.lower().split())) for q in asked)
    targets.at_least("searches whose scores equal rank-bm25's, bit for bit", same, len(asked))

    def microseconds(find: Callable[[str], object]) -> float:
        began = time.process_time()
        for query in asked:
            find(query)
        return 1e6 * (time.process_time() - began) / len(asked)

    ratios = []
    for _ in range(ROUNDS):
        fast = microseconds(lambda query: best(ours.scores(query), 10))
        slow = microseconds(
            lambda query: theirs.get_top_n(query.lower().split(), base.documents, 10)
        )
        print(f"a search: {fast:.0f} µs, against {slow:.0f}")
        ratios.append(slow / fast)
    targets.at_least("rank-bm25's time for a search, times ours", statistics.median(ratios), 10)


def memory(targets: Targets) -> None:
    flags = [*OURS, "--judge", "none", "--trials", 21, "--concurrency", IN_FLIGHT, "--out", "run"]
    with serving(PROVIDER, "--latency", 2) as server:
        cost = measure([*TAUSWEEP, *flags], server.env)
        waiting = server.stats()["peak_in_flight"]
    targets.at_most(f"{IN_FLIGHT:,} in flight ({waiting:,} seen at once), MB", cost.megabytes, 1500)


def play(command: list[object], ids: list[str], trials: int) -> tuple[float, float]:
    """CPU seconds and requests, for episodes that must all pass."""
    with serving(PROVIDER) as server, tempfile.TemporaryDirectory() as folder:
        if native := command == TAUSWEEP:
            flags = [*OURS, "--task-ids", ",".join(ids), "--trials", trials, "--out", folder]
        else:
            flags = [*THEIRS, "--task-ids", *ids, "--num-trials", trials, "--save-to", folder]
        cost = measure([*command, *flags], server.env | OFFLINE)
        if native:
            rewards = tausweep.load_run(folder).read(["reward"])["reward"].to_pylist()
        else:
            played = orjson.loads(Path(folder, "results.json").read_bytes())["simulations"]
            rewards = [(each["reward_info"] or {}).get("reward") for each in played]
        if rewards != [1] * len(ids) * trials:
            raise SystemExit(f"{command} did not pass every episode: {Counter(rewards)}")
        return cost.cpu, server.stats()["served"]


def cpu(targets: Targets, every: int, repeats: int) -> None:
    """Each figure is that of a run less that of a single episode, which leaves out start-up."""
    ids = [task.id for task in TASKS if not task.judged][::every]
    harnesses = {US: (TAUSWEEP, EPISODES // len(ids))}
    if upstream := program("TAU2", "tau2"):
        harnesses[UPSTREAM] = [upstream], 1
    found: dict[str, list[float]] = {name: [] for name in harnesses}
    for _ in range(repeats):
        for name, (command, trials) in harnesses.items():
            (short, _), (long, requests) = play(command, ids[:1], 1), play(command, ids, trials)
            episodes = len(ids) * trials
            found[name].append(1000 * (long - short) / (episodes - 1))
            print(f"{name}: {requests / episodes:.1f} requests an episode", file=sys.stderr)
    for name, rounds in found.items():
        print(f"{name}: {spread(rounds, 1)} ms of CPU an episode")
    if upstream:
        ratios = [a / b for a, b in zip(found[UPSTREAM], found[US], strict=True)]
        targets.at_least("τ³-bench's CPU per episode, times ours", statistics.median(ratios), 100)
    else:
        print("τ³-bench was not measured: set TAU2 to the path of its command.")


def main() -> None:
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=("search", "memory", "cpu"), action="append")
    parser.add_argument("--every", type=int, default=1, help="time only every Nth task")
    parser.add_argument("--rounds", type=int, default=ROUNDS)
    provider = parser.add_argument_group("the provider, which the benchmark starts itself")
    provider.add_argument("--port", type=int)
    provider.add_argument("--lifetime", type=float, default=600)
    provider.add_argument("--latency", type=float, default=0)
    given, targets = parser.parse_args(), Targets()
    if given.port is not None:
        asyncio.run(serve(given.port, given.latency, given.lifetime))
        return
    parts = {"search": search, "memory": memory}
    parts["cpu"] = partial(cpu, every=given.every, repeats=given.rounds)
    for name in given.only or parts:
        parts[name](targets)
    sys.exit(targets.missed)


if __name__ == "__main__":
    main()
