"""Decides which episodes get a deliberate mistake (a slip), and writes it into the agent's plan."""

import re
from collections.abc import Callable, Iterator
from dataclasses import replace
from itertools import islice
from random import Random
from typing import Any, NamedTuple

from xxhash import xxh3_64_intdigest

from tausweep.episode.outcomes import FINISHED
from tausweep.episode.reward import score
from tausweep.errors import UsageError
from tausweep.messages import Json
from tausweep.mock.roles.facts import Facts, is_transfer, parameters
from tausweep.mock.roles.plans import AgentPlan
from tausweep.text import choose
from tausweep.world.domain import Domain
from tausweep.world.task import Action, Task

KINDS = {
    "wrong_argument": 33,
    "missing_information": 22,
    "wrong_decision": 25,
    "partial_resolution": 19,
    "out_of_steps": 1,
}
"""Each kind of slip is sampled with this weight."""

_NAME = re.compile(r"slip-([0-9.]+)(?:-(.*))?")
_VARIANTS = 3
_MOST_TRIES = 40


class Intent(NamedTuple):
    """The agent tries these kinds of slip in order, in this variant. It may have none."""

    kinds: tuple[str, ...] = ()
    variant: int = 0


def bare_name(model: str) -> str:
    return model.rpartition("/")[2].strip().lower()


def intent(domain: Domain, task: Task, model: str, trial: int, seed: int, slip: float) -> Intent:
    name = bare_name(model)
    rate, kind = _parse_model(name, slip)
    if not rate:
        return Intent()
    # This power of a uniform sample has mean `rate`, and makes some tasks hard for all models.
    # It takes no seed, so that two seeds are two samples of one model.
    difficulty = _sample(0, domain.name, task.id) ** ((1 - rate) / rate)
    episode = seed, name, domain.name, task.id, trial
    if _sample(*episode) >= difficulty:
        return Intent()
    kinds = sorted(KINDS, key=lambda k: (k != kind, -(_sample(*episode, k) ** (1 / KINDS[k]))))
    return Intent(tuple(kinds), int(_VARIANTS * _sample(*episode, "variant")))


def _parse_model(name: str, default_rate: float) -> tuple[float, str | None]:
    if not name.startswith("slip-"):
        return 0.0 if name in ("reference", "noop") else default_rate, None
    found = _NAME.fullmatch(name)
    if not (found and re.fullmatch(r"0|1|0?\.[0-9]+|1\.0+", found[1])):
        raise UsageError("A model named slip-RATE needs a rate from 0 to 1, as in slip-0.3.")
    return float(found[1]), found[2] and choose("kind of slip", found[2][:40], KINDS)


def _sample(*key: object) -> float:
    return (xxh3_64_intdigest(repr(key).encode()) >> 11) / 2**53


def slipped(plan: AgentPlan, kind: str, variant: int) -> AgentPlan | None:
    """Returns the plan with one slip of this kind that makes it fail, or None if there is none."""
    if kind == "out_of_steps":
        return _out_of_steps(plan)
    allowed_errors = plan.rehearse().errors
    candidates = _MAKERS[kind](plan, Random(f"{plan.task.id} {kind} {variant}"))
    for candidate in islice(candidates, _MOST_TRIES):
        try:
            conversation = candidate.rehearse()
        except Exception:
            # A domain's own tools need not expect made-up arguments.
            continue
        # A tool error or a stop at the step limit would be a second mistake, of another kind.
        clean = conversation.stop in FINISHED and conversation.errors <= allowed_errors
        if clean and not score(conversation).reward:
            return candidate
    return None


def _writes(plan: AgentPlan) -> list[int]:
    """Returns the positions of the steps that change something."""
    world = plan.domain.new_world(plan.task)
    results = [world.call(step.name, step.arguments, step.by) for step in plan.steps]
    return [at for at, r in enumerate(results) if r.write and not (r.error or r.ends)]


def _spliced(plan: AgentPlan, start: int, end: int, *steps: Action) -> AgentPlan:
    return replace(plan, steps=[*plan.steps[:start], *steps, *plan.steps[end:]])


def _shuffled(items: list[Any], random: Random) -> list[Any]:
    return random.sample(items, len(items))


def _wrong_argument(plan: AgentPlan, random: Random) -> Iterator[AgentPlan]:
    facts, steps = Facts(plan.domain, plan.task), plan.steps
    places = [
        (at, n) for at in _writes(plan) if steps[at].by == "agent" for n in steps[at].arguments
    ]
    # Another record's key comes last, as that is nearly a wrong decision.
    places = sorted(
        _shuffled(places, random), key=lambda p: facts.is_key(steps[p[0]].arguments[p[1]])
    )
    for at, name in places:
        step = steps[at]
        schema = parameters(plan.domain.toolboxes["agent"][step.name]).get(name, {})
        for value in islice(_near(step.arguments[name], schema, facts), 4):
            yield _spliced(
                plan, at, at + 1, replace(step, arguments={**step.arguments, name: value})
            )


def _near(value: Any, schema: Json, facts: Facts) -> Iterator[Any]:
    """Yields values that could be mistaken for this one."""
    if isinstance(value, bool):
        yield not value
    elif "enum" in schema:
        yield from (other for other in schema["enum"] if other != value)
    elif isinstance(value, int | float):
        yield from (value + 1, value - 1)
    elif isinstance(value, str):
        yield from facts.like(value)[:3]
        yield _misspelt(value)
    elif isinstance(value, dict):
        for key in reversed(value):
            yield from ({**value, key: v} for v in islice(_near(value[key], {}, facts), 2))
    elif isinstance(value, list) and value:
        yield from ([*value[:-1], last] for last in islice(_near(value[-1], {}, facts), 3))
        if len(value) > 1:
            yield value[:-1]


def _misspelt(text: str) -> str:
    """Raises the text's last digit by one or, if it has no digit, drops its last letter."""
    changed = re.sub(r"[0-9](?=[^0-9]*$)", lambda digit: str((int(digit[0]) + 1) % 10), text)
    return changed if changed != text else text[:-1]


def _missing_information(plan: AgentPlan, random: Random) -> Iterator[AgentPlan]:
    outputs = list(plan.outputs)
    for at in _shuffled(list(range(len(outputs))), random):
        for instead in _shuffled([[], [_misspelt(outputs[at])]], random):
            changed = replace(plan, outputs=[*outputs[:at], *instead, *outputs[at + 1 :]])
            yield changed
            # A confirmation may hold the output by chance.
            yield replace(changed, confirms=False)


def _partial_resolution(plan: AgentPlan, _: Random) -> Iterator[AgentPlan]:
    writes = _writes(plan)
    if len(writes) > 1:
        yield from (_spliced(plan, at, at + 1) for at in reversed(writes))


def _wrong_decision(plan: AgentPlan, random: Random) -> Iterator[AgentPlan]:
    for maker in _shuffled([_extra_write, _extra_write, _wrong_tool, _needless_transfer], random):
        yield from islice(maker(plan, random), _MOST_TRIES // 4)


def _extra_write(plan: AgentPlan, random: Random) -> Iterator[AgentPlan]:
    at = max(_writes(plan), default=len(plan.steps) - 1) + 1
    return (_spliced(plan, at, at, step) for step in _other_writes(plan, random))


def _wrong_tool(plan: AgentPlan, random: Random) -> Iterator[AgentPlan]:
    for at in [at for at in _writes(plan) if plan.steps[at].by == "agent"][-1:]:
        yield from (_spliced(plan, at, at + 1, step) for step in _other_writes(plan, random))


def _other_writes(plan: AgentPlan, random: Random) -> Iterator[Action]:
    """Yields other tasks' writes by tools that this task lacks, with this customer's values."""
    domain, facts = plan.domain, Facts(plan.domain, plan.task)
    tools, used = domain.toolboxes["agent"], {step.name for step in plan.steps}
    tasks = domain.split()
    theirs = [
        action
        for task in random.sample(tasks, min(len(tasks), _MOST_TRIES))
        for action in task.actions
        if action.by == "agent" and action.name in tools and action.name not in used
        if tools[action.name].writes or not any(tool.writes for tool in domain.tools)
    ]
    adapted = (facts.fill(tools[action.name], action.arguments) for action in theirs)
    for group in (adapted, theirs):
        for step in group:
            if step and facts.attempt(step, writes=True) is not None:
                yield step


def _needless_transfer(plan: AgentPlan, _: Random) -> Iterator[AgentPlan]:
    domain, writes = plan.domain, _writes(plan)
    if writes and not any(is_transfer(domain, step.name) for step in plan.steps):
        for tool in (tool for tool in domain.tools if is_transfer(domain, tool.name)):
            reason = dict.fromkeys(parameters(tool), "The customer needs more than I can do.")
            yield _spliced(plan, writes[0], len(plan.steps), Action(tool.name, reason))


def _out_of_steps(plan: AgentPlan) -> AgentPlan:
    """The agent repeats one lookup, or else one question, until the step limit."""
    facts = Facts(plan.domain, plan.task)
    reads = [
        step
        for step in plan.steps[:1]
        if step.by == "agent" and not is_transfer(plan.domain, step.name)
        if facts.attempt(step, writes=False)
    ]
    return replace(plan, steps=reads, stalls=True)


_MAKERS: dict[str, Callable[[AgentPlan, Random], Iterator[AgentPlan]]] = {
    "wrong_argument": _wrong_argument,
    "missing_information": _missing_information,
    "wrong_decision": _wrong_decision,
    "partial_resolution": _partial_resolution,
}
