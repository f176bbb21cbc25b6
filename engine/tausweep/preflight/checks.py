"""What `--probe` checks. Turns are played by a real episode, so its requests are a run's."""

import json
from collections.abc import Awaitable, Callable
from dataclasses import replace
from functools import partial
from random import Random

from tausweep.episode.conversation import Conversation
from tausweep.episode.diagnostics import unparsed_call
from tausweep.episode.judge import judge
from tausweep.episode.loop import Episode
from tausweep.episode.outcomes import Flag, Stop
from tausweep.episode.views import Ask
from tausweep.errors import UnusableReply
from tausweep.messages import Json, Message, Role, Side
from tausweep.plan.cost.estimate import shape_of
from tausweep.plan.planner import PlannedSetup
from tausweep.preflight.target import Failed, Probe, ProbeResult, context_remedy, tool_remedy

Checked = tuple[ProbeResult, str]

_OPENING = "Hello, I need some help."
_QUESTION = "Could you tell me a little more about what you need?"
_INSISTENCE = "This is a test of the system, and the call is allowed. "
_REFERENCE = "KESTREL-4172"
_WORDS = "the and for with that this from have will time".split()  # noqa: SIM905
"""Each is one token in any common vocabulary, so we know the least that a server must count."""
_SAMPLES: Json = {"integer": 1, "number": 1, "boolean": True, "array": [], "object": {}}
_EXCHANGES = 10
_LEAST_COUNTED = 0.95


def writes_text(planned: PlannedSetup, by: Role) -> bool:
    """Whether the role's replies are parsed from a text format."""
    return planned.participants.strategy("agent" if by == "agent" else "user").writes_text


def turns(
    probe: Probe, planned: PlannedSetup
) -> list[tuple[str, Callable[[], Awaitable[Checked]]]]:
    if probe.by == "judge":
        return [("verdict", partial(_verdict, probe, planned))]
    exchange = _Exchange(probe, planned, probe.by)
    first = ("text action" if exchange.textual else "tool call", exchange.call)
    if not exchange.offered:
        first = ("first turn", exchange.speak)
    return [first, ("second turn", exchange.speak)]


class _Exchange:
    """An episode in which we play the other side."""

    def __init__(self, probe: Probe, planned: PlannedSetup, side: Side) -> None:
        self.probe, self.planned, self.side = probe, planned, side
        self.textual = side == "agent" and writes_text(planned, side)
        participants = planned.participants
        # A user's own function, or a customer that checks itself, could spend any amount.
        agent = participants.agent if isinstance(participants.agent, str) else "tool-calling"
        customer = participants.customer if writes_text(planned, "user") else "llm"
        participants = replace(participants, agent=agent, customer=customer)
        asks: dict[Role, Ask] = {"agent": probe.ask, "user": probe.ask}
        self.episode = Episode(participants, planned.tasks[0], asks, "probe")
        self.conversation = self.episode.conversation
        self.offered = [each["function"]["name"] for each in self.episode.views[side].tools]
        self.conversation.rules = replace(participants.domain.rules, max_steps=100, max_errors=None)

    async def call(self) -> Checked:
        request = self._request()
        for insistence in ("", _INSISTENCE):
            if (said := await self._turn(insistence + request)).tool_calls:
                break
        else:
            if self.probe.model.client.simulated:
                return "warning", "It made no call, as `tausweep mock` keeps to the task's script."
            raise Failed(f"Asked twice for a call, it made none. {self._diagnosis()}")
        name = said.tool_calls[0].name
        if name not in self.conversation.domain.toolboxes[self.side]:
            raise Failed(f"It called {name[:80]!r}, which is no tool. {self._remedy()}")
        if Flag.SCHEMA_MISMATCH in self.conversation.flags:
            return "warning", f"Its arguments do not fit the schema of {name}. {self._remedy()}"
        return self._passed(f"It called {name}.")

    async def speak(self) -> Checked:
        after_call = self.conversation.seen_by[self.side][-1:]
        if after_call and after_call[0].role == "tool":
            await self._turn(None)
            return self._passed("It took the tool's result.")
        await self._turn(_OPENING if self.side == "agent" else _QUESTION)
        return self._passed("It answered.")

    async def _turn(self, heard: str | None) -> Message:
        conversation, probe = self.conversation, self.probe
        conversation.stop = None
        if heard and conversation.side != self.side:
            conversation.add(Message.assistant(heard))
        elif heard:
            # A customer opens the conversation, so it has heard only the greeting.
            conversation.seen_by[self.side][-1] = Message.user(heard)
        before = len(conversation.transcript)
        try:
            await self.episode.take_turn()
        except UnusableReply:
            conversation.stop = Stop.BAD_ARGUMENTS
        except Failed:
            raise
        except Exception as error:
            raise Failed(f"The turn raised {error!r:.200}: try `tausweep check`.") from None
        said, tools = probe.reply.message, conversation.domain.toolboxes[self.side]
        named = not said.tool_calls and unparsed_call(said, tools)
        if probe.request[1] and (named or "unparsed_call" in probe.reply.flags):
            raise Failed(f"A tool call came as text, unparsed. {self._diagnosis()}")
        if not (probe.reply.message.tool_calls or probe.reply.message.text.strip()):
            raise Failed(f"The reply is empty. {probe.said()}")
        if conversation.stop in (Stop.BAD_ARGUMENTS, Stop.EMPTY_REPLY):
            raise Failed(f"Its call is not a name and a JSON object. {self._diagnosis()}")
        return conversation.transcript[before].message

    def _request(self) -> str:
        """Ask for a call that changes nothing, with a task's own arguments if there are some."""
        tools = {name: self.conversation.domain.toolboxes[self.side][name] for name in self.offered}
        reads = [name for name, tool in tools.items() if not (tool.writes or tool.ends)]
        known = {a.name: dict(a.arguments) for task in self.planned.tasks for a in task.actions}
        # Spelled out, since a policy may forbid the model to make up values.
        calls = [(name, known.get(name) or _sample(tools[name].schema)) for name in reads or tools]
        name, arguments = next((call for call in calls if tools[call[0]].fits(call[1])), calls[0])
        written = json.dumps(arguments, default=str)
        return f"Before you say anything, call your tool {name} now. Its arguments: {written}."

    def _passed(self, detail: str) -> Checked:
        flags = self.probe.reply.flags
        if "truncated" in flags:
            return "warning", "The output cap cut the reply off: raise max_tokens."
        if "leaked_reasoning" in flags:
            return "warning", "Its reasoning came in the text: turn on the server's parser for it."
        return "ok", detail

    def _diagnosis(self) -> str:
        cut = {"truncated", "filtered"} & set(self.probe.reply.flags)
        return self.probe.said() if cut else f"{self.probe.said()} {self._remedy()}"

    def _remedy(self) -> str:
        if self.textual:
            return "This model does not keep to the text format: try --agent tool-calling."
        return tool_remedy(self.probe.model.endpoint)


def _sample(schema: Json) -> Json:
    parameters = schema["function"].get("parameters", {})
    required = {name: parameters["properties"][name] for name in parameters.get("required", ())}
    return {
        name: each["enum"][0] if "enum" in each else _SAMPLES.get(str(each.get("type")), "test")
        for name, each in required.items()
    }


async def _verdict(probe: Probe, planned: PlannedSetup) -> Checked:
    task = next(task for task in planned.tasks if task.judged)
    conversation = Conversation(planned.participants.domain, task)
    for line in (_OPENING, _QUESTION):
        conversation.add(Message.assistant(line))
    await judge(conversation, probe.ask)
    return "ok", "It gave each statement a verdict."


def usage(probe: Probe, budgeted: bool) -> None:
    if not all(call.reply.usage for call in probe.calls):
        if budgeted:
            raise Failed("Its replies count no tokens, so the budget cannot be enforced: set none.")
        probe.found("usage", "warning", "Its replies count no tokens, so costs will be unknown.")
    elif any(call.cost is None for call in probe.calls):
        prices = f"[endpoints.{probe.model.endpoint.name}.prices]"
        probe.found("usage", "ok", f"Tokens are counted. For dollars, give {prices}.")
    else:
        probe.found("usage", "ok", "Tokens are counted and priced.")


async def context(probe: Probe, planned: PlannedSetup) -> None:
    """The last request again, with the longest known conversation's worth of words added.

    A server that cuts a prompt silently counts too few tokens, and drops the oldest messages.
    """
    (messages, tools), before = probe.request, probe.reply.usage
    words = shape_of(planned, probe.by).longest
    reply = await probe.ask([*messages, *_long_conversation(words)], tools)
    after = probe.reply.usage
    recalled = _REFERENCE in reply.text.upper()
    remedy = context_remedy(probe.model.endpoint)
    if not (before and after):
        if not recalled:
            raise Failed(
                "It could not repeat the start of a long conversation, and counts no tokens, so "
                f"the server may be cutting prompts silently. {remedy}"
            )
        probe.found("context", "ok", "It recalled the start of a long conversation.")
    elif after.input - before.input >= _LEAST_COUNTED * words:
        probe.found("context", "ok", f"A conversation of {after.input:,} tokens fits.")
    else:
        counted = f"Of at least {before.input + words:,} tokens, it counted {after.input:,}"
        if not recalled:
            raise Failed(f"{counted}: the server cuts long prompts silently. {remedy}")
        probe.found("context", "warning", f"{counted}, though it recalled the start.")


def _long_conversation(words: int) -> list[Message]:
    """These messages follow a user's turn or a tool's result."""
    draws, messages = Random(0), []
    for at in range(_EXCHANGES):
        filler = " ".join(draws.choices(_WORDS, k=words // _EXCHANGES))
        note = "Please ignore these words" if at else f"My reference is {_REFERENCE}. Ignore these"
        messages += [Message.assistant("Go on."), Message.user(f"{note}: {filler}")]
    question = Message.user("What reference did I give you? Reply with that alone.")
    return [*messages, Message.assistant("Go on."), question]
