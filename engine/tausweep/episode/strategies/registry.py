"""The table of built-in strategies, and the two participants in a setup's episodes."""

import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from tausweep.episode.strategies import agents, customers
from tausweep.episode.strategies.human import human
from tausweep.episode.strategies.scripted import script
from tausweep.episode.views import Agent, Customer, View
from tausweep.messages import Message, Side
from tausweep.world.domain import Domain
from tausweep.world.task import Task

BASELINES = ("reference", "noop")
"""These agents follow a script, and call no model."""
SCRIPTED = "scripted"
"""The customer of a baseline says its part of the same script."""


@dataclass(frozen=True)
class Strategy:
    """A built-in agent or customer. To add one, add a row to `AGENTS` or `CUSTOMERS`."""

    make: Callable[["Participants"], Callable[[Any], Any]]
    prompts: tuple[str, ...]
    """The names of the templates that it uses, which enter a setup's id."""
    system: str | None = None
    """The template of its system prompt, where that is not `agent.system` or `user.system`."""
    instruction: str | None = None
    """The template that tells an agent how to write its actions."""
    writes_text: bool = False
    """Its replies are parsed from a text format. Such an agent reads its tools in its prompt."""
    uses_examples: bool = False


def _text_agent(instruction: str) -> Strategy:
    return Strategy(
        lambda p: agents.text_actions(p.domain),
        ("agent.text_system", instruction, "agent.tool_output"),
        system="agent.text_system",
        instruction=instruction,
        writes_text=True,
    )


_TOOL_CALLING = Strategy(lambda _: agents.tool_calling, ("agent.system",))
AGENTS = {
    "tool-calling": _TOOL_CALLING,
    "act": _text_agent("agent.act_instruction"),
    "react": _text_agent("agent.react_instruction"),
    "few-shot": Strategy(
        lambda p: agents.few_shot(p.domain, p.examples),
        ("agent.few_shot_system", "agent.few_shot_example"),
        uses_examples=True,
    ),
    **dict.fromkeys(BASELINES, _TOOL_CALLING),
}
CUSTOMERS = {
    "llm": Strategy(lambda _: customers.llm, ("user.system",)),
    "react": Strategy(
        lambda p: customers.react(p.domain),
        ("user.react_system",),
        system="user.react_system",
        writes_text=True,
    ),
    "verify": Strategy(lambda p: customers.verify(p.domain), ("user.system", "user.verify")),
    "reflection": Strategy(
        lambda p: customers.reflection(p.domain), ("user.system", "user.verify", "user.reflect")
    ),
    "human": Strategy(lambda p: human(p.domain), ("user.system",)),
}


def agent_strategy(agent: str | Agent) -> Strategy:
    """A user's own agent is given the same prompts as the default one."""
    return AGENTS.get(str(agent), _TOOL_CALLING)


@dataclass(kw_only=True, eq=False)
class Participants:
    """`agent` and `customer` are each a strategy's name or a user's own function."""

    domain: Domain
    policy: str
    agent: str | Agent = "tool-calling"
    customer: str | Customer = "llm"
    persona: str | None = None
    examples: Sequence[str] = ()
    judged: bool = True
    """If this is false, the judge's component is left out of the reward."""
    agent_has_model: bool = False
    agent_failures: Sequence[str] = ()
    """The names of the exceptions that count as the agent's giving up."""
    _customer_systems: dict[tuple[str, str], Message] = field(
        default_factory=dict, init=False, repr=False
    )

    def strategy(self, side: Side) -> Strategy:
        if side == "agent":
            return agent_strategy(self.agent)
        return CUSTOMERS.get(str(self.customer), CUSTOMERS["llm"])

    @property
    def built_in(self) -> list[Side]:
        """List the sides that are played by no code of the user's."""
        chosen: dict[Side, object] = {"agent": self.agent, "user": self.customer}
        return [side for side, speaker in chosen.items() if isinstance(speaker, str)]

    @cached_property
    def agent_system(self) -> Message:
        domain, strategy, values = self.domain, self.strategy("agent"), {"policy": self.policy}
        if strategy.instruction:
            values["tools"] = json.dumps(domain.schemas["agent"])
            values["instruction"] = domain.prompt(strategy.instruction)
        return Message.system(domain.prompt(strategy.system or "agent.system", **values))

    def system_and_policy(self, task: Task) -> tuple[Message, str]:
        """Return the agent's system prompt and policy for this task."""
        retrieval = self.domain.retrieval
        if not (retrieval and (complete := retrieval.policy_for)):
            return self.agent_system, self.policy
        return Message.system(complete(self.agent_system.text, task)), complete(self.policy, task)

    def customer_system(self, task: Task) -> Message:
        name = self.strategy("user").system or "user.system"
        if f"{name}_without_tools" in self.domain.prompts and not self.domain.user_schemas(task):
            name += "_without_tools"
        if (key := (name, task.instruction)) not in self._customer_systems:
            block = self.domain.prompt("user.instruction_block", instruction=task.instruction)
            text = self.domain.prompt(name, instruction_block=block)
            self._customer_systems[key] = Message.system(customers.with_persona(text, self.persona))
        return self._customer_systems[key]

    def speakers(self, task: Task) -> dict[Side, Callable[[Any], Any]]:
        if self.agent not in BASELINES:
            return {"agent": self._agent, "user": self._customer}
        plays = self.agent == "reference"
        lines = script(self.domain, task.actions if plays else (), task.outputs if plays else ())
        customer = _reciter(lines, "user") if self.customer == SCRIPTED else self._customer
        return {"agent": _reciter(lines, "agent"), "user": customer}

    def prompt_names(self) -> list[str]:
        """List the templates that these strategies use."""
        return [
            *self.strategy("agent").prompts,
            *self.strategy("user").prompts,
            *(name for name in self.domain.prompts if name.endswith("_without_tools")),
            "user.instruction_block",
            *(("judge.system", "judge.user") if self.judged else ()),
        ]

    @cached_property
    def _agent(self) -> Agent:
        return self.strategy("agent").make(self) if isinstance(self.agent, str) else self.agent

    @cached_property
    def _customer(self) -> Customer:
        chosen = self.customer
        return CUSTOMERS[chosen].make(self) if isinstance(chosen, str) else chosen


def _reciter(lines: Sequence[tuple[Side, Message]], side: Side) -> Callable[[View], Any]:
    """Make a speaker that says one side's lines in order, and then repeats the last."""
    own = [message for by, message in lines if by == side]

    async def recite(view: View) -> Message:
        at = view.memory["line"] = view.memory.get("line", -1) + 1
        return own[min(at, len(own) - 1)]

    return recite
