"""τ²/τ³-bench's `results.json`, in text mode."""

import json
import re
from datetime import UTC, datetime
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, Field

from tausweep import Domain, Results, ResultsFormat, Task, UsageError, load_domain
from tausweep_domains.common.litellm_names import from_litellm
from tausweep_domains.common.results import Cost, Count, Number, Part, agents_fault, checked
from tausweep_domains.common.tools import Json
from tausweep_domains.tau3.leaderboard.submission import submit
from tausweep_domains.tau3.results_writer import AGENTS, BANKING, PARAMETERS, USERS, write
from tausweep_domains.tau3.tasks import SIDES, read_task

_DOMAINS = ("airline", "retail", "telecom", "telecom-workflow", BANKING)
_RETRIEVAL_OPTIONS = ("top_k", "grep_top_k", "case_sensitive", "reranker_min_score")
_SENT = (
    *PARAMETERS, "frequency_penalty", "presence_penalty", "repetition_penalty", "min_p", "stop",
    "logit_bias", "response_format", "tool_choice", "verbosity", "chat_template_kwargs",
)  # fmt: skip
_SECRET_NAME = re.compile(r"(?i)(key|token)$|secret|password|auth|credential|headers")
_SECRET = re.compile(r"(?i)\bsk-|bearer |://[^/]*@|key=")
_DEEPEST = 20
_STOPS = {
    "user_stop": None,  # the replay finds it
    "agent_stop": "transfer",
    "max_steps": "max_steps",
    "too_many_errors": "too_many_errors",
    "agent_error": "aborted",
    "context_window_exceeded": "context_overflow",
}

Time = Annotated[
    datetime,
    Field(gt=datetime(1971, 1, 1), lt=datetime(3000, 1, 1)),
    AfterValidator(lambda time: time.astimezone(UTC)),
]
Limit = Annotated[Count, Field(ge=1)]


class _Party(Part):
    implementation: str
    llm: str | None = None
    llm_args: Json | None = None


class _Environment(Part):
    domain_name: str
    policy: str | None = None


class _Info(Part):
    num_trials: Limit
    max_steps: Limit
    max_errors: Limit
    seed: int | None = None
    agent_info: _Party
    user_info: _Party
    environment_info: _Environment
    retrieval_config: str | None = None
    retrieval_config_kwargs: Json | None = None


class _Call(Part):
    id: str | None = None
    name: str
    arguments: Json


class _Usage(Part):
    prompt_tokens: Count | None = None
    completion_tokens: Count | None = None


class _Message(Part):
    role: Literal["assistant", "user", "tool"]
    requestor: Literal["assistant", "user"] = "assistant"
    content: str | None = None
    tool_calls: list[_Call] | None = None
    error: bool | None = None
    cost: Cost = None
    usage: _Usage | None = None
    generation_time_seconds: Number | None = None


class _Verdict(Part):
    nl_assertion: str
    met: bool
    justification: str | None = None


class _Reward(Part):
    reward: Number
    nl_assertions: list[_Verdict] | None = None


class _Simulation(Part):
    task_id: str
    trial: Count | None = None
    termination_reason: str
    start_time: Time | None = None
    duration: Number | None = None
    agent_cost: Cost = None
    user_cost: Cost = None
    reward_info: _Reward | None = None
    messages: list[_Message] | None = None
    ticks: list[Any] | None = None
    info: Json | None = None


class _Task(Part):
    id: str


class _File(Part):
    info: _Info
    tasks: list[_Task]
    simulations: list[Any]


def read(parsed: Any, file_name: str, named: Domain | None) -> Results | None:
    if not (isinstance(parsed, dict) and "simulations" in parsed):
        return None
    file = checked(_File, parsed, "it")
    info, name = file.info, file.info.environment_info.domain_name
    if name not in _DOMAINS:
        raise UsageError(f"it is of another domain, {name!r}. tausweep has {', '.join(_DOMAINS)}.")
    if "solo" in info.agent_info.implementation:
        raise UsageError("its agent worked with no customer, a mode that tausweep does not have.")
    domain = _domain(info)
    by_task = domain.retrieval and domain.retrieval.policy_for
    return Results(
        domain=domain,
        trials=info.num_trials,
        policy=None if by_task else info.environment_info.policy,
        agent=_party(info.agent_info, AGENTS),
        user=_party(info.user_info, USERS),
        rules={"max_steps": info.max_steps, "max_errors": info.max_errors, "seed": info.seed},
        tasks=[
            _task(each.id, raw, name == BANKING)
            for each, raw in zip(file.tasks, parsed["tasks"], strict=True)
        ],
        episodes=[
            _episode(checked(_Simulation, simulation, f"simulation {at}"))
            for at, simulation in enumerate(file.simulations, 1)
        ],
    )


def _domain(info: _Info) -> Domain:
    name = info.environment_info.domain_name
    if name != BANKING:
        return load_domain(f"tau3-{name.removesuffix('-workflow')}")
    given = info.retrieval_config_kwargs or {}
    options = {key: given[key] for key in _RETRIEVAL_OPTIONS if given.get(key) is not None}
    return load_domain("tau3-banking").with_retrieval(
        info.retrieval_config or "alltools", **options
    )


def _party(party: _Party, strategies: dict[str, str]) -> Json:
    ours = {theirs: name for name, theirs in strategies.items()}
    return {
        "strategy": ours.get(party.implementation, party.implementation),
        "model": party.llm and from_litellm(party.llm),
        "sent": _sent(party.llm_args or {}),
    }


def _sent(arguments: Json) -> Json:
    """The arguments that reach the model. The others are the client's, and may hold a key."""
    sent = {name: value for name, value in arguments.items() if name in _SENT}
    extra = arguments.get("extra_body")
    return sent | (_without_keys(extra) if isinstance(extra, dict) else {})


def _without_keys(value: Any, depth: int = 0) -> Any:
    if depth > _DEEPEST:
        raise UsageError(f"its extra_body nests over {_DEEPEST} deep.")
    if isinstance(value, dict):
        kept = (name for name in value if not _SECRET_NAME.search(name))
        return {name: _without_keys(value[name], depth + 1) for name in kept}
    if isinstance(value, list):
        return [_without_keys(each, depth + 1) for each in value]
    return "[redacted]" if isinstance(value, str) and _SECRET.search(value) else value


def _task(task_id: str, embedded: Json, per_task: bool) -> Task:
    try:
        return read_task(embedded, per_task=per_task)
    except UsageError:
        return Task(task_id, "")  # today's task is what is scored, so this one only "has changed"


def _episode(simulation: _Simulation) -> Json:
    if simulation.ticks:
        raise UsageError("it is of a voice run, and tausweep has only the text mode.")
    messages, reward = simulation.messages or [], simulation.reward_info
    costs = simulation.agent_cost, simulation.user_cost
    dropped = simulation.termination_reason == "infrastructure_error"
    return {
        "task_id": simulation.task_id,
        "trial": simulation.trial or 0,
        "reward": None if dropped or reward is None else reward.reward,
        "started": simulation.start_time,
        "duration": None if dropped else simulation.duration,
        "cost": sum(filter(None, costs)) if all(costs) else None,
        "messages": [_message(message) for message in messages],
        # The first message is the greeting, which takes no request.
        "calls": [
            _call(at, each) for at, each in enumerate(messages) if at and each.role != "tool"
        ],
        "checks": [
            {"kind": "judge", "name": v.nl_assertion, "passed": v.met, "detail": v.justification}
            for v in (reward and reward.nl_assertions) or ()
        ],
        **_ending(simulation.termination_reason, simulation.info or {}),
    }


def _message(message: _Message) -> Json:
    return {
        "role": message.role,
        "by": SIDES[message.requestor if message.role == "tool" else message.role],
        "content": message.content,
        "error": bool(message.error),
        "tool_calls": [
            {"id": call.id or "", "name": call.name, "arguments": json.dumps(call.arguments)}
            for call in message.tool_calls or ()
        ],
    }


def _call(at: int, message: _Message) -> Json:
    usage = message.usage or _Usage()
    return {
        "by": SIDES[message.role],
        "message": at,
        "cost": message.cost,
        "input_tokens": usage.prompt_tokens,
        "output_tokens": usage.completion_tokens,
        "latency": message.generation_time_seconds,
    }


def _ending(reason: str, info: Json) -> Json:
    error, kind = str(info.get("error") or ""), str(info.get("error_type") or "")
    if reason in _STOPS:
        return {"stop": agents_fault(error, in_agent=False) or _STOPS[reason]}
    in_agent = "llm_agent.py" in str(info.get("error_traceback"))
    stop = agents_fault(error, in_agent=in_agent) or agents_fault(kind, in_agent=in_agent)
    if error.startswith("AssistantMessage must have either content"):
        stop = "empty_reply"
    elif in_agent and "for ToolCall" in error:
        stop = "bad_arguments"
    return {"stop": stop, "error": ": ".join(filter(None, (kind, error))) or f"Ended by {reason}."}


FORMAT = ResultsFormat(name="τ²/τ³-bench", read=read, write=write, drops_errors=True, submit=submit)
