"""Who plays the two sides of a setup's episodes, and what they are told."""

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
AGENTS = ("tool-calling", "act", "react", "few-shot", *BASELINES)
CUSTOMERS = ("llm", "react", "verify", "reflection", "human")
SCRIPTED = "scripted"
"""The customer of a baseline: it plays its part of the same script, and calls no model."""

_AGENT_PROMPTS = {
    "act": ("agent.text_system", "agent.act_instruction", "agent.tool_output"),
    "react": ("agent.text_system", "agent.react_instruction", "agent.tool_output"),
    "few-shot": ("agent.few_shot_system", "agent.few_shot_example"),
}
_CUSTOMER_PROMPTS = {
    "react": ("user.react_system",),
    "verify": ("user.system", "user.verify"),
    "reflection": ("user.system", "user.verify", "user.reflect"),
}
_CUSTOMER_MAKERS: dict[str, Callable[[Domain], Customer]] = {
    "llm": lambda _: customers.llm,
    "react": customers.react,
    "verify": customers.verify,
    "reflection": customers.reflection,
    "human": human,
}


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
    """If not, the judge's component is left out of the reward."""
    agent_has_model: bool = False
    _customer_systems: dict[tuple[str, str], Message] = field(
        default_factory=dict, init=False, repr=False
    )

    @cached_property
    def agent_system(self) -> Message:
        if self.agent in ("act", "react"):
            return Message.system(agents.text_system(self.domain, self.policy, str(self.agent)))
        return Message.system(self.domain.prompt("agent.system", policy=self.policy))

    def told(self, task: Task) -> tuple[Message, str]:
        """The agent's system prompt and policy in this task."""
        retrieval = self.domain.retrieval
        if not (retrieval and (complete := retrieval.policy_for)):
            return self.agent_system, self.policy
        return Message.system(complete(self.agent_system.text, task)), complete(self.policy, task)

    def customer_system(self, task: Task) -> Message:
        name = "user.react_system" if self.customer == "react" else "user.system"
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
        """The templates that this cast's strategies use."""
        return [
            *_AGENT_PROMPTS.get(str(self.agent), ("agent.system",)),
            *_CUSTOMER_PROMPTS.get(str(self.customer), ("user.system",)),
            *(name for name in self.domain.prompts if name.endswith("_without_tools")),
            "user.instruction_block",
            *(("judge.system", "judge.user") if self.judged else ()),
        ]

    @cached_property
    def _agent(self) -> Agent:
        if not isinstance(self.agent, str):
            return self.agent
        if self.agent == "few-shot":
            return agents.few_shot(self.domain, self.examples)
        if self.agent in ("act", "react"):
            return agents.text_actions(self.domain)
        return agents.tool_calling

    @cached_property
    def _customer(self) -> Customer:
        chosen = self.customer
        return _CUSTOMER_MAKERS[chosen](self.domain) if isinstance(chosen, str) else chosen


def _reciter(lines: Sequence[tuple[Side, Message]], side: Side) -> Callable[[View], Any]:
    """Says one side's lines in order, and then repeats the last."""
    own = [message for by, message in lines if by == side]

    async def recite(view: View) -> Message:
        at = view.memory["line"] = view.memory.get("line", -1) + 1
        return own[min(at, len(own) - 1)]

    return recite
