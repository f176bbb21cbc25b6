"""A job's model calls are replayed from the journal, or else sent and journalled."""

import asyncio
import time
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from itertools import chain, count
from operator import attrgetter
from typing import Any

import orjson

from tausweep.episode.arguments import parse_arguments
from tausweep.episode.outcomes import Flag
from tausweep.episode.views import Ask
from tausweep.errors import (
    CapReached,
    ContentFiltered,
    ContextOverflow,
    ContextTooSmall,
    Halted,
    MalformedCall,
    ProviderError,
    UnusableReply,
    UsageError,
)
from tausweep.messages import ROLES, Call, Json, Message, Reply, Role
from tausweep.models.bodies import Body, Pending, Submitted
from tausweep.models.limits.rejections import ROLE_FLAGS
from tausweep.models.model import Affinity, Model
from tausweep.store.journal import Entry, journal_line, read_line

SAMPLES = 3
"""The customer or judge is sampled up to this often for a usable reply, and the agent once."""

Check = Callable[[Message], object]
Key = tuple[int, str, int]
_NO_REPLY = Reply(Message("assistant"))
_TOOL: Any = "tool"
"""What the journal has in place of a role, for the result of a tool that fetches, and for
the id of a request in background mode."""
_CALL_FIELDS = Entry._fields[Entry._fields.index("by") :]
_journalled = attrgetter(*_CALL_FIELDS)
_WITHHELD = {
    b'"filtered"': ContentFiltered,
    b'"unparsed_call"': MalformedCall,
    b'"truncated"': CapReached,
}
"""The errors that stand for a reply, by what the journal holds in place of its body."""
_BODIES = {kind: body for body, kind in _WITHHELD.items()}
_RELAYED = "relayed."
"""This starts the key of a request that an agent sent to its base URL."""
_RETRIED = {"user": Flag.CUSTOMER_RETRIED, "judge": Flag.JUDGE_RETRIED}


class CallLog:
    """`on_reply` is told each new call, and its journal line, before the episode sees it."""

    def __init__(
        self,
        episode_id: str,
        models: Mapping[Role, Model],
        affinity: Affinity,
        on_reply: Callable[[str, Model, Call, bytes], None],
    ) -> None:
        self.episode_id, self.models, self.affinity = episode_id, models, affinity
        self.on_reply = on_reply
        self.made: list[Call] = []
        """Every reply that this episode has paid for, in any launch."""
        self.lines: list[bytes] = []
        """The journal's line for each of those replies."""
        self.generation = 0
        self.failure: BaseException | None = None
        """This error leaves the episode unscored, even if a user's agent catches it."""
        self.asking: Role = "user"
        self.blocked = False
        """A content filter has refused a request of the customer or the judge."""
        self.flags: set[str] = set()
        """The flags of the replies that the provider withheld."""
        self._withheld: dict[Key, type[ProviderError]] = {}
        self.on_result: Callable[[str, bytes], None] = lambda episode_id, line: None
        """This is told the journal line of each newly fetched result."""
        self.fetch_state = ""
        self._results: dict[Key, bytes] = {}
        self._answered: set[Role] = set()
        self._known: dict[Key, Call] = {}
        self._asked: dict[str, int] = {}
        self._relayed: dict[Key, tuple[Call, bytes]] = {}
        self.on_agent_call: Callable[[Call, Body], None] | None = None
        """This is told each reply that the agent gets, whether it is new or replayed."""

    @property
    def paid(self) -> float:
        return sum(call.cost or 0.0 for call in self.made)

    def askers(self) -> dict[Role, Ask]:
        return {by: partial(self.ask, by) for by in ROLES}

    def fork(self) -> "CallLog":
        """Return a log for a copy of the episode, which has paid for nothing yet."""
        twin = CallLog(self.episode_id, self.models, self.affinity, self.on_reply)
        twin._answered, twin.fetch_state = self._answered.copy(), self.fetch_state
        return twin

    def load(self, lines: Sequence[bytes]) -> None:
        """Load what earlier tries paid for. A reply counts as discarded until it is replayed."""
        self.lines += lines
        for entry, body in map(read_line, lines):
            self.generation = max(self.generation, entry.generation)
            if entry.by == _TOOL:
                self._results[entry.generation, entry.request, entry.occurrence] = body
                continue
            if kind := _WITHHELD.get(body.strip()):
                self._note(entry.by, (entry.generation, entry.request, entry.occurrence), kind)
                continue
            call = Call(reply=_NO_REPLY, **{name: getattr(entry, name) for name in _CALL_FIELDS})
            call.discarded = True
            self.made.append(call)
            if entry.request.startswith(_RELAYED) and not entry.discarded:
                self._relayed[entry.generation, entry.request, entry.occurrence] = call, body
            try:
                call.reply = self.models[entry.by].decode(body)
            except (ProviderError, KeyError):
                continue
            if not entry.discarded:
                self._known[entry.generation, entry.request, entry.occurrence] = call
        self.made.sort(key=lambda call: call.started)

    def restart(self) -> None:
        """Begin the conversation again, replaying nothing."""
        self.generation += 1
        self.failure, self.blocked, self.fetch_state = None, False, ""
        self._asked.clear()
        self.flags.clear()
        for call in self.made:
            call.discarded = True

    async def ask(
        self,
        by: Role,
        messages: Sequence[Message],
        tools: Sequence[Json] = (),
        *,
        check: Check | None = None,
        **params: Any,
    ) -> Message:
        if self.failure:
            raise self.failure
        self.asking = by
        model = self.model(by).variant(params) if params else self.model(by)
        try:
            body = Body(partial(model.wire.encode, tuple(messages), tools, self.episode_id))
        except AttributeError:
            raise TypeError("view.model takes a list of tausweep.Message") from None
        key = self.next_key(body.digest)
        if self._known and (call := self._known.pop(key, None)):
            call.discarded = False
        elif self._withheld and key in self._withheld:
            return self._withheld_reply(self._withheld[key]("the provider withheld the reply"))
        else:
            try:
                call, _ = await self._sample(by, model, body, key, check)
            except (CapReached, ContentFiltered, MalformedCall) as error:
                return self._withheld_reply(error)
            except (ProviderError, UnusableReply, Halted) as error:
                # What was said brought an overflow about, so a user's agent may catch it and go on.
                if not isinstance(error, ContextOverflow):
                    self.failure = error
                raise
        self._answered.add(by)
        self.affinity.suspect.add(by)
        if self.on_agent_call and by == "agent":
            self.on_agent_call(call, body)
        if "filtered" in call.reply.flags:
            raise ContentFiltered("the provider withheld the reply")
        return call.reply.message

    async def relay(self, model: Model, body: Body) -> bytes:
        """Answer a request that the agent wrote itself, with the provider's own bytes."""
        if self.failure:
            raise self.failure
        self.asking, key = "agent", self.next_key(f"{_RELAYED}{model.wire.api}.{body.digest}")
        if key in self._relayed:
            call, raw = self._relayed.pop(key)
            call.reply, call.discarded = model.decode(raw), False
        elif key in self._withheld:
            raise self._withheld[key]("the provider withheld the reply")
        else:
            try:
                call, raw = await self._sample("agent", model, body, key, None)
            except (ProviderError, Halted) as error:
                if not isinstance(error, (ContextOverflow, *_BODIES)):
                    self.failure = error
                raise
        self._answered.add("agent")
        self.affinity.suspect.add("agent")
        if self.on_agent_call:
            self.on_agent_call(call, body)
        return raw

    def next_key(self, request: str) -> Key:
        occurrence = self._asked[request] = self._asked.get(request, -1) + 1
        return self.generation, request, occurrence

    async def ask_for_tool(
        self, by: Role, messages: Sequence[Message], scope: str, check: Check | None, params: Json
    ) -> Message:
        """Make a request for the fetch that `scope` names."""
        self.asking = by
        model = self.model(by).variant(params) if params else self.model(by)
        body = Body(partial(model.wire.encode, messages, (), ""))
        key = self.next_key(scope + body.digest)
        if (call := self._known.pop(key, None)) is None:
            call, _ = await self._sample(by, model, body, key, check)
        self._answered.add(by)
        self.affinity.suspect.add(by)
        return call.reply.message

    def load_result(self, key: Key, scope: str) -> bytes | None:
        """Return a fetch's journalled result, if any. Its requests count as used either way."""
        for (generation, request, _), call in self._known.items():
            if generation == self.generation and request.startswith(scope):
                call.discarded = False
        return self._results.pop(key, None)

    def keep_result(self, key: Key, result: bytes) -> None:
        entry = Call(_TOOL, _NO_REPLY, time.time(), cost=0.0)
        self.lines.append(journal_line((self.episode_id, *key, *_journalled(entry)), result))
        self.on_result(self.episode_id, self.lines[-1])

    def _pending(self, key: Key) -> Pending:
        """Find the request's last submission in the background, unless its reply is here too."""
        keys = ((key[0], f"submitted.{number}.{key[1]}", key[2]) for number in count())
        submitted = None
        while found := self._results.get(free := next(keys)):
            submitted = Submitted(*orjson.loads(found))
        if submitted and sum(orjson.dumps(submitted.id) in line for line in self.lines) > 1:
            submitted = None
        unused = chain([free], keys)
        return Pending(submitted, lambda new: self.keep_result(next(unused), orjson.dumps([*new])))

    async def _sample(
        self, by: Role, model: Model, body: Body, key: Key, check: Check | None
    ) -> tuple[Call, bytes]:
        """Return a usable reply, and its body, once the journal has them."""
        if self._results or (model.tier and model.tier.window):
            body.pending = self._pending(key)
        for _ in range(SAMPLES):
            call = Call(by, _NO_REPLY, time.time())
            try:
                raw = await model.send(body, call, self.affinity)
            except ContextOverflow as error:
                raise self._overflow(by, model, error) from None
            except (CapReached, ContentFiltered, MalformedCall) as error:
                # It is journalled like a reply, or a resumed agent would be sampled again.
                self._note(by, key, type(error))
                call.cost = 0.0
                self._journal(model, key, call, _BODIES[type(error)])
                if by == "agent":
                    await asyncio.sleep(0)  # The journal is written in the event loop's next turn.
                    raise
                problem, self.blocked = str(error), isinstance(error, ContentFiltered)
                continue
            finally:
                for wasted, its_body in call.wasted:
                    self.made.append(wasted)
                    self._journal(model, key, wasted, its_body)
            problem = "" if by == "agent" else _why_unusable(call.reply, check)
            call.discarded = bool(problem)
            self.made.append(call)
            self._journal(model, key, call, raw)
            # The journal is written in the event loop's next turn. Until then this job counts as
            # in flight, so that the budget leaves room for its next request.
            model.client.in_flight += 1
            try:
                await asyncio.sleep(0)
            except asyncio.CancelledError:
                call.discarded = True
                raise
            finally:
                model.client.in_flight -= 1
            if not problem:
                return call, raw
        raise UnusableReply(f"{model.name} gave no usable reply in {SAMPLES} tries: {problem}")

    def _journal(self, model: Model, key: Key, call: Call, raw: bytes) -> None:
        line = journal_line((self.episode_id, *key, *_journalled(call)), raw)
        self.lines.append(line)
        self.on_reply(self.episode_id, model, call, line)

    def _note(self, by: Role, key: Key, kind: type[ProviderError]) -> None:
        if by == "agent":
            self._withheld[key] = kind
        elif by in _RETRIED:
            self.flags.add(_RETRIED[by])

    def _withheld_reply(self, error: ProviderError) -> Message:
        """A reply that reached its cap is an empty one. The others end the agent's turn."""
        if isinstance(error, CapReached):
            self.flags.add(Flag.TRUNCATED)
            return Message("assistant")
        if isinstance(error, MalformedCall):
            self.flags.add(Flag.UNPARSED_CALL)
        raise error

    def _overflow(self, by: Role, model: Model, error: ContextOverflow) -> ProviderError:
        if by in self._answered or by == "judge":
            return error
        return ContextTooSmall(
            f"Not even a first request fits the context of {model.name} ({error}): serve it with "
            "a larger context, or lower its max_tokens."
        )

    def model(self, by: Role) -> Model:
        if by not in self.models:
            raise UsageError(
                f"view.model was called, but there is no model: give {ROLE_FLAGS[by]}."
            )
        return self.models[by]


def _why_unusable(reply: Reply, check: Check | None) -> str:
    """Return why a reply of the customer or judge cannot be used, or nothing if it can."""
    message = reply.message
    if "filtered" in reply.flags:
        return "it was filtered"
    if message.tool_calls:
        if any(parse_arguments(call.arguments) is None for call in message.tool_calls):
            return "its call's arguments are not a JSON object"
    elif not message.text.strip():
        return "it was empty"
    try:
        if check:
            check(message)
    except ValueError as error:
        return str(error) or "it failed its check"
    return ""
