"""The customer strategies of the τ-bench paper, with the defects that bear on its scores."""

from collections.abc import Awaitable

from tausweep.episode.views import Customer, CustomerView
from tausweep.messages import Message
from tausweep.world.domain import Domain

_VERIFY_TRIES = 3
# The labels are swapped, as published: the customer's own lines are shown as the agent's.
_LABELS = {"system": "System", "user": "Customer", "assistant": "Agent", "tool": "Tool"}

PERSONAS = {
    "impatient": "You are in a hurry. Say so, press for speed, and dislike repeating things.",
    "confused": (
        "You are easily muddled. Ask what terms mean, give details out of order, and need "
        "explanations repeated. The facts that you give are still correct."
    ),
    "terse": "Use as few words as you can. Answer only what was asked, and volunteer nothing.",
    "pushy": (
        "Whenever you are told no, argue once or twice for an exception, appealing to loyalty or "
        "hardship. If one is offered that your instructions do not ask for, turn it down."
    ),
}


def with_persona(system: str, persona: str | None) -> str:
    if persona is None:
        return system
    return (
        f"{system}\n\nYour manner: {persona}\nThis changes only how you speak. What you want, "
        "what you know and what you will accept stay exactly as given above."
    )


def llm(view: CustomerView) -> Awaitable[Message]:
    return view.model(view.messages, view.tools)


def _own_history(view: CustomerView) -> list[Message]:
    """Update the history that the strategy keeps for itself with what it has heard since."""
    history: list[Message] = view.memory.setdefault("history", [])
    news = view.messages[view.memory.get("heard", 0) :]
    history += (message for message in news if message.role != "assistant")
    view.memory["heard"] = len(view.messages)
    return history


def react(domain: Domain) -> Customer:
    """This customer thinks and then speaks. As published, a `Thought:` reaches the agent too."""

    def spoken(reply: Message) -> Message:
        if reply.tool_calls:
            return reply
        for token in domain.rules.stop_tokens:
            if token in reply.text:
                return Message("assistant", token, source=reply.text)
        label = "Thought:" if "Thought:" in reply.text else "User Response:"
        return Message("assistant", _after(label, reply), source=reply.text)

    async def customer(view: CustomerView) -> Message:
        history = _own_history(view)
        history.append(await view.model(history, view.tools, check=spoken))
        return spoken(history[-1])

    return customer


def verify(domain: Domain) -> Customer:
    """This customer samples until a reply is verified. As published, it forgets unverified ones."""

    async def customer(view: CustomerView) -> Message:
        history = _own_history(view)
        for _ in range(_VERIFY_TRIES):
            reply = await view.model(history, view.tools)
            # The published verifier is shown LiteLLM's printout of the message.
            printed = (
                f"Message(content={reply.content!r}, role='assistant', tool_calls=None, "
                "function_call=None, provider_specific_fields=None)"
            )
            if reply.tool_calls or await _verified(domain, view, history, printed):
                history.append(reply)
                break
        return reply

    return customer


def reflection(domain: Domain) -> Customer:
    """This customer samples again once, after a suggestion. As published, it remembers both."""

    def suggestion(reply: Message) -> str:
        return _after("Response:", reply)

    async def customer(view: CustomerView) -> Message:
        history = _own_history(view)
        draft = history.copy()
        first = await view.model(draft, view.tools)
        history.append(first)
        if first.tool_calls or await _verified(domain, view, draft, first.text):
            return first
        asked = _about(domain, "user.reflect", draft, first.text)
        draft.append(Message.user(suggestion(await view.model(asked, check=suggestion))))
        second = await view.model(draft, view.tools)
        history.append(second)
        accepted = second.tool_calls or await _verified(domain, view, draft, second.text)
        return second if accepted else first

    return customer


async def _verified(
    domain: Domain, view: CustomerView, history: list[Message], response: str
) -> bool:
    verdict = await view.model(_about(domain, "user.verify", history, response))
    return "true" in verdict.text.lower()


def _about(domain: Domain, prompt: str, history: list[Message], response: str) -> list[Message]:
    transcript = "\n".join(f"{_LABELS[message.role]}: {message.content}" for message in history)
    return [Message.user(domain.prompt(prompt, transcript=transcript, response=response))]


def _after(label: str, reply: Message) -> str:
    _, *rest = reply.text.split(label)
    if len(rest) != 1 or not rest[0].strip():
        raise ValueError(f"it does not have one {label!r} with text after it")
    return rest[0].strip()
