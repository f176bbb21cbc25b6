"""A small domain, and the real episode loop playing against the mock with no socket between."""

import asyncio
import json
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

from tausweep import Action, Domain, Task, ToolError, tool
from tausweep.episode.loop import Episode
from tausweep.episode.strategies.registry import Participants
from tausweep.messages import Message, ToolCall
from tausweep.mock.request import Chat, EpisodeLabel
from tausweep.mock.roles.mistakes import intent, slipped
from tausweep.mock.roles.plans import reference_plan


@tool
def get_loan(db, loan_id: str):
    """Look up a loan."""
    return db.loans[loan_id]


@tool
def renew(db, loan_id: str, weeks: int):
    """Extend a loan."""
    if loan_id not in db.loans:
        raise ToolError("no such loan")
    db.loans.edit(loan_id)["weeks"] += weeks
    return db.loans[loan_id]


@tool
def close(db, loan_id: str):
    """End a loan."""
    db.loans.edit(loan_id)["open"] = False
    return db.loans[loan_id]


@tool(ends=True)
def hand_over(db, summary: str):
    """Fetch a librarian."""
    return "On the way."


def renewal(loan_id, weeks):
    return Action("renew", {"loan_id": loan_id, "weeks": weeks})


TASKS = [
    Task("short", "You want to renew L1.", [renewal("L1", 1)]),
    Task("long", "You want to renew L1. Then L2.", [renewal("L1", 1), renewal("L2", 2)], ["77"]),
    Task("twin/a (1)", "You want the usual.", [renewal("L2", 1)]),
    Task("twin b", "You want the usual.", [Action("close", {"loan_id": "L2"})]),
    Task("copy 1", "You need a person.", [Action("hand_over", {"summary": "asked"})], ["desk 4"]),
    Task("copy 2", "You need a person.", [Action("hand_over", {"summary": "asked"})], ["desk 4"]),
]


def domain():
    loans = {key: {"loan_id": key, "weeks": 3, "open": True} for key in ("L1", "L2")}
    tools = [get_loan, renew, close, hand_over]
    return Domain(name="desk", policy="Help.", tools=tools, data={"loans": loans}, tasks=TASKS)


def encoded(message):
    calls = [
        {"id": c.id, "type": "function", "function": {"name": c.name, "arguments": c.arguments}}
        for c in message.tool_calls
    ]
    return {"role": message.role, "content": message.content, "tool_calls": calls or None}


def model_function(responder, model, label):
    async def ask(messages, tools=(), *, check=None):
        body = {"model": model, "messages": [*map(encoded, messages)], "tools": list(tools[:1])}
        said = json.loads(responder.answer(Chat(json.dumps(body).encode(), label)).message)
        calls = [ToolCall(id=c["id"], **c["function"]) for c in said.get("tool_calls", ())]
        return Message.assistant(said["content"], *calls)

    return ask


async def play(responder, domain, task, model="reference", trial=0, labelled=True, **participants):
    """The finished conversation and its score. The customer is never told the agent's model."""
    label = str(EpisodeLabel(domain.name, domain.splits[0], task.id, trial)) if labelled else None
    other = model_function(responder, "other", label)
    models = {"agent": model_function(responder, model, label), "user": other, "judge": other}
    episode = Episode(
        Participants(domain=domain, policy=domain.policy, **participants), task, models, "seed"
    )
    return episode.conversation, await episode.play()


def slip_of(domain, task, model, trial, *, seed=0, slip=0.0):
    """Returns the kind of slip that a mock with this `seed` and `slip` gives an episode, if any."""
    kinds, variant = intent(domain, task, model, trial, seed, slip)
    return next((k for k in kinds if slipped(reference_plan(domain, task), k, variant)), None)


@contextmanager
def in_background(server):
    """Serves from a thread until the block ends, and gives the base URL."""
    loop = asyncio.new_event_loop()
    serving = loop.create_task(server.serve_async())
    with ThreadPoolExecutor(1) as thread:
        thread.submit(loop.run_until_complete, asyncio.wait([serving]))
        try:
            yield server.url
        finally:
            loop.call_soon_threadsafe(serving.cancel)
    loop.close()
