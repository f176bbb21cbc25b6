"""A finished episode becomes a row, with the columns of `store/schema.py`."""

from collections.abc import Sequence

from tausweep.episode.conversation import Conversation, Turn
from tausweep.episode.diagnostics import diagnose
from tausweep.episode.outcomes import DEPARTURES, UNMETERED, Flag
from tausweep.episode.reward import Score
from tausweep.messages import RETRIEVAL, Call, ToolCall
from tausweep.plan.fingerprint import episode_id
from tausweep.store.parts import CallRow, MessageRow, Row
from tausweep.store.record import Setup

_RETRIED = {"agent": Flag.UNUSED_REPLY, "user": Flag.CUSTOMER_RETRIED, "judge": Flag.JUDGE_RETRIED}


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
        if not (call.discarded or call.by in RETRIEVAL):
            flags.update(call.reply.flags)
        elif not (restarted or call.by in RETRIEVAL):
            flags.add(_RETRIED[call.by])
    flags.discard("filtered")  # The episode's stop already says so.
    components: dict[str, tuple[str, bool, bool]] = {}
    for kind, _, passed, counts, _ in score.checks:
        components[kind] = kind, passed and components.get(kind, (kind, True))[1], counts
    return Row(
        episode_id=episode_id(setup.id, task.id, trial),
        setup=setup.id,
        domain=measured.domain,
        split=measured.split,
        task_id=task.id,
        trial=trial,
        agent=measured.label,
        model=measured.agent.model,
        user_model=measured.user.model,
        reward=score.reward,
        stop=str(conversation.stop),
        flags=sorted(map(str, flags)),
        departure=not flags.isdisjoint(DEPARTURES),
        steps=conversation.steps,
        started=None if started is None else int(started * 1e6),
        duration=duration,
        requests=len(calls),
        unpriced_requests=unpriced,
        cost=None if unpriced or not flags.isdisjoint(UNMETERED) else priced,
        priced_cost=priced,
        components=list(components.values()),
        checks=score.checks,
        diff=score.diff,
        messages=message_rows(conversation.transcript),
        calls=call_rows(calls, conversation.transcript),
    )


def message_rows(transcript: Sequence[Turn]) -> list[MessageRow]:
    return [
        MessageRow(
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


def call_rows(calls: Sequence[Call], transcript: Sequence[Turn]) -> list[CallRow]:
    places = {id(turn.offered): at for at, turn in enumerate(transcript)}
    rows = []
    for call in calls:
        reply = call.reply
        message, usage = reply.message, reply.usage
        at = places.get(id(message))
        dropped = message.tool_calls
        if dropped and at is not None:
            dropped = dropped[len(transcript[at].message.tool_calls) :]
        caching = usage if usage and (usage.cached is not None or usage.cache_written) else None
        # These are in the order of the schema, since naming so many is slow.
        row = CallRow(
            "retrieval" if call.by in RETRIEVAL else call.by,
            int(call.started * 1e6),  # started
            call.queue_wait,
            call.retry_wait,
            call.latency,
            call.attempts,
            call.rate_limited,
            call.timeouts,
            reply.model,
            reply.finish,  # finish_reason
            usage and usage.input,  # input_tokens
            usage and usage.cached,  # cached_tokens
            caching and caching.cache_written,  # cache_write_tokens
            usage and usage.output,  # output_tokens
            usage and usage.reasoning,  # reasoning_tokens
            call.cost,
            call.discarded,  # spent
            at,  # message
            reply.reasoning,
            message.content if at is None else None,  # text
            _tool_calls(dropped) if dropped else None,  # dropped_calls
            reply.tier,
            reply.logprobs,
            call.first_token,
            call.led_to,
            call.prompt,
            reply.prompt_token_ids,
            reply.token_ids,
        )
        rows.append(row)
    return rows


def _tool_calls(calls: Sequence[ToolCall]) -> list[tuple[str, str, str]]:
    return [(call.id, call.name, call.arguments) for call in calls]
