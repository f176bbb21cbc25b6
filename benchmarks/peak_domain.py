"""Prompts so short that a small model on one core gives several replies a second."""

import tausweep


@tausweep.tool
def opening_hours(db: object) -> str:
    """Look up the opening hours."""
    return "9 to 5"


domain = tausweep.Domain(
    name="desk",
    policy="Answer briefly.",
    tools=[opening_hours],
    data={},
    # No task is played twice, or the server's prompt cache would favour the later seconds of a run.
    tasks=[tausweep.Task(str(n), f"Shop {n}?", [], ["9"]) for n in range(1000)],
)


async def agent(view: tausweep.AgentView) -> str:
    return (await view.model(view.messages, max_tokens=4)).text or "Yes."


async def customer(view: tausweep.CustomerView) -> str:
    return "###STOP###" if len(view.messages) > 8 else view.instruction
