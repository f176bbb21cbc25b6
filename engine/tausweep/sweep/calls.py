"""One episode's model calls: replayed from the journal, or else sent and journalled."""

import time
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

from xxhash import xxh3_64_hexdigest

from tausweep.episode.arguments import parse_arguments
from tausweep.episode.views import Ask
from tausweep.errors import (
    ContentFiltered,
    ContextOverflow,
    ContextTooSmall,
    EndpointError,
    Halted,
    ProviderError,
    TransientError,
    UnusableReply,
    UsageError,
)
from tausweep.messages import Asker, Call, Json, Message, Reply
from tausweep.models.model import Model, Seat
from tausweep.store.journal import journal_line, read_line

DRAWS = 3
"""How often the customer or the judge is asked for one usable reply. The agent gets one draw."""

Check = Callable[[Message], object]
Key = tuple[int, str, int]
_NO_REPLY = Reply(Message("assistant"))
_ASKERS: tuple[Asker, ...] = ("agent", "user", "judge")
_FLAGS = {"agent": "--model", "user": "--user-model", "judge": "--judge"}


class Calls:
    """`on_reply` is told each new call, and its journal line, before the episode sees it."""

    def __init__(
        self,
        episode_id: str,
        models: Mapping[Asker, Model],
        seat: Seat,
        on_reply: Callable[[str, Model, Call, bytes], None],
        answered: set[Asker],
    ) -> None:
        self.episode_id, self.models, self.seat = episode_id, models, seat
        self.on_reply, self.answered = on_reply, answered
        self.made: list[Call] = []
        """Every reply that this episode has paid for, in any launch."""
        self.lines: list[bytes] = []
        """The journal's line for each."""
        self.generation = 0
        self.failure: BaseException | None = None
        """What leaves the episode unscored. It stands even if a user's agent catches it."""
        self.asking: Asker = "user"
        self._known: dict[Key, Call] = {}
        self._asked: dict[str, int] = {}

    @property
    def paid(self) -> float:
        return sum(call.cost or 0.0 for call in self.made)

    def askers(self) -> dict[Asker, Ask]:
        return {by: partial(self.ask, by) for by in _ASKERS}

    def fork(self) -> "Calls":
        """For a copy of the episode, which has paid for nothing yet."""
        return Calls(self.episode_id, self.models, self.seat, self.on_reply, self.answered)

    def recall(self, lines: Sequence[bytes]) -> None:
        """Take up what earlier launches paid for. A reply counts as spent until it is replayed."""
        self.lines += lines
        for entry, body in map(read_line, lines):
            call = Call(entry.by, _NO_REPLY, *entry[5:13], spent=True)
            self.made.append(call)
            self.generation = max(self.generation, entry.generation)
            try:
                call.reply = self.models[entry.by].decode(body)
            except (ProviderError, KeyError):
                continue
            if not entry.spent:
                self._known[entry.generation, entry.request, entry.occurrence] = call
        self.made.sort(key=lambda call: call.started)

    def restart(self) -> None:
        """Begin the conversation again, replaying nothing."""
        self.generation += 1
        self._asked.clear()
        for call in self.made:
            call.spent = True

    async def ask(
        self,
        by: Asker,
        messages: Sequence[Message],
        tools: Sequence[Json] = (),
        *,
        check: Check | None = None,
        **params: Any,
    ) -> Message:
        if self.failure:
            raise self.failure
        self.asking = by
        model = self._model(by, params) if params or by not in self.models else self.models[by]
        try:
            body = model.wire.encode(messages, tools, self.episode_id)
        except AttributeError:
            raise TypeError("view.model takes a list of tausweep.Message") from None
        request = xxh3_64_hexdigest(body)
        occurrence = self._asked[request] = self._asked.get(request, -1) + 1
        key = self.generation, request, occurrence
        if self._known and (call := self._known.pop(key, None)):
            call.spent = False
        else:
            try:
                call = await self._draw(by, model, body, key, check)
            except (TransientError, EndpointError, UnusableReply, ContextTooSmall, Halted) as error:
                self.failure = error
                raise
        self.answered.add(by)
        if "filtered" in call.reply.flags:
            raise ContentFiltered("the provider withheld the reply")
        return call.reply.message

    async def _draw(
        self, by: Asker, model: Model, body: bytes, key: Key, check: Check | None
    ) -> Call:
        for _ in range(DRAWS):
            call = Call(by, _NO_REPLY, time.time())
            try:
                raw = await model.send(body, call, self.seat)
            except ContextOverflow as error:
                raise self._overflow(by, model, error) from None
            except ContentFiltered as error:
                if by == "agent":
                    raise
                fault: str | None = str(error)
                continue
            fault = None if by == "agent" else _fault(call.reply, check)
            call.spent = fault is not None
            self.made.append(call)
            entry = (
                *(self.episode_id, *key, by, call.started, call.queue_wait, call.retry_wait),
                *(call.latency, call.attempts, call.rate_limited, call.timeouts, call.cost),
                call.spent,
            )
            self.lines.append(journal_line(entry, raw))
            self.on_reply(self.episode_id, model, call, self.lines[-1])
            if fault is None:
                return call
        raise UnusableReply(f"{model.name} gave no usable reply in {DRAWS} tries: {fault}")

    def _overflow(self, by: Asker, model: Model, error: ContextOverflow) -> ProviderError:
        if by in self.answered:
            return error
        return ContextTooSmall(
            f"Not even a first request fits the context of {model.name} ({error}): serve it with "
            "a larger context, or lower its max_tokens."
        )

    def _model(self, by: Asker, params: Mapping[str, Any]) -> Model:
        if by not in self.models:
            raise UsageError(f"view.model was called, but there is no model: give {_FLAGS[by]}.")
        return self.models[by].variant(params)


def _fault(reply: Reply, check: Check | None) -> str | None:
    """Why a reply of the customer or judge cannot be used, if it cannot."""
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
        return str(error)
    return None
