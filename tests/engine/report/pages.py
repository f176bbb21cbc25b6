"""Runs for the browsers' tests."""

import json

from tausweep.report.html.page import write_page
from tausweep.store.reader import load_run
from tausweep.triage.kinds import explain
from tests.engine.analysis.stored import group, write_run


def written(*runs):
    write_page([load_run(run) for run in runs], runs[-1] / "page.html", explain)
    return runs[-1] / "page.html"


def nights(folder):
    """Three runs of one day. Task 0 is flaky, and the last run breaks tasks 1 and 2."""
    good, bad = "111110 " + "111111 " * 5, "111110 000000 000000 " + "111111 " * 3
    return [
        write_run(folder / f"night-{day}", group(outcomes, episode=_refunds(outcomes.split())))
        for day, outcomes in enumerate((good, good, bad), 1)
    ]


def remembering(folder):
    """In trial 0 of tasks 0 and 2, the agent says an id of the answer that it was never shown."""

    def episode(task, trial):
        said = "It is L-1077." if task != 1 and trial == 0 else "Which one?"
        asked = {"role": "user", "by": "user", "content": "Renew my loan."}
        return {"messages": [asked, {"role": "assistant", "by": "agent", "content": said}]}

    return write_run(
        folder, group("11 10 11", episode=episode, task=lambda _: {"outputs": ["L-1077"]})
    )


def _refunds(outcomes):
    """A failing trial chats for two more steps, and then refunds the wrong order."""

    def episode(task, trial):
        passed = outcomes[task][trial] == "1"
        messages = [
            {"role": "user", "by": "user", "content": f"A refund, please. {'Now. ' * trial}"},
            *_called("get_order", task, "Delivered. " * 20),
            *_chat("Shall I refund it? " * 30) * (1 if passed else 2),
            *_called("refund", task if passed else 99, "done", write=True),
            {"role": "assistant", "by": "agent", "content": "All set."},
        ]
        wrong = {"table": "orders", "key": str(task), "path": "refunds", "kind": "value"}
        wrong |= {
            side: json.dumps([{"amount": amount, "to": "the card, as {agreed}"}])
            for side, amount in (("goal", 1.0), ("actual", 1))
        }
        return {"messages": messages, "diff": [] if passed else [wrong]}

    return episode


def _chat(question):
    return [
        {"role": "assistant", "by": "agent", "content": question},
        {"role": "user", "by": "user", "content": "Yes."},
    ]


def _called(name, order, result, write=False):
    call = {"id": name, "name": name, "arguments": json.dumps({"order": order})}
    return [
        {"role": "assistant", "by": "agent", "tool_calls": [call]},
        {"role": "tool", "by": "agent", "name": name, "content": result, "write": write},
    ]
