"""Plans what the mock's agent does in an episode, and turns the plan into messages."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from tausweep.episode.conversation import Conversation
from tausweep.episode.reward import score
from tausweep.messages import Message
from tausweep.mock.roles import utterances
from tausweep.mock.roles.facts import Facts, is_transfer
from tausweep.world.domain import Domain
from tausweep.world.task import Action, Task

_MOST_LOOKUPS = 3


@dataclass(frozen=True)
class AgentPlan:
    domain: Domain
    task: Task
    steps: Sequence[Action]
    """These are both sides' calls, in order. The agent asks the customer to make theirs."""
    outputs: Sequence[str]
    confirms: bool
    """The agent asks before each write."""
    stalls: bool = False
    """The agent never finishes, but repeats the last step or, if there is none, a question."""

    def lines(self) -> list[Message]:
        """Returns the agent's messages. The last one is repeated until the conversation ends."""
        lines: list[Message] = []
        for step in self.steps:
            if step.by == "user":
                lines.append(Message.assistant(utterances.request(step)))
            elif not self._ends(step):
                if self.confirms and self.writes(step):
                    lines.append(Message.assistant(utterances.proposal(step)))
                lines.append(utterances.call(step))
        if self.stalls:
            return lines or [Message.assistant(utterances.STALL)]
        if ending := next(filter(self._ends, self.steps), None):
            offer = utterances.answers(self.outputs) + utterances.OFFER_TRANSFER
            return [*lines, Message.assistant(offer), utterances.call(ending)]
        return [*lines, Message.assistant(self._closing())]

    def writes(self, step: Action) -> bool:
        tool = self.domain.toolboxes[step.by].get(step.name)
        pairs = zip(self.task.actions, self.domain.goal(self.task).results, strict=True)
        return tool is not None and (
            tool.writes or any(result.write for action, result in pairs if action.name == step.name)
        )

    def rehearse(self) -> Conversation:
        """Runs the plan against the mock's customer, with the real tools."""
        domain, task, lines = self.domain, self.task, self.lines()
        conversation = Conversation(domain, task)
        conversation.add(Message.assistant("Hello!"))
        turn = 0
        while conversation.stop is None:
            if conversation.side == "agent":
                conversation.add(lines[min(turn, len(lines) - 1)])
                turn += 1
            else:
                heard = conversation.seen_by["user"][-1]
                conversation.add(utterances.reaction(domain, task, turn, heard.role, heard.text))
        return conversation

    def _ends(self, step: Action) -> bool:
        tool = self.domain.toolboxes[step.by].get(step.name)
        return step.by == "agent" and tool is not None and tool.ends

    def _closing(self) -> str:
        if any(is_transfer(self.domain, step.name) for step in self.steps):
            return utterances.answers(self.outputs) + utterances.TRANSFERRED
        outcome = utterances.DONE if any(map(self.writes, self.steps)) else utterances.LOOKED
        return utterances.closing(outcome, self.outputs)


def reference_plan(domain: Domain, task: Task) -> AgentPlan:
    """Plans the task's own actions, with lookups and confirmations if the step limit allows."""
    bare = AgentPlan(domain, task, task.actions, task.outputs, confirms=False)
    natural = replace(bare, steps=[*_lookups(bare), *task.actions], confirms=True)
    return natural if score(natural.rehearse()).reward else bare


def _lookups(plan: AgentPlan) -> list[Action]:
    """Returns reads of the customer's records, for a task that lists none."""
    domain, task = plan.domain, plan.task
    agents = [step for step in task.actions if step.by == "agent"]
    if not all(plan.writes(step) or is_transfer(domain, step.name) for step in agents):
        return []
    facts, found = Facts(domain, task), []
    for tool in domain.tools:
        if tool.writes or tool.hidden or is_transfer(domain, tool.name):
            continue
        if (step := facts.fill(tool)) and (result := facts.attempt(step, writes=False)):
            facts.learn(result)
            found.append(step)
    return found[:_MOST_LOOKUPS]
