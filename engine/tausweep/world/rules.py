"""Everything in which one edition of the benchmark differs from another."""

import random
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cache
from typing import Any


@dataclass(frozen=True, kw_only=True)
class Rules:
    """How a conversation is played and scored. The defaults suit a domain of your own."""

    edition: str = "tausweep"

    # The conversation.
    greeting: str = "Hello, how may I help you?"
    agent_greets: bool = False
    """The greeting opens the conversation. If not, the customer alone sees it, and may not
    stop in answer to it."""
    stop_tokens: tuple[str, ...] = ("###STOP###",)
    max_steps: int = 40
    every_turn_is_a_step: bool = False
    """Count each side's messages and each round of tool results, and let a limit overrule a
    stop in the same step. If not, a step is one message of the agent with its answer."""
    max_errors: int | None = None
    run_all_calls: bool = True
    """If not, a message's first call runs, the others are dropped, and text beside it is not
    searched for outputs."""
    relay_blank: bool = False
    """Pass on an agent's blank message, where it would otherwise end the episode."""
    respond_tool: str | None = None
    """A call by this name is speech, with its text in the argument `content`."""

    # Tools.
    unknown_tool: str = "Error: there is no tool named {name}"
    no_user_tools: str | None = None
    """The answer to a customer's call in a domain that gives the customer no tools."""
    catch_all: bool = False
    """Show the model any exception of a tool. If not, only `ToolError`; others are bugs."""
    sync_goal: bool = True
    """Run the domain's `sync` while the reference actions build the goal."""
    # Left out of a setup's id, since the edition implies it.
    lenient_actions: bool = field(default=False, compare=False)
    """For the `actions` component, a refused call counts too, and only the arguments that the
    caller gave are compared."""

    # Requests.
    agent_params: Mapping[str, Any] = field(default_factory=lambda: {"temperature": 0.0})
    user_params: Mapping[str, Any] = field(default_factory=dict)
    judge_params: Mapping[str, Any] = field(default_factory=lambda: {"temperature": 0.0})
    tool_choice: str | None = None
    name_tool_results: bool = True
    reserialise_arguments: bool = False
    """Show a model its earlier arguments as `json.dumps` writes them, not as it did."""
    seed: int | None = None
    """This seeds the generator of each trial's request `seed`. With None, no seed is sent."""
    user_model: str | None = None
    """The edition's customer. None means the agent's model."""
    judge_model: str | None = None

    # Reporting.
    dropped_stops: tuple[str, ...] = ()
    """Endings that the edition's own harness leaves out of its score. We score them 0."""

    def trial_seed(self, trial: int) -> int | None:
        if self.seed is None:
            return None
        return _trial_seeds(self.seed, 1 << trial.bit_length())[trial]


@cache
def _trial_seeds(seed: int, count: int) -> list[int]:
    generator = random.Random(seed)
    return [generator.randint(0, 1_000_000) for _ in range(count)]
