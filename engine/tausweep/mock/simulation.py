"""Works out the role and the episode of a request, and answers in that role."""

import json
import re
from collections import defaultdict
from collections.abc import Iterator
from functools import cache, lru_cache
from itertools import count

from tausweep.episode.strategies.scripted import DECLINE
from tausweep.errors import UsageError
from tausweep.messages import Json, Message
from tausweep.mock.library import Library, MockTask, not_known
from tausweep.mock.request import Answer, ApiError, Chat, EpisodeLabel, needs_label
from tausweep.mock.roles import drafts, judges, utterances
from tausweep.mock.roles.mistakes import bare_name, intent, slipped
from tausweep.mock.roles.plans import AgentPlan, reference_plan
from tausweep.text import json_bytes

_REF = re.compile(r"\(ref ([^/\s()]{1,200}/[^/\s()]{0,200}/[^/\s()]{0,2000}/[0-9]{1,9})\)")
_EPISODES_REMEMBERED = 1 << 16
_DECLINING = [Message.assistant(DECLINE)]


class Simulation:
    """A simulation is the agent, the customer and the judge for a library's tasks.

    An answer depends on the request alone, except that a harness that sends no label is given a
    task's trials in turn. Its customer's first line then ends in "(ref LABEL)".
    """

    def __init__(self, library: Library, *, seed: int = 0, slip: float = 0.0) -> None:
        self.library, self.seed, self.slip = library, seed, slip
        self._trials: dict[MockTask, Iterator[int]] = defaultdict(count)
        self._script = lru_cache(_EPISODES_REMEMBERED)(self._write_script)
        self._opening = cache(lambda case: utterances.opening(case.task))
        self._plan = cache(lambda case: reference_plan(case.domain, case.task))
        self._lines = cache(self._write_lines)

    def answer(self, chat: Chat) -> Answer:
        first = chat.text(0)
        if len(chat.roles) <= 2 and not chat.has_tools and (verdict := self._grade(chat, first)):
            return say(verdict)
        if first.startswith(drafts.WRITER_MARKER) and len(chat.roles) > 1:
            return say(self._draft(chat))
        if label := chat.label or _label_in_text(chat):
            case, trial = self.library.episode(label)
            if case.task.instruction in first:
                return self._customer(chat, first, case)
            if chat.roles.count("user") and chat.text(chat.opening) == case.domain.rules.greeting:
                raise not_known("this version of the task")
            return self._agent(chat, first, case, trial)
        if found := self.library.prompted(first[: 1 << 16]):
            return self._customer(chat, first, found)
        if chat.has_tools or "Action:" in first:
            raise needs_label("The mock's customer did not open this conversation.")
        # τ-bench's simulator speaks, and is verified, when it is built and has no task yet.
        verifying = chat.roles == ["user"] and "true or false" in first
        return say("true" if verifying else _as_asked(first, "Hello."), "unknown")

    def _draft(self, chat: Chat) -> str:
        if not chat.label:
            raise needs_label("The draft's domain is not known.")
        label = EpisodeLabel.parse(chat.label)
        domain = self.library.domain(label.domain)
        if domain is None:
            raise not_known(f"the domain {label.domain:.200}")
        if task := drafts.draft(domain, label.task, chat.text(1)):
            self.library.remember(MockTask(domain, label.split, task))
        return drafts.reply(task)

    def _grade(self, chat: Chat, first: str) -> str | None:
        last = chat.text(-1)
        if judges.FAULT_MARKER in last:
            return judges.fault_report(f"{first}\n{last}")
        if judges.VERDICT_MARKER not in first:
            return None
        ref = _REF.search(last)
        label = chat.label or (ref and ref[1])
        return judges.verdicts(last, self.library.episode(label)[0] if label else None)

    def _customer(self, chat: Chat, system: str, case: MockTask) -> Answer:
        if chat.roles == ["user"]:
            return say(_supervise(case, system))
        # A strategy may drop or add turns, so only the greeting marks the start.
        if len(chat.roles) > 2:
            heard = chat.roles[-1], chat.text(-1)
            message = utterances.reaction(case.domain, case.task, chat.turn, *heard)
            if message.tool_calls:
                return _calling(message, chat.turn)
            return say(_as_asked(system, message.text))
        text = self._opening(case)
        if not chat.label:
            trial = next(self._trials[case])
            text += f" (ref {EpisodeLabel(case.domain.name, case.split, case.task.id, trial)})"
        return say(_as_asked(system, text), "conversations")

    def _agent(self, chat: Chat, system: str, case: MockTask, trial: int) -> Answer:
        in_text = not chat.has_tools and "Action:" in system
        if case.domain.tools and not (chat.has_tools or in_text):
            # This is a side question from a user's own agent.
            return say("OK", "unknown")
        lines, turn = self._script(case, chat.model, trial), chat.turn
        line = lines[min(turn, len(lines) - 1)]
        if in_text:
            return say(_written_out(line, thinks="Thought:" in system))
        return _calling(line, turn) if line.tool_calls else say(line.text)

    def _write_script(self, case: MockTask, model: str, trial: int) -> list[Message]:
        if bare_name(model) == "noop":
            return _DECLINING
        try:
            kinds, variant = intent(case.domain, case.task, model, trial, self.seed, self.slip)
        except UsageError as error:
            raise ApiError(404, "model_not_found", str(error)) from None
        scripts = (self._lines(case, kind, variant) for kind in kinds)
        return next(filter(None, scripts), None) or self._lines(case, None, 0)

    def _write_lines(self, case: MockTask, kind: str | None, variant: int) -> list[Message]:
        plan: AgentPlan | None = (
            slipped(self._plan(case), kind, variant) if kind else self._plan(case)
        )
        return plan.lines() if plan else []


def say(text: str, counter: str | None = None) -> Answer:
    return Answer(json_bytes({"role": "assistant", "content": text}), b"stop", counter)


def _calling(message: Message, turn: int) -> Answer:
    function = {"name": message.tool_calls[0].name, "arguments": message.tool_calls[0].arguments}
    call = {"id": f"call_{turn}", "type": "function", "function": function}
    reply = {"role": "assistant", "content": None, "tool_calls": [call]}
    return Answer(json_bytes(reply), b"tool_calls")


def _label_in_text(chat: Chat) -> str | None:
    for position in range(min(len(chat.roles), 3)):
        if found := _REF.search(chat.text(position)):
            return found[1]
    return None


def _supervise(case: MockTask, question: str) -> str:
    """The verifier accepts every message, so the reflector is seldom asked."""
    marked = case.domain.prompt("user.reflect", transcript="\0", response="\0")
    if question.endswith(marked.rpartition("\0")[2]):
        return "Reflection:\nThe message strayed from the brief.\n\nResponse:\nCould you go on?"
    return "true"


def _as_asked(system: str, text: str) -> str:
    """Returns the customer's message, after a thought if the prompt asks for one."""
    if "User Response:" not in system:
        return text
    label = "Thought:\n" if "Thought:" in system else ""
    return f"{label}I will keep to my brief.\n\nUser Response:\n{text}"


def _written_out(line: Message, *, thinks: bool) -> str:
    action: Json = {"name": "respond", "arguments": {"content": line.text}}
    for call in line.tool_calls:
        action = {"name": call.name, "arguments": json.loads(call.arguments)}
    # The label must not recur, since what follows its last occurrence is parsed.
    written = json.dumps(action).replace("Action:", "Action\\u003a")
    thought = f"Thought:\nThe next step is {action['name']}.\n" if thinks else ""
    return f"{thought}Action:\n{written}"
