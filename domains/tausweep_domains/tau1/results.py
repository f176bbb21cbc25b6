"""τ-bench's results file: a list with an entry for each episode."""

import json
import re
from collections.abc import Iterator, Sequence
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator

from tausweep import Domain, Results, ResultsFormat, UsageError, load_domain
from tausweep_domains.common.litellm_names import from_litellm
from tausweep_domains.common.results import Cost, Count, Number, Part, agents_fault, checked
from tausweep_domains.common.tools import Json
from tausweep_domains.tau1.results_writer import write
from tausweep_domains.tau1.source import SPLITS
from tausweep_domains.tau1.tasks import read_task

_FILE_NAME = re.compile(
    r"(?P<strategy>tool-calling|act|react|few-shot)-(?P<model>.+)-(?P<temperature>\d+\.\d+)"
    r"_range_-?\d+--?\d+_user-(?P<user_model>.+)-(?P<user>llm|human|react|verify|reflection)_\d{10}"
)
# Python's words for what upstream's agents and scorer do with a reply that they cannot use.
_BAD_REPLIES = {
    r"'NoneType' object has no attribute '(lower|split)'": "empty_reply",
    r"'\w+' object has no attribute 'lower'|'content'": "bad_arguments",
    r"\d+ validation errors? for Action\n.*": "bad_arguments",
}
_UNPARSED_ACTION = re.compile(r"in generate_next_step\n.*^(Assertion|Type)Error", re.S | re.M)


class _Function(Part):
    name: str
    arguments: Annotated[
        str, BeforeValidator(lambda given: json.dumps(given) if isinstance(given, dict) else given)
    ]


class _Call(Part):
    id: str | None = None
    function: _Function


class _Message(Part):
    role: Literal["system", "user", "assistant", "tool"]
    content: str | None = None
    tool_calls: list[_Call] | None = None


class _Info(Part):
    task: Json | None = None
    user_cost: Cost = None
    reward_info: Json | None = None
    error: str | None = None
    traceback: str | None = None


class _Entry(Part):
    task_id: Count
    trial: Count
    reward: Number
    info: _Info = _Info.model_construct()
    traj: list[_Message]

    @property
    def system(self) -> str | None:
        return self.traj[0].content if self.traj and self.traj[0].role == "system" else None


def read(parsed: Any, file_name: str, named: Domain | None) -> Results | None:
    listed = parsed if isinstance(parsed, list) else ()
    if not any(isinstance(entry, dict) and "traj" in entry for entry in listed):
        return None
    entries = [checked(_Entry, entry, f"entry {at}") for at, entry in enumerate(parsed, 1)]
    embedded = {entry.task_id: entry.info.task for entry in entries if entry.info.task}
    system = next((entry.system for entry in entries if entry.system is not None), None)
    domain, split = _identify(embedded, system, named)
    strategy, policy = _read_system(system, domain)
    if any(message.tool_calls for entry in entries for message in entry.traj):
        strategy = strategy or "tool-calling"
    agent: Json = {"strategy": strategy}
    user: Json = {}
    if name := _FILE_NAME.match(file_name):
        agent["strategy"] = strategy or name["strategy"]
        agent["model"] = from_litellm(name["model"])
        agent["sent"] = {"temperature": float(name["temperature"])}
        user = {"strategy": name["user"], "model": from_litellm(name["user_model"])}
    return Results(
        domain=domain,
        split=split,
        policy=policy,
        agent=agent,
        user=user,
        tasks=[read_task(str(task_id), task) for task_id, task in embedded.items()],
        episodes=[_episode(entry) for entry in entries],
    )


def _identify(
    embedded: dict[int, Json], system: str | None, named: Domain | None
) -> tuple[Domain, str | None]:
    """The file names no domain or split, but its tasks name their customers."""
    others = (load_domain(name) for name in SPLITS if not named or name != named.name)
    domains = [*([named] if named else []), *others]
    for domain in domains if embedded else ():
        for split in domain.splits:
            customers = [(task.source or {}).get("user_id") for task in domain.split(split)]
            same = [
                embedded[at].get("user_id") == who
                for at, who in enumerate(customers)
                if at in embedded
            ]
            if 2 * sum(same) > len(same):
                return domain, split
    split_of_its_own = "own" if embedded else None
    for domain in domains:
        if system and system.startswith(domain.policy.partition("\n")[0]):
            return domain, split_of_its_own
    if embedded and named is None:
        raise UsageError(
            f"its tasks are not those of {' or '.join(SPLITS)}, so it is of another domain."
        )
    if named is None:
        raise UsageError("nothing in it shows its domain. Give --domain.")
    return named, split_of_its_own


def _read_system(system: str | None, domain: Domain) -> tuple[str | None, str | None]:
    """The strategy, if the system prompt shows it, and the policy."""
    if system is None:
        return None, None
    for style in ("react", "act"):
        if system.endswith(domain.prompt(f"agent.{style}_instruction")):
            tools = domain.prompt("agent.text_system", policy="", tools="", instruction="")
            return style, system.partition(tools)[0]
    first = domain.prompt("agent.few_shot_example", number=1, display="")
    policy, shots, _ = system.partition(
        domain.prompt("agent.few_shot_system", policy="", examples=first)
    )
    return "few-shot" if shots else None, policy


def _episode(entry: _Entry) -> Json:
    info = entry.info
    said = [message for message in entry.traj if message.role != "system"]
    messages = [_message(each, last=at == len(said)) for at, each in enumerate(said, 1)]
    episode = {
        "task_id": str(entry.task_id),
        "trial": entry.trial,
        "reward": entry.reward,
        "system": entry.system,
        "messages": messages,
        "calls": list(_calls(messages, info.user_cost)),
    }
    if info.error is not None:
        trace = info.traceback or ""
        error = info.error or trace.strip().rpartition("\n")[2] or "An exception with no message."
        return episode | {"error": error, "stop": _stop(info.error, trace)}
    out_of_steps = "reward_info" in info.model_fields_set and info.reward_info is None
    return episode | {"stop": "max_steps" if out_of_steps else None}


def _message(message: _Message, *, last: bool) -> Json:
    calls = [
        {"id": call.id or "", "name": call.function.name, "arguments": call.function.arguments}
        for call in message.tool_calls or ()
    ]
    # Upstream passes null text on as a blank message, and the conversation goes on.
    content = message.content if calls or last else message.content or ""
    by = "user" if message.role == "user" else "agent"
    return {"role": message.role, "by": by, "content": content, "tool_calls": calls}


def _calls(messages: Sequence[Json], user_cost: float | None) -> Iterator[Json]:
    """The file has the cost of one request alone: the customer's last."""
    last = max((at for at, each in enumerate(messages) if each["by"] == "user"), default=None)
    for at, message in enumerate(messages):
        if message["role"] != "tool":
            yield {"by": message["by"], "message": at, "cost": user_cost if at == last else None}


def _stop(error: str, traceback: str) -> str | None:
    """How we end an episode whose exception is plainly the agent's. None if it may not be."""
    frames = traceback.replace("\\", "/")
    if "envs/user.py" in frames:
        return None
    # Without a traceback, a provider's refusal may be of either side's request.
    unattributed = not frames and "litellm" in error.lower()
    if stop := agents_fault(error, in_agent=not unattributed):
        return stop
    for pattern, stop in _BAD_REPLIES.items():
        if re.fullmatch(pattern, error, re.DOTALL):
            return stop
    return "bad_arguments" if _UNPARSED_ACTION.search(frames.rpartition('File "')[2]) else None


FORMAT = ResultsFormat(name="τ-bench", read=read, write=write)
