"""Run folders written straight from the schema, with outcomes chosen by the test."""

import hashlib
import json
from datetime import UTC, datetime, timedelta

import pyarrow as pa
import pyarrow.parquet as pq

from tausweep.store.record import (
    LaunchRecord,
    Prompts,
    Record,
    Setup,
    SetupConfig,
    StoredTask,
    TaskSet,
)
from tausweep.store.schema import EPISODES

START = datetime(2030, 1, 1, tzinfo=UTC)


def digest(value):
    return hashlib.sha256(repr(value).encode()).hexdigest()[:16]


def call(by="agent", at=0.0, **fields):
    return {
        "by": by, "started": START + timedelta(seconds=at), "queue_wait": 0.0, "retry_wait": 0.0,
        "latency": 1.0, "attempts": 1, "rate_limited": 0, "timeouts": 0, "model": "m-2030",
        "input_tokens": 1000, "cached_tokens": 0, "output_tokens": 50, "cost": 0.125,
        "spent": False,
    } | fields  # fmt: skip


def group(outcomes, *, episode=None, task=None, setup=None, model="openai/m", **measured):
    """`outcomes` has a word per task and a letter per trial: 1 passes, 0 fails, . is missing.

    `episode(task, trial)` and `task(task)` give fields to override, by position.
    """
    words = outcomes.split()
    defaults = {
        "domain": "shop", "edition": "first", "split": "test", "label": model.split("/")[-1],
        "agent": {"strategy": "tool-calling", "model": model},
        "user": {"strategy": "llm", "model": "openai/customer"},
        "rules": {"max_steps": 30}, "hashes": {"policy": "p", "database": "d", "tasks": "t"},
    }  # fmt: skip
    measured = SetupConfig(**defaults | measured)
    key = digest(measured)
    tasks = [_task(at, task(at) if task else {}) for at in range(len(words))]
    stored = Setup(
        id=key, measured=measured, task_ids=[each.id for each in tasks], trials=len(words[0]),
        tasks_file=f"tasks/{key}.json", prompts_file=f"tasks/{key}-prompts.json", **setup or {},
    )  # fmt: skip
    rows = [
        _row(stored, tasks[at].id, trial, letter == "1") | (episode(at, trial) if episode else {})
        for at, word in enumerate(words)
        for trial, letter in enumerate(word)
        if letter != "."
    ]
    return (
        stored,
        TaskSet(domain=measured.domain, split=measured.split, tools=[], tasks=tasks),
        rows,
    )


def write_run(folder, *groups, launch=None, errors=(), day=1):
    for name in ("episodes", "tasks"):
        (folder / name).mkdir(parents=True, exist_ok=True)
    prompts = Prompts(policy="Be fair.", agent_system="Be fair.", templates={})
    for at, (setup, suite, rows) in enumerate(groups):
        (folder / setup.tasks_file).write_text(suite.model_dump_json(), "utf-8")
        (folder / setup.prompts_file).write_text(prompts.model_dump_json(), "utf-8")
        if rows:
            write_part(folder, f"{at:04}", rows)
    created = START.replace(day=day).isoformat()
    launch = LaunchRecord(**{"version": "1", "started": created, "ended": created} | (launch or {}))
    record = Record(version="1", created=created, setups=[g[0] for g in groups], launches=[launch])
    (folder / "run.json").write_text(record.model_dump_json(), "utf-8")
    (folder / "errors.jsonl").write_text("".join(json.dumps(error) + "\n" for error in errors))
    return folder


def write_part(folder, name, rows):
    with (folder / "episodes" / f"{name}.parquet").open("wb") as file:
        pq.write_table(pa.Table.from_pylist(rows, EPISODES), file)


def write_triage(folder, name, rows):
    (folder / "triage").mkdir(exist_ok=True)
    pq.write_table(pa.Table.from_pylist(rows), folder / "triage" / f"{name}.parquet")


def _task(at, fields):
    defaults = {
        "id": str(at), "hash": f"hash{at}", "instruction": f"You want refund number {at}.",
        "actions": [{"name": "refund", "arguments": {"order": at}, "write": True}], "outputs": [],
        "basis": ["db"], "writes": 1, "noop_passes": False, "goal": {},
    }  # fmt: skip
    return StoredTask(**defaults | fields)


def _row(setup, task_id, trial, passed):
    measured = setup.measured
    refund = {"id": "c", "name": "refund", "arguments": '{"order": 7}'}
    wrong = {"table": "orders", "key": "7", "path": "status", "kind": "value"}
    return {
        "episode_id": digest((setup.id, task_id, trial)), "setup": setup.id,
        "domain": measured.domain, "split": measured.split, "task_id": task_id, "trial": trial,
        "agent": measured.label, "model": measured.agent.model, "user_model": measured.user.model,
        "reward": float(passed), "stop": "user_stop", "flags": [], "departure": False, "steps": 2,
        "started": START, "duration": 2.0, "requests": 2, "unpriced_requests": 0, "cost": 0.25,
        "priced_cost": 0.25, "components": [{"kind": "db", "passed": passed, "counts": True}],
        "checks": [{"kind": "db", "name": "database", "passed": passed, "counts": True}],
        "diff": [] if passed else [wrong | {"goal": '"refunded"', "actual": '"pending"'}],
        "messages": [
            {"role": "user", "by": "user", "content": f"Refund please ({task_id}/{trial})."},
            {"role": "assistant", "by": "agent", "tool_calls": [refund]},
            {"role": "tool", "by": "agent", "name": "refund", "content": "done", "write": True},
            {"role": "assistant", "by": "agent", "content": "All set."},
        ],
        "calls": [call("user"), call("agent", at=1.0)],
    }  # fmt: skip
