"""`tausweep report` on 100,000 episodes against 200: at most 3× as long, in under 500 MB.

    python benchmarks/report_scale.py [--episodes 100000] [--repeats 5]

Rows are the size of real ones (26 messages, 20 replies, about 14 kB) and are written as a run
writes them, 500 to a part. Every part has time-outs and flags, so none can be skipped.
"""

import argparse
import json
import os
import random
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

MOST_RATIO, MOST_MEGABYTES = 3.0, 500
PART_ROWS = 500
WORDS = [f"{word}{number}" for word in ("order", "seat", "card", "the") for number in range(12)]


def prose(draws: random.Random, characters: int) -> str:
    return " ".join(draws.choices(WORDS, k=characters // 6))


def body(draws: random.Random) -> dict[str, Any]:
    """All of a row but which episode it is."""
    now, passed = datetime.now(UTC), draws.random() < 0.45
    lookup = [{"id": "call", "name": "get_order", "arguments": prose(draws, 90)}]
    spoken = [
        {"role": role, "by": by, "content": prose(draws, size)}
        for role, by, size in [("user", "user", 130), ("assistant", "agent", 450)] * 7
    ]
    asked = [{"role": "assistant", "by": "agent", "tool_calls": lookup}] * 6
    results = [{"role": "tool", "by": "agent", "content": prose(draws, 1500)} for _ in asked]
    calls = [
        {
            "by": "user" if at % 3 == 0 else "agent", "started": now, "queue_wait": draws.random(),
            "retry_wait": 0.0, "latency": draws.random(), "attempts": 1, "rate_limited": 0,
            "timeouts": int(draws.random() < 0.002), "model": "model", "finish_reason": "stop",
            "input_tokens": draws.randrange(9000), "output_tokens": draws.randrange(300),
            "cost": draws.random() / 100, "spent": False, "message": at,
        }
        for at in range(20)
    ]  # fmt: skip
    return {
        "reward": float(passed), "stop": draws.choice(["user_stop", "transfer"]), "steps": 13,
        "flags": ["truncated"] * (draws.random() < 0.1), "departure": draws.random() < 0.01,
        "started": now, "duration": 20.0, "requests": 20, "unpriced_requests": 0, "cost": 0.1,
        "priced_cost": 0.1, "messages": spoken + asked + results, "calls": calls,
    }  # fmt: skip


def write_run(folder: Path, agents: int, tasks: int, trials: int) -> None:
    import pyarrow as pa

    from tausweep.store.parts import write_table
    from tausweep.store.record import Record, RoleConfig, Setup, SetupConfig, StoredTask, TaskSet
    from tausweep.store.schema import EPISODES

    draws = random.Random(0)
    stored = [
        StoredTask(
            id=str(at), hash=str(at), instruction=prose(draws, 600), actions=[], outputs=[],
            basis=["db"], writes=at % 4, noop_passes=at % 4 == 0, goal={},
        )
        for at in range(tasks)
    ]  # fmt: skip
    setups = [
        Setup(
            id=f"{at:016x}", task_ids=[task.id for task in stored], trials=trials,
            tasks_file="tasks/tasks.json", prompts_file="tasks/prompts.json",
            measured=SetupConfig(
                domain="shop", edition="one", split="test", label=f"agent-{at}", rules={},
                agent=RoleConfig(strategy="tool-calling", model=f"mock/{at}"), hashes={},
                user=RoleConfig(strategy="llm", model="mock/customer"),
            ),
        )
        for at in range(agents)
    ]  # fmt: skip
    (folder / "tasks").mkdir(parents=True)
    suite = TaskSet(domain="shop", split="test", tools=[], tasks=stored)
    (folder / "tasks" / "tasks.json").write_text(suite.model_dump_json())
    (folder / "run.json").write_text(
        Record(version="0", created="2030-01-01", setups=setups).model_dump_json()
    )
    bodies = pa.Table.from_pylist([body(draws) for _ in range(PART_ROWS)], EPISODES)
    plan = [(s.id, task.id, trial) for trial in range(trials) for s in setups for task in stored]
    for start in range(0, len(plan), PART_ROWS):
        episodes = plan[start : start + PART_ROWS]
        table = bodies.take(draws.sample(range(PART_ROWS), len(episodes)))
        keys = dict(zip(("setup", "task_id", "trial"), zip(*episodes, strict=True), strict=True))
        for name, values in (keys | {"episode_id": list(map(str, episodes))}).items():
            table = table.set_column(EPISODES.names.index(name), name, pa.array(values))
        write_table(folder, f"episodes/{start:08}.parquet", table)


def measure(folder: Path, *options: str) -> tuple[float, float, bytes]:
    """Seconds, peak megabytes and output of one `tausweep report`."""
    began = time.perf_counter()
    command = [sys.executable, "-m", "tausweep", "report", str(folder), *options]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
        assert process.stdout
        output = process.stdout.read()
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"report failed on {folder}")
    unit = 1 if sys.platform == "darwin" else 1024
    return time.perf_counter() - began, usage.ru_maxrss * unit / 1e6, output


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--episodes", type=int, default=100_000, help="a multiple of 1,000")
    parser.add_argument("--repeats", type=int, default=5)
    options = parser.parse_args()
    shapes = {"small": (1, 50, 4), "large": (options.episodes // 1000, 125, 8)}
    with tempfile.TemporaryDirectory() as scratch:
        folders = {name: Path(scratch, name) for name in shapes}
        # In another process, since a child's peak memory starts from its parent's.
        with ProcessPoolExecutor(1) as pool:
            for name, shape in shapes.items():
                pool.submit(write_run, folders[name], *shape).result()
        groups = json.loads(measure(folders["large"], "--json")[2])["groups"]
        if sum(group["episodes"] for group in groups) != options.episodes:
            sys.exit("the report did not count every episode")
        rounds = [[measure(folder) for folder in folders.values()] for _ in range(options.repeats)]
    small, large = (min(each[at][0] for each in rounds) for at in (0, 1))
    peak = max(each[1][1] for each in rounds)
    print(f"200 episodes: {small:.2f} s")
    print(f"{options.episodes:,} episodes in {len(groups)} groups: {large:.2f} s, {peak:.0f} MB")
    print(f"ratio {large / small:.2f} (at most {MOST_RATIO}); memory under {MOST_MEGABYTES} MB")
    return int(large / small > MOST_RATIO or peak >= MOST_MEGABYTES)


if __name__ == "__main__":
    sys.exit(main())
