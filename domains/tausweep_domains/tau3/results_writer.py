"""Writing a run's episodes as τ³-bench's `results.json`."""

import json
from collections import defaultdict
from collections.abc import Iterator, Sequence
from datetime import datetime, timedelta
from functools import cache
from uuid import NAMESPACE_OID, uuid5

from tausweep import Action, Domain, Results, Task, __version__
from tausweep_domains.common.litellm_names import to_litellm
from tausweep_domains.common.results import AGENT_FAULTS, json_list, our_error
from tausweep_domains.common.tools import Json
from tausweep_domains.tau3.edition import read_text
from tausweep_domains.tau3.source import SOURCE
from tausweep_domains.tau3.tasks import COMPONENTS, MERGE_DATA, OFFER_TOOLS, SIDES

BANKING = "banking_knowledge"
AGENTS, USERS = {"tool-calling": "llm_agent"}, {"llm": "user_simulator"}
PARAMETERS = (
    *("temperature", "top_p", "top_k", "max_tokens", "max_completion_tokens", "max_output_tokens"),
    *("reasoning_effort", "reasoning", "thinking", "parallel_tool_calls"),
)
# This format holds their parsed calls, so that an import must not take them for text again.
_TEXT_AGENTS = {"act": "act_agent", "react": "react_agent"}
_OWN_FIELDS = (MERGE_DATA, OFFER_TOOLS)
_REQUESTORS = {side: name for name, side in SIDES.items()}
_BASES = {component: name for name, component in COMPONENTS.items()}
# Upstream drops `infrastructure_error` and fails the rest, so its pass^k comes out as ours.
_REASONS = dict.fromkeys(AGENT_FAULTS, "agent_error") | {
    "context_overflow": "context_window_exceeded",
    "transfer": "agent_stop",
}


def write(results: Results) -> Iterator[str]:
    domain = results.domain
    published = {task.id: _published(task) for task in results.tasks}
    tasks = {task.id: task for task in results.tasks}
    seed_of = cache(domain.rules.trial_seed)
    head = {"timestamp": _local(None), "info": _info(results), "tasks": list(published.values())}
    yield json.dumps(head, indent=2).removesuffix("\n}") + ',\n  "simulations": '
    simulations = (
        _simulation(domain, tasks[each["task_id"]], published[each["task_id"]], each)
        | {
            "seed": seed_of(each["trial"]),
            "mode": "half_duplex",
            "policy": _policy(results, tasks[each["task_id"]]),
        }
        for each in results.episodes
    )
    yield from json_list(simulations, depth=1)
    yield "\n}\n"


def _policy(results: Results, task: Task) -> str | None:
    retrieval = results.domain.retrieval
    if retrieval and retrieval.policy_for and results.policy:
        return retrieval.policy_for(results.policy, task)
    return results.policy


def upstream_name(results: Results) -> str:
    workflow = results.policy == results.domain.policies.get("workflow")
    name = results.domain.name.removeprefix("tau3-") + "-workflow" * workflow
    return BANKING if name == "banking" else name


def llm_args(party: Json) -> Json:
    return {name: value for name, value in party["sent"].items() if name in PARAMETERS}


def _info(results: Results) -> Json:
    def party(played: Json, names: dict[str, str]) -> Json:
        return {
            "implementation": names.get(played["strategy"], played["strategy"]),
            "llm": played["model"] and to_litellm(played["model"]),
            "llm_args": llm_args(played),
        }

    guidelines = read_text("user_simulator/simulation_guidelines.md")
    searched: Json = {}
    if retrieval := results.domain.retrieval:
        searched["retrieval_config"] = retrieval.name
        searched["retrieval_config_kwargs"] = retrieval.options or None
    return {
        "git_commit": f"tausweep {__version__}, with the data of {SOURCE.commit}",
        "num_trials": results.trials,
        **results.rules,
        "user_info": party(results.user, USERS) | {"global_simulation_guidelines": guidelines},
        "agent_info": party(results.agent, AGENTS | _TEXT_AGENTS),
        "environment_info": {
            "domain_name": upstream_name(results),
            "policy": results.policy,
            "tool_defs": None,
        },
        **searched,
    }


def _published(task: Task) -> Json:
    """The task as upstream has it or, for one in tausweep's own format, as upstream would."""
    if task.source and "user_scenario" in task.source:
        return dict(task.source)

    def action(at: int, each: Action) -> Json:
        who = {"action_id": f"{task.id}_{at}", "requestor": _REQUESTORS[each.by]}
        return who | {"name": each.name, "arguments": each.arguments, "compare_args": each.compare}

    def helper(side: str, name: str, arguments: object) -> Json:
        return {"env_type": side, "func_name": name, "arguments": arguments}

    fields = {each.name: each.arguments for each in task.setup if each.name in _OWN_FIELDS}
    steps = (each for each in task.setup if each.name not in _OWN_FIELDS)
    state: Json = {}
    if setup := [helper(_REQUESTORS[each.by], each.name, each.arguments) for each in steps]:
        state["initialization_actions"] = setup
    if MERGE_DATA in fields:
        state["initialization_data"] = {"agent_data": fields[MERGE_DATA]["data"]}
    assertions = [
        helper(_side_of(each.name), each.name, each.arguments) | {"assert_value": each.expected}
        for each in task.assertions
    ]
    return {
        "id": task.id,
        "user_scenario": {"instructions": task.instruction},
        "initial_state": state or None,
        **({"user_tools": fields[OFFER_TOOLS]["names"]} if OFFER_TOOLS in fields else {}),
        "evaluation_criteria": {
            "actions": [action(at, each) for at, each in enumerate(task.actions)],
            "env_assertions": assertions,
            "communicate_info": list(task.outputs),
            "nl_assertions": list(task.judged),
            "reward_basis": [_BASES[component] for component in task.basis],
        },
    }


def _side_of(assertion: str) -> str:
    """Upstream files its assertions on the carrier's accounts under the agent."""
    return "assistant" if any(word in assertion for word in ("bill", "line", "refuel")) else "user"


def _simulation(domain: Domain, task: Task, published: Json, episode: Json) -> Json:
    started, duration = episode.get("started"), episode.get("duration") or 0.0
    ended = _local(started and started + timedelta(seconds=duration))
    simulation = {
        "id": str(uuid5(NAMESPACE_OID, episode.get("episode_id") or json.dumps(episode))),
        "task_id": task.id,
        "trial": episode["trial"],
        "timestamp": ended,
        "start_time": _local(started),
        "end_time": ended,
        "duration": duration,
    }
    if (stop := episode.get("stop")) is None:
        failure: Json = {"reward_info": None, "messages": [], "info": {"error": episode["error"]}}
        return simulation | {"termination_reason": "infrastructure_error", **failure}
    reason, messages, calls = _REASONS.get(stop, stop), episode["messages"], episode["calls"]
    info: Json | None = {"error": our_error(stop)} if stop in AGENT_FAULTS else None
    if info and stop in ("empty_reply", "bad_arguments") and _unreadable(messages):
        messages, info["reply"] = messages[:-1], messages[-1]
    finished = reason in ("user_stop", "agent_stop")
    note = f"Simulation terminated prematurely. Termination reason: {reason}"
    return simulation | {
        "termination_reason": reason,
        "agent_cost": side_cost(calls, "agent"),
        "user_cost": side_cost(calls, "user"),
        "reward_info": {"reward": episode["reward"]}
        | (_checks(domain, task, published, episode) if finished else {"info": {"note": note}}),
        "messages": list(_messages(messages, calls, started)),
        "info": info,
    }


def _unreadable(messages: Sequence[Json]) -> bool:
    """Whether the last message is the agent's broken one, which upstream's types cannot hold."""
    return len(messages) > 1 and messages[-1]["role"] == "assistant"


def _local(time: datetime | None) -> str:
    local = time.astimezone().replace(tzinfo=None) if time else datetime.now()
    return local.isoformat(timespec="microseconds")


def side_cost(calls: Sequence[Json], side: str) -> float | None:
    costs = [call["cost"] for call in calls if call["by"] == side]
    return None if None in costs or not costs else sum(costs)


def _messages(stored: Sequence[Json], calls: Sequence[Json], at: datetime | None) -> Iterator[Json]:
    replies = {call["message"]: call for call in calls}
    for turn, message in enumerate(stored):
        call, requestor = replies.get(turn, defaultdict(lambda: None)), _REQUESTORS[message["by"]]
        at = call["started"] or at
        common = {key: message[key] for key in ("role", "content")}
        common |= {"turn_idx": turn, "timestamp": _local(at)}
        if message["role"] == "tool":
            result = {"requestor": requestor, "error": message["error"]}
            yield {"id": message["tool_call_id"], **common, **result}
            continue
        tool_calls = [
            each
            | {"arguments": json.loads(each["arguments"].strip() or "{}"), "requestor": requestor}
            for each in message["tool_calls"] or ()
        ]
        usage = {"completion_tokens": call["output_tokens"], "prompt_tokens": call["input_tokens"]}
        yield common | {
            "tool_calls": tool_calls or None,
            "cost": call["cost"] if turn else 0.0,
            "usage": None if None in usage.values() else usage,
            "generation_time_seconds": call["latency"],
        }


def _checks(domain: Domain, task: Task, published: Json, episode: Json) -> Json:
    criteria = published.get("evaluation_criteria") or {}
    checks = defaultdict(list)
    for check in episode["checks"]:
        checks[check["kind"]].append(check)

    def paired(kind: str, field: str) -> Iterator[tuple[Json, bool]]:
        passed = (check["passed"] for check in checks[kind])
        return zip(criteria.get(field) or (), passed, strict=True)

    met = {kind: all(check["passed"] for check in checks[kind]) for kind in _BASES}
    unjudged = "judge" in task.basis and len(checks["judge"]) < len(task.judged)
    counted = [kind for kind in task.basis if kind != "judge" or checks[kind] or not unjudged]
    return {
        "db_check": {"db_match": met["db"], "db_reward": float(met["db"])},
        "env_assertions": [
            {"env_assertion": assertion, "met": holds, "reward": float(holds)}
            for assertion, holds in paired("assertions", "env_assertions")
        ],
        "action_checks": [
            {"action": action, "action_match": made, "action_reward": float(made)}
            | {"tool_type": _tool_type(domain, action)}
            for action, made in paired("actions", "actions")
        ],
        "nl_assertions": [
            {"nl_assertion": c["name"], "met": c["passed"], "justification": c["detail"] or ""}
            for c in checks["judge"]
        ],
        "communicate_checks": [
            {"info": c["name"], "met": c["passed"], "justification": ""} for c in checks["outputs"]
        ],
        "reward_basis": [_BASES[kind] for kind in counted],
        "reward_breakdown": {_BASES[kind]: float(met[kind]) for kind in counted},
        "info": {"nl": {"note": "Not every assertion was judged."}} if unjudged else None,
    }


def _tool_type(domain: Domain, action: Json) -> str:
    tool = domain.toolboxes[SIDES.get(action.get("requestor", ""), "agent")].get(action["name"])
    if action["name"] in ("calculate", "transfer_to_human_agents"):
        return "generic"
    return "write" if tool and tool.writes else "read"
