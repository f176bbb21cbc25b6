"""A finished episode as a row of the store. Tuples follow the order of `store/schema.py`."""

from collections.abc import Sequence
from typing import Any

from tausweep.episode.conversation import Conversation, Turn
from tausweep.episode.diagnostics import diagnose
from tausweep.episode.outcomes import DEPARTURES, UNMETERED, Flag
from tausweep.episode.reward import Score
from tausweep.messages import RETRIEVAL, Call, ToolCall, Usage
from tausweep.plan.fingerprint import episode_id
from tausweep.store.parts import Row
from tausweep.store.record import Setup

_RETRIED = {"agent": Flag.UNUSED_REPLY, "user": Flag.CUSTOMER_RETRIED, "judge": Flag.JUDGE_RETRIED}
_NO_USAGE = (None,) * 5


def make_row(
    setup: Setup,
    trial: int,
    conversation: Conversation,
    score: Score,
    calls: Sequence[Call],
    *,
    started: float | None,
    duration: float | None,
    restarted: bool = False,
) -> Row:
    measured, task = setup.measured, conversation.task
    flags = diagnose(conversation, score.reward == 1)
    if restarted:
        flags.add(Flag.RESTARTED)
    priced, unpriced = 0.0, 0
    for call in calls:
        if call.cost is None:
            unpriced += 1
        else:
            priced += call.cost
        if not (call.spent or call.by in RETRIEVAL):
            flags.update(call.reply.flags)
        elif not (restarted or call.by in RETRIEVAL):
            flags.add(_RETRIED[call.by])
    flags.discard("filtered")  # it is the stop
    components: dict[str, tuple[str, bool, bool]] = {}
    for kind, _, passed, counts, _ in score.checks:
        components[kind] = kind, passed and components.get(kind, (kind, True))[1], counts
    return (
        episode_id(setup.id, task.id, trial),
        setup.id,
        measured.domain,
        measured.split,
        task.id,
        trial,
        measured.label,
        measured.agent.model,
        measured.user.model,
        score.reward,
        str(conversation.stop),
        sorted(map(str, flags)),
        not flags.isdisjoint(DEPARTURES),
        conversation.steps,
        None if started is None else int(started * 1e6),
        duration,
        len(calls),
        unpriced,
        None if unpriced or not flags.isdisjoint(UNMETERED) else priced,
        priced,
        list(components.values()),
        score.checks,
        score.diff,
        message_rows(conversation.transcript),
        call_rows(calls, conversation.transcript),
    )


def message_rows(transcript: Sequence[Turn]) -> list[tuple[Any, ...]]:
    return [
        (
            "user" if by == "user" and m.role != "tool" else m.role,
            by,
            m.content,
            _tool_calls(m.tool_calls) if m.tool_calls else None,
            m.tool_call_id,
            m.error,
            m.name,
            write,
            m.source,
        )
        for by, m, write, _ in transcript
    ]


def call_rows(calls: Sequence[Call], transcript: Sequence[Turn]) -> list[tuple[Any, ...]]:
    places = {id(turn.offered): at for at, turn in enumerate(transcript)}
    rows = []
    for call in calls:
        reply = call.reply
        message, usage = reply.message, reply.usage
        at = places.get(id(message))
        dropped = message.tool_calls
        if dropped and at is not None:
            dropped = dropped[len(transcript[at].message.tool_calls) :]
        tokens = _tokens(usage) if usage else _NO_USAGE
        rows.append(
            (
                "retrieval" if call.by in RETRIEVAL else call.by,
                *(int(call.started * 1e6), call.queue_wait, call.retry_wait),
                *(call.latency, call.attempts, call.rate_limited, call.timeouts),
                *(reply.model, reply.finish, *tokens, call.cost, call.spent, at, reply.reasoning),
                message.content if at is None else None,
                _tool_calls(dropped) if dropped else None,
                reply.tier,
                reply.logprobs,
            )
        )
    return rows


def _tokens(usage: Usage) -> tuple[int | None, ...]:
    written = None if usage.cached is None and not usage.cache_written else usage.cache_written
    return usage.input, usage.cached, written, usage.output, usage.reasoning


def _tool_calls(calls: Sequence[ToolCall]) -> list[tuple[str, str, str]]:
    return [(call.id, call.name, call.arguments) for call in calls]
