"""The state of one conversation, and what each new message does to it.

Live episodes, the step-by-step environment and rescoring all move through `Conversation.add`.
"""

import copy
import json
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from tausweep.episode.arguments import parse_arguments, with_distinct_ids
from tausweep.episode.outcomes import Flag, Stop
from tausweep.errors import UnusableReply
from tausweep.messages import Json, Message, Side, ToolCall
from tausweep.world.domain import Domain
from tausweep.world.task import Task
from tausweep.world.tool import Tool
from tausweep.world.world import Result

OTHER: dict[Side, Side] = {"agent": "user", "user": "agent"}


class Turn(NamedTuple):
    """One entry of the transcript: a side's own message, or the result of one of its calls."""

    by: Side
    message: Message
    write: bool = False
    offered: Message | None = None
    """The message as the speaker gave it, before calls were dropped or ids filled in."""

    @property
    def role(self) -> str:
        """The role is named as in results files, where the customer is `user`."""
        return "user" if self.by == "user" and self.message.role != "tool" else self.message.role


class Called(NamedTuple):
    """A call that was run."""

    name: str
    arguments: Json
    by: Side
    refused: bool


class Conversation:
    """A world, a transcript, and each side's own history, in which it is the `assistant`."""

    def __init__(self, domain: Domain, task: Task) -> None:
        self.domain, self.task, self.rules = domain, task, domain.rules
        self.world = domain.new_world(task)
        self.side: Side = "user"
        self.stop: Stop | None = None
        self.steps = self.errors = 0
        # This bounds a customer who calls tools for ever, where only the agent's steps count.
        self._customer_rounds = 0
        self.flags: set[str] = set()
        self.transcript: list[Turn] = []
        self.said: list[str] = []
        """The agent's texts that count towards the task's outputs."""
        self.called: list[Called] = []
        self.seen_by: dict[Side, list[Message]] = {
            "agent": [],
            "user": [Message("user", self.rules.greeting)],
        }
        if self.rules.agent_greets:
            self._log("agent", Message("assistant", self.rules.greeting))
            self.said.append(self.rules.greeting)

    def to_fetch(self, message: Message) -> list[tuple[Tool, Json] | None]:
        """For each call that would run, give its tool and arguments if that tool fetches."""
        calls = message.tool_calls if self.rules.run_all_calls else message.tool_calls[:1]
        tools = [self.domain.toolboxes[self.side].get(call.name) for call in calls]
        found: list[tuple[Tool, Json] | None] = []
        if not any(tool and tool.fetches for tool in tools):
            return found
        for call, tool in zip(calls, tools, strict=True):
            if (arguments := parse_arguments(call.arguments)) is None:
                return []
            found.append((tool, arguments) if tool and tool.fetches else None)
        return found

    def add(self, message: Message, fetched: Sequence[Result | None] = ()) -> None:
        """Play the next message of the side whose turn it is.

        `fetched` are its calls' results, in order. They serve only for the tools that fetch.
        """
        if self.side == "agent" or self.rules.every_turn_is_a_step:
            self.steps += 1
        if not message.tool_calls:
            self._log(self.side, message)
            self._say(message.content)
        elif self.side == "agent" and message.tool_calls[0].name == self.rules.respond_tool:
            self._respond_by_call(message)
        else:
            self._call_tools(message, fetched)
        self._check_limits()

    def fail(self, stop: Stop, said: str | None = None) -> None:
        """End the conversation on a failure of the agent, and keep what it said."""
        if said is not None:
            self._log("agent", Message("assistant", said))
        self.stop = stop

    def fork(self) -> "Conversation":
        twin = copy.copy(self)
        twin.world, twin.flags = self.world.fork(), self.flags.copy()
        twin.transcript, twin.said = self.transcript.copy(), self.said.copy()
        twin.called = self.called.copy()
        twin.seen_by = {side: history.copy() for side, history in self.seen_by.items()}
        return twin

    def _log(self, side: Side, message: Message, offered: Message | None = None) -> None:
        self.transcript.append(Turn(side, message, False, offered or message))
        self.seen_by[side].append(message)

    def _say(self, text: str | None) -> None:
        side, rules = self.side, self.rules
        if text is None or not (rules.relay_blank or text.strip()):
            self._unplayable(Stop.EMPTY_REPLY)
            return
        self.side = OTHER[side]
        self.seen_by[self.side].append(Message("user", text))
        if side == "agent":
            self.said.append(text)
        elif self.steps and any(token in text for token in rules.stop_tokens):
            self.stop = Stop.USER_STOP

    def _respond_by_call(self, message: Message) -> None:
        self._log("agent", message)
        self.flags.add(Flag.RESPOND_CALL)
        text = (parse_arguments(message.tool_calls[0].arguments) or {}).get("content")
        if isinstance(text, str):
            self._say(text)
        else:
            self._unplayable(Stop.BAD_ARGUMENTS)

    def _call_tools(self, offered: Message, fetched: Sequence[Result | None]) -> None:
        side, rules = self.side, self.rules
        calls = offered.tool_calls if rules.run_all_calls else offered.tool_calls[:1]
        if len(calls) < len(offered.tool_calls):
            self.flags.add(Flag.DROPPED_CALLS)
        calls = with_distinct_ids(calls, len(self.transcript))
        message = offered if calls is offered.tool_calls else replace(offered, tool_calls=calls)
        self._log(side, message, offered)
        parsed = [parse_arguments(call.arguments) for call in calls]
        readable = [arguments for arguments in parsed if arguments is not None]
        if len(readable) < len(calls):
            self._unplayable(Stop.BAD_ARGUMENTS)
            return
        self._reencode_in_history(message, readable)
        if side == "agent" and rules.run_all_calls and message.content:
            self.said.append(message.content)
        results = iter(fetched)
        for call, arguments in zip(calls, readable, strict=True):
            if self.stop is None:
                self._run(call, arguments, next(results, None))
        self.steps += rules.every_turn_is_a_step
        self._customer_rounds += side == "user"

    def _reencode_in_history(self, message: Message, parsed: list[Json]) -> None:
        """The transcript keeps raw arguments; some editions, and some servers, need valid JSON."""
        raw = [call.arguments for call in message.tool_calls]
        if empty := not all(map(str.strip, raw)):
            self.flags.add(Flag.EMPTY_ARGUMENTS)
        texts = list(map(json.dumps, parsed)) if empty or self.rules.reserialise_arguments else raw
        if texts != raw:
            pairs = zip(message.tool_calls, texts, strict=True)
            calls = tuple([ToolCall(call.name, text, call.id) for call, text in pairs])
            self.seen_by[self.side][-1] = replace(message, tool_calls=calls)

    def _run(self, call: ToolCall, arguments: Json, fetched: Result | None) -> None:
        side = self.side
        tool = self.domain.toolboxes[side].get(call.name)
        if tool and not tool.fits(arguments):
            self.flags.add(Flag.SCHEMA_MISMATCH)
        result = (tool and tool.fetches and fetched) or self.world.call(call.name, arguments, side)
        self.called.append(Called(call.name, arguments, side, result.error))
        message = Message("tool", result.text, (), call.id, call.name, result.error)
        self.transcript.append(Turn(side, message, result.write))
        self.seen_by[side].append(message)
        if result.error:
            self.errors += 1
            self.world.sync()
        if result.aborts or result.ends:
            self.stop = Stop.ABORTED if result.aborts else Stop.TRANSFER

    def _unplayable(self, stop: Stop) -> None:
        if self.side == "user":
            raise UnusableReply(f"the customer's message cannot be played: {stop}")
        self.stop = stop

    def _check_limits(self) -> None:
        rules = self.rules
        if rules.every_turn_is_a_step:
            due = self.stop in (None, Stop.USER_STOP)
        else:
            # The customer still answers the agent's last step, and may stop on it.
            due = self.stop is None and self.side == "agent"
        if due and rules.max_errors is not None and self.errors >= rules.max_errors:
            self.stop = Stop.TOO_MANY_ERRORS
        elif (due and self.steps >= rules.max_steps) or self._customer_rounds > rules.max_steps:
            self.stop = Stop.MAX_STEPS
