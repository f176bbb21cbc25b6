"""Writing a run's episodes as τ-bench's results file."""

from collections.abc import Iterator
from functools import cache

from tausweep import Results, Task, UsageError
from tausweep_domains.common.results import AGENT_FAULTS, json_list, our_error
from tausweep_domains.common.tools import Json
from tausweep_domains.tau1.upstream_hash import upstream_hash


def write(results: Results) -> Iterator[str]:
    tasks = {task.id: task for task in results.tasks}
    if named := [task_id for task_id in tasks if not task_id.isdecimal()]:
        raise UsageError(
            f"τ-bench's results file numbers its tasks, and one is called {named[0]!r}: use "
            "--format chat."
        )

    @cache
    def goal(task_id: str) -> str:
        return upstream_hash(results.domain.goal(tasks[task_id]).world)

    def entry(episode: Json) -> Json:
        task, stop = tasks[episode["task_id"]], episode.get("stop")
        if stop is None or stop in AGENT_FAULTS:
            info = {"error": our_error(stop) if stop else episode["error"], "traceback": ""}
        else:
            info = _info(task, episode, goal(task.id))
        return {
            "task_id": int(task.id),
            "reward": episode["reward"] or 0.0,
            "info": info,
            "traj": episode.get("history", []),
            "trial": episode["trial"],
        }

    return json_list(map(entry, results.episodes))


def _info(task: Task, episode: Json, goal: str) -> Json:
    actions = [{"name": action.name, "kwargs": dict(action.arguments)} for action in task.actions]
    last = episode["messages"][-1]
    customer = [call for call in episode["calls"] if call["by"] == "user"]
    # Its last generation, rather than a later request of the verifier.
    spoke = [call for call in customer if call["message"] is not None] or customer
    scored = episode["stop"] in ("user_stop", "transfer")
    reward = {"reward": episode["reward"], "info": _checks(task, episode, goal), "actions": actions}
    return {
        "task": {
            "user_id": (task.source or {}).get("user_id", ""),
            "actions": actions,
            "instruction": task.instruction,
            "outputs": list(task.outputs),
        },
        "source": last["name"] if last["role"] == "tool" else "user",
        "user_cost": spoke[-1]["cost"] if scored and spoke else None,
        "reward_info": reward if scored else None,
    }


def _checks(task: Task, episode: Json, goal: str) -> Json:
    checks = episode["checks"]
    if task.outputs:
        found = {check["name"]: check["passed"] for check in checks if check["kind"] == "outputs"}
        return {"r_outputs": float(all(found.values())), "outputs": found}
    state = all(check["passed"] for check in checks if check["kind"] == "db")
    return {"r_actions": float(state), "gt_data_hash": goal}
