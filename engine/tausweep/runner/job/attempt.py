"""An episode's job ends in its row, or in the record of why it has none."""

import asyncio
import time
import traceback
from collections.abc import Awaitable, Iterator, Sequence
from functools import partial

from tausweep.bridge.access import Access
from tausweep.catalog.user_code import own_frames
from tausweep.episode.loop import Episode
from tausweep.episode.outcomes import Stop
from tausweep.episode.reward import Score
from tausweep.episode.views import episode_seed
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
from tausweep.models.bodies import Body
from tausweep.plan.fingerprint import episode_id
from tausweep.plan.planner import PlannedSetup, jobs
from tausweep.runner.job.base import Runnable, Unscored
from tausweep.runner.job.call_log import CallLog
from tausweep.runner.job.fetches import fetch
from tausweep.runner.job.rows import make_row, message_rows
from tausweep.store.parts import MessageRow, Row
from tausweep.store.schema import TOOL_CALL
from tausweep.store.writer import error_entry
from tausweep.world.task import Task


class EpisodeJob(Runnable):
    def __init__(self, planned: PlannedSetup, task: Task, trial: int) -> None:
        self.planned, self.task, self.trial = planned, task, trial
        measured = planned.setup.measured
        self.id = episode_id(planned.setup.id, task.id, trial)
        self.models = planned.models_for(trial)
        self.episode = *measured.played, task.id, trial
        if planned.stored and task.id not in planned.stored:
            self.suspect = "agent", "user"  # An earlier launch may have failed on this task alone.

    def run(self, calls: CallLog) -> Awaitable[Row | Unscored]:
        return _attempt(self, calls)


def episode_jobs(planned: PlannedSetup) -> Iterator[EpisodeJob]:
    return (EpisodeJob(*job) for job in jobs(planned))


def hosts_of(plan: Sequence[PlannedSetup]) -> int:
    return len({model.endpoint.urls for planned in plan for model in planned.models.values()})


def new_episode(job: EpisodeJob, calls: CallLog) -> Episode:
    """Its random choices depend only on the seed, task and trial, and so not on the agent."""
    measured = job.planned.setup.measured
    seed = episode_seed(measured.seed, measured.domain, job.task.id, job.trial)
    return Episode(job.planned.participants, job.task, calls.askers(), seed, partial(fetch, calls))


def _play(job: EpisodeJob, calls: CallLog, episode: Episode) -> Awaitable[Score]:
    if isinstance(job.planned.participants.agent, str):
        return episode.play()

    def place(call: Call, body: Body) -> None:
        call.led_to = len(episode.conversation.transcript)
        if job.planned.agent.keep:
            call.prompt = body.take().decode(errors="replace")

    calls.on_agent_call = place
    return episode.play(partial(Access, calls))


async def _attempt(job: EpisodeJob, calls: CallLog) -> Row | Unscored:
    began, resumed = time.time(), bool(calls.lines)
    episode = None
    try:
        earlier = sum(call.queue_wait + call.retry_wait + call.latency for call in calls.made)
        episode = new_episode(job, calls)
        try:
            score = await _play(job, calls, episode)
        except (ContextOverflow, UnusableReply) as error:
            # Replaying this history would overflow, or be filtered, for ever.
            stuck = isinstance(error, ContextOverflow) or (calls.blocked and resumed)
            if calls.asking != "user" or not stuck:
                raise
            calls.restart()
            episode = new_episode(job, calls)
            score = await _play(job, calls, episode)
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


def _unscored(
    job: EpisodeJob, calls: CallLog, episode: Episode | None, raised: BaseException
) -> Unscored:
    error = calls.failure or raised
    if isinstance(error, Halted):
        return Unscored(None, calls.lines)
    foreseen = isinstance(error, ProviderError | UnusableReply | UsageError)
    rows = message_rows(episode.conversation.transcript) if episode else []
    crashed = "agent" if episode and episode.own and episode.own.crashed else None
    cause = {
        "kind": error_kind(error),
        "by": calls.asking if foreseen else crashed,
        "type": type(error).__name__,
        "error": str(error) if foreseen else f"{type(error).__name__}: {error}",
        "traceback": None if foreseen else _traceback(error),
        "requests": len(calls.made),
        "cost": None if any(call.cost is None for call in calls.made) else calls.paid,
        "messages": [_message(row) for row in rows],
    }
    entry = error_entry(job.id, job.planned.setup, job.task.id, job.trial, **cause)
    return Unscored(entry, calls.lines, isinstance(error, TransientError))


def error_kind(error: BaseException) -> str:
    """Return the `kind` of a line of `errors.jsonl`."""
    if isinstance(error, EndpointError | ContextTooSmall | UsageError):
        return "endpoint"
    if isinstance(error, TransientError | UnusableReply):
        return "passing"
    return "refused" if isinstance(error, ProviderError) else "ours"


def _message(row: MessageRow) -> Json:
    calls = [dict(zip(TOOL_CALL.names, call, strict=True)) for call in row.tool_calls or ()]
    message = row._asdict() | {"tool_calls": calls}
    return {name: value for name, value in message.items() if value}


def _traceback(error: BaseException) -> str:
    """Show the user's own frames if the error is in their code, and otherwise all of them."""
    formatted = traceback.TracebackException.from_exception(error)
    if frames := own_frames(error):
        formatted.stack = traceback.StackSummary.from_list(frames)
    return "".join(formatted.format())
