"""Tasks: a guest, and requests that add up to a chosen number of writes."""

import json
from collections.abc import Iterator, Sequence
from hashlib import sha256
from itertools import chain, count, cycle, islice
from typing import NamedTuple

from tausweep import Action, Domain, Task, UsageError
from tausweep_domains.hotel.draws import Draws
from tausweep_domains.hotel.scenarios import SCENARIOS, Scenario
from tausweep_domains.hotel.scenarios.caller import Caller, Request, Unfit, require
from tausweep_domains.hotel.scenarios.changes import hand_over

MOST_WRITES = 8
_FIXED_TASKS = 50
_ADDED_WRITES = (0, 0, 0, 0, 1, 1, 2)
"""For a mix: the writes that further requests add to those of the first."""
_GUESTS_TRIED = 300
_REQUESTS_TRIED = 40
_MANNERS = (
    "You are polite and to the point.",
    "You are in a hurry, and keep your messages short.",
    "You are friendly and a little chatty.",
    "You are careful, and like to hear the details before you agree.",
    "You answer only what you are asked.",
)


class Draft(NamedTuple):
    instruction: str
    requests: dict[Scenario, Request]

    def task(self, task_id: str) -> Task:
        requests = self.requests.values()
        actions = tuple(action for request in requests for action in request.actions)
        outputs = tuple(str(answer) for request in requests for answer in request.answers)
        return Task(task_id, self.instruction, actions, outputs)


def fixed_tasks(domain: Domain) -> list[Task]:
    """The `test` split: each scenario leads two tasks."""
    chosen = islice(drafts(domain, "test", None), _FIXED_TASKS)
    return [draft.task(str(number)) for number, draft in enumerate(chosen)]


def fresh_tasks(domain: Domain, total: int, seed: int, writes: int | None) -> list[Task]:
    """Tasks that are not in `test`. A larger `total` only adds to those of a smaller one."""
    if writes is not None and not 0 <= writes <= MOST_WRITES:
        raise UsageError(f"A hotel task cannot have {writes} writes: choose 0 to {MOST_WRITES}.")
    public = {task.instruction for task in domain.split("test")}
    fresh = (d for d in drafts(domain, f"seed {seed}", writes) if d.instruction not in public)
    # The id comes from the task's own words, so it tells nothing of the seed.
    return [
        d.task(f"h{sha256(d.instruction.encode()).hexdigest()[:12]}") for d in islice(fresh, total)
    ]


def drafts(domain: Domain, seed: str, writes: int | None) -> Iterator[Draft]:
    """Endless checked tasks with distinct instructions, the scenarios taking turns to lead."""
    draws, db = Draws(f"hotel tasks {seed}"), domain.new_world().db
    guests, seen = list(db.guests.values()), set()
    for lead in cycle(s for s, needed in SCENARIOS.items() if writes is None or needed <= writes):
        wanted = SCENARIOS[lead] + draws.pick(_ADDED_WRITES) if writes is None else writes
        for attempt in count() if writes is None else range(_GUESTS_TRIED):
            try:
                # Some scenarios leave room for few others.
                eased = max(SCENARIOS[lead], wanted - attempt // _GUESTS_TRIED)
                draft = _compose(Caller(db, draws, draws.pick(guests)), lead, eased, domain)
            except Unfit:
                continue
            if draft.instruction not in seen:
                seen.add(draft.instruction)
                yield draft
            break


def _compose(caller: Caller, lead: Scenario, writes: int, domain: Domain) -> Draft:
    requests = {lead: lead(caller)}
    for _ in range(_REQUESTS_TRIED):
        missing = writes - sum(SCENARIOS[scenario] for scenario in requests)
        if not missing:
            break
        _try(caller, caller.one_of([s for s, n in SCENARIOS.items() if 0 < n <= missing]), requests)
    require(sum(SCENARIOS[scenario] for scenario in requests) == writes)
    if writes and caller.draws.chance(0.5):
        _try(caller, hand_over, requests)
    draft = Draft(_instruction(caller, [request.text for request in requests.values()]), requests)
    _vet(domain, caller, draft)
    return draft


def _try(caller: Caller, scenario: Scenario, requests: dict[Scenario, Request]) -> None:
    claimed = caller.claimed
    try:
        require(scenario not in requests)
        requests[scenario] = scenario(caller)
    except Unfit:
        caller.claimed = claimed


def _instruction(caller: Caller, wishes: Sequence[str]) -> str:
    guest = caller.guest
    opening = (
        f"You are {guest['name']}, a guest of Larkspur Hotels, and your email address is "
        f"{guest['email']}. Today is 10 March 2026. {caller.draws.pick(_MANNERS)}"
    )
    if len(wishes) > 1:
        opening += " Bring up these matters one at a time, in this order."
        wishes = [f"{number}. {wish}" for number, wish in enumerate(wishes, 1)]
    return "\n\n".join([opening, *wishes, "You want nothing else, and decline any other offer."])


def _vet(domain: Domain, caller: Caller, draft: Draft) -> None:
    """Drop a draft that cannot be carried out, or whose answers could be said by chance."""
    task = draft.task("")
    require(_succeed(domain, task.actions))
    for request in draft.requests.values():
        # A change of two steps must not hang on which comes first, unless one books the room.
        if len(request.actions) > 1 and request.actions[0].name != "book_room":
            require(_succeed(domain, request.actions[::-1]))
        # If a tool refused it, the agent would not need the policy.
        require(all(_succeed(domain, [action]) for action in request.forbidden))
    ids = chain(caller.guest["payment_methods"], (caller.guest["phone"], caller.guest["guest_id"]))
    arguments = json.dumps([action.arguments for action in task.actions])
    nearby = " ".join([draft.instruction, domain.policy, arguments, *ids]).replace(",", "")
    for position, output in enumerate(task.outputs):
        others = " ".join([*task.outputs[:position], *task.outputs[position + 1 :]])
        require(len(output) >= 3 and output not in f"{nearby} {others}")


def _succeed(domain: Domain, actions: Sequence[Action]) -> bool:
    world = domain.new_world()
    return not any(world.call(action.name, action.arguments).error for action in actions)
