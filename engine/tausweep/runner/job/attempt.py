"""Playing one job to its row, or to the record of why it has none."""

import asyncio
import time
import traceback
from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

from tausweep.catalog.user_code import own_frames
from tausweep.episode.loop import Episode
from tausweep.episode.outcomes import Stop
from tausweep.errors import (
    ContextOverflow,
    ContextTooSmall,
    EndpointError,
    Halted,
    ProviderError,
    TransientError,
    UnusableReply,
    UsageError,
)
from tausweep.messages import Call, Json
from tausweep.models.model import Affinity, Model
from tausweep.plan.fingerprint import episode_id
from tausweep.plan.planner import Job
from tausweep.runner.job.call_log import CallLog
from tausweep.runner.job.fetches import fetch
from tausweep.runner.job.rows import make_row, message_rows
from tausweep.store.parts import Row
from tausweep.store.schema import MESSAGE
from tausweep.store.writer import now


class Unscored(NamedTuple):
    entry: Json | None
    """For `errors.jsonl`. None where the run was merely stopping."""
    lines: list[bytes]
    """Its journal, so that another try in this launch pays for nothing twice."""
    retryable: bool = False
    """Worth one more try at the end, if other episodes have been scored since."""


def job_id(job: Job) -> str:
    return episode_id(job.planned.setup.id, job.task.id, job.trial)


def open_calls(
    job: Job, replica: int, on_reply: Callable[[str, Model, Call, bytes], None]
) -> CallLog:
    planned, task, trial = job
    measured = planned.setup.measured
    affinity = Affinity(replica, (measured.domain, measured.split, task.id, trial))
    if planned.stored and task.id not in planned.stored:
        affinity.suspect |= {
            "agent",
            "user",
        }  # An earlier launch may have failed on this task alone.
    return CallLog(job_id(job), planned.models_for(trial), affinity, on_reply)


def new_episode(job: Job, calls: CallLog) -> Episode:
    """Its draws depend on the seed, task and trial alone, so that every agent meets the same."""
    measured = job.planned.setup.measured
    seed = f"{measured.seed}/{measured.domain}/{job.task.id}/{job.trial}"
    return Episode(job.planned.participants, job.task, calls.askers(), seed, partial(fetch, calls))


async def attempt(job: Job, calls: CallLog, recalled: Sequence[bytes]) -> Row | Unscored:
    began = time.time()
    episode = None
    try:
        if recalled:
            calls.recall(recalled)
        earlier = sum(call.queue_wait + call.retry_wait + call.latency for call in calls.made)
        episode = new_episode(job, calls)
        try:
            score = await episode.play()
        except (ContextOverflow, UnusableReply) as error:
            # Replaying this history would overflow, or be filtered, for ever.
            stuck = isinstance(error, ContextOverflow) or (calls.blocked and recalled)
            if calls.asking != "user" or not stuck:
                raise
            calls.restart()
            episode = new_episode(job, calls)
            score = await episode.play()
        if calls.failure and episode.conversation.stop != Stop.BAD_HISTORY:
            raise calls.failure
        episode.conversation.flags |= calls.flags
        return make_row(
            job.planned.setup,
            job.trial,
            episode.conversation,
            score,
            calls.made,
            started=min(began, calls.made[0].started) if calls.made else began,
            duration=earlier + time.time() - began,
            restarted=calls.generation > 0,
        )
    except (Exception, Halted, SystemExit, BaseExceptionGroup) as error:
        return _unscored(job, calls, episode, error)
    except asyncio.CancelledError as error:
        task = asyncio.current_task()
        if task and task.cancelling():
            raise
        return _unscored(job, calls, episode, error)


def _unscored(job: Job, calls: CallLog, episode: Episode | None, raised: BaseException) -> Unscored:
    error = calls.failure or raised
    if isinstance(error, Halted):
        return Unscored(None, calls.lines)
    foreseen = isinstance(error, ProviderError | UnusableReply | UsageError)
    rows = message_rows(episode.conversation.transcript) if episode else []
    entry = {
        "time": now(),
        "episode_id": calls.episode_id,
        "setup": job.planned.setup.id,
        "domain": job.planned.setup.measured.domain,
        "agent": job.planned.setup.measured.label,
        "task_id": job.task.id,
        "trial": job.trial,
        "kind": error_kind(error),
        "by": calls.asking if foreseen else None,
        "type": type(error).__name__,
        "error": str(error) if foreseen else f"{type(error).__name__}: {error}",
        "traceback": None if foreseen else _traceback(error),
        "requests": len(calls.made),
        "cost": None if any(call.cost is None for call in calls.made) else calls.paid,
        "messages": [_message(row) for row in rows],
    }
    return Unscored(entry, calls.lines, isinstance(error, TransientError))


def error_kind(error: BaseException) -> str:
    """The `kind` of a line of `errors.jsonl`."""
    if isinstance(error, EndpointError | ContextTooSmall | UsageError):
        return "endpoint"
    if isinstance(error, TransientError | UnusableReply):
        return "passing"
    return "refused" if isinstance(error, ProviderError) else "ours"


def _message(row: tuple[object, ...]) -> Json:
    message: Json = dict(zip(MESSAGE.names, row, strict=True))
    calls = message["tool_calls"] or ()
    message["tool_calls"] = [dict(zip(("id", "name", "arguments"), c, strict=True)) for c in calls]
    return {name: value for name, value in message.items() if value}


def _traceback(error: BaseException) -> str:
    """The user's own frames, if the fault lies in their code; else all of them."""
    formatted = traceback.TracebackException.from_exception(error)
    if frames := own_frames(error):
        formatted.stack = traceback.StackSummary.from_list(frames)
    return "".join(formatted.format())
