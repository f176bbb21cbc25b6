"""A lending desk, and models that draft and solve its tasks as a test tells them to."""

import json
import re

from tausweep import Action, Domain, Task, ToolError, tool
from tausweep.synthesis.drafting import Drafting, Order
from tests.scripted import STOP, call, calls, turn_of

EXISTING = (
    "You are a7@example.com. You broke your glasses while camping, so reading has been slow, and "
    "you would like loan L7 to run 2 weeks longer."
)


@tool
def get_loan(db, loan_id: str):
    """Look a loan up."""
    if loan_id not in db.loans:
        raise ToolError("no such loan")
    return db.loans[loan_id]


@tool
def renew(db, loan_id: str, weeks: int):
    """Extend a loan."""
    get_loan(db, loan_id)
    db.loans.edit(loan_id)["weeks"] += weeks
    return db.loans[loan_id]


def domain(**fields):
    usual = {
        "name": "desk",
        "policy": "Renew loans.",
        "tools": [get_loan, renew],
        "data": {
            "members": {f"M{n}": {"email": f"a{n}@example.com"} for n in range(40)},
            "loans": {f"L{n}": {"member": f"M{n}", "weeks": 1, "fee": 1250} for n in range(40)},
        },
        "tasks": [Task("old", EXISTING, [Action("renew", {"loan_id": "L7", "weeks": 2})])],
    }
    return Domain(**usual | fields)


def renewal(loan, weeks=2, story=None, **fields):
    """A whole draft. Its story has words of its own, and ends in what the solver will do."""
    words = " ".join(letter + chr(97 + loan % 26) + chr(97 + loan // 26) for letter in "bcdfghjklm")
    return {
        "actions": [{"name": "renew", "arguments": {"loan_id": f"L{loan}", "weeks": weeks}}],
        "instruction": story or f"{words}: loan L{loan} to run {weeks} weeks longer.",
        **fields,
    }


def writer_of(*drafts):
    """Each new conversation takes the next draft: a reply, or a list of one for each turn."""
    remaining, current = iter(drafts), []

    def write(request):
        if not turn_of(request):
            draft = next(remaining)
            current[:] = draft if isinstance(draft, list) else [draft]
        reply = current[min(turn_of(request), len(current) - 1)]
        return json.dumps(reply) if isinstance(reply, dict) else reply

    return write


def faithful(request):
    """This writer's answer depends on the request alone, as resuming needs."""
    loan = re.search(r'"L(\d+)"', request["messages"][1]["content"])[1]
    return json.dumps(renewal(int(loan), 3))


def customer(request):
    return STOP if turn_of(request) else request["messages"][0]["content"]


def agent(request):
    if turn_of(request):
        return "Done. The fee is 1,250."
    loan, weeks = re.search(
        r"loan (L\d+) to run (\d+)", request["messages"][-1]["content"]
    ).groups()
    return calls(call("renew", {"loan_id": loan, "weeks": int(weeks)}))


def sweep_file(server, folder):
    file = folder / "lab.toml"
    file.write_text(
        f'[endpoints.lab]\nbase_url = "{server.url}"\nattempts = 1\n'
        '[endpoints.lab.prices]\n"*" = {input = 1, output = 10}\n'
    )
    return file


def draft(server, folder, count=1, of=None, budget=None, **fields):
    usual = {"model": "lab/writer", "solver": "lab/agent", "user_model": "lab/user", "writes": 1}
    usual |= {"out": folder / "new.yaml", "sweep": sweep_file(server, folder), "seed": 1}
    return Drafting(of or domain(), Order(count=count, **usual | fields), {"budget": budget}).run()
