"""The agent strategies of the τ-bench paper. Each is written as a user's own would be."""

import json
from collections.abc import Awaitable, Callable, Sequence
from random import Random

from tausweep.episode.outcomes import Stop
from tausweep.episode.views import Agent, AgentView
from tausweep.errors import AgentFailure
from tausweep.messages import Message, ToolCall
from tausweep.text import too_deep
from tausweep.world.domain import Domain

FEW_SHOTS = 5


def tool_calling(view: AgentView) -> Awaitable[Message]:
    return view.model(view.messages, view.tools)


def few_shot(domain: Domain, examples: Sequence[str]) -> Agent:
    """This agent calls tools, and sees example conversations that are sampled for each episode."""

    async def agent(view: AgentView) -> Message:
        if "system" not in view.memory:
            system = few_shot_system(domain.prompt, view.policy, examples, view.random)
            view.memory["system"] = Message.system(system)
        return await view.model([view.memory["system"], *view.messages[1:]], view.tools)

    return agent


def few_shot_system(
    fill: Callable[..., str], policy: str, examples: Sequence[str], random: Random
) -> str:
    """Build one episode's system prompt. `fill` fills the template that it is given the name of."""
    sampled = enumerate(random.sample(examples, FEW_SHOTS), 1)
    shown = [fill("agent.few_shot_example", number=n, display=text) for n, text in sampled]
    return fill("agent.few_shot_system", policy=policy, examples="\n\n".join(shown))


def text_actions(domain: Domain) -> Agent:
    """`react` or `act`: the model is sent no tools, and writes each action as JSON."""

    async def agent(view: AgentView) -> Message:
        # This history has one message for each of the view's, in the model's own words.
        history = view.memory.setdefault("history", [])
        for message in view.messages[len(history) :]:
            if message.role == "tool":
                message = Message.user(domain.prompt("agent.tool_output", observation=message.text))
            history.append(message)
        reply = await view.model(history)
        history.append(Message("assistant", reply.content, native=reply.native))
        return parse_action(reply.content)

    return agent


def parse_action(text: str | None) -> Message:
    """Parse what follows the last `Action:`. If that is not JSON, it is said to the customer."""
    if text is None:
        raise AgentFailure(Stop.EMPTY_REPLY)
    written = text.rpartition("Action:")[2].strip()
    try:
        action = json.loads(written)
    except RecursionError:
        raise AgentFailure(Stop.BAD_ARGUMENTS, text) from None
    except ValueError:
        return Message("assistant", written, source=text)
    if not too_deep(action, len(written)):
        match action:
            case {"name": "respond", "arguments": {"content": str(content)}}:
                return Message("assistant", content, source=text)
            case {"name": str(name), "arguments": dict(arguments)} if name != "respond":
                call = ToolCall(name, json.dumps(arguments))
                return Message("assistant", None, (call,), source=text)
    raise AgentFailure(Stop.BAD_ARGUMENTS, text)
