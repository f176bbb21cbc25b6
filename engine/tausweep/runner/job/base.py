"""What the scheduler needs of a job, whether that is an episode or a question for a judge."""

from collections.abc import Awaitable, Callable, Mapping
from typing import Any, NamedTuple, Protocol

from tausweep.messages import Call, Json, Role
from tausweep.models.model import Affinity, Model
from tausweep.runner.job.call_log import CallLog


class Runnable(Protocol):
    id: str
    """The journal knows the job by these sixteen characters."""
    models: Mapping[Role, Model]
    episode: tuple[str, str, str, int]
    """The domain, split, task and trial that the job is about."""
    suspect: tuple[Role, ...] = ()
    """These roles' errors may be this job's own, and so are no sign of an outage."""

    def run(self, calls: CallLog) -> Awaitable[Any]:
        """Return the result for the recorder, or `Unscored`."""


class Unscored(NamedTuple):
    entry: Json | None
    """The line for `errors.jsonl`, or None if the run was merely stopping."""
    lines: list[bytes]
    """The job's journal, so that another try in this launch pays for nothing twice."""
    retryable: bool = False
    """The job gets one more try at the end, if others have been scored since."""


def open_call_log(
    job: Runnable, replica: int, on_reply: Callable[[str, Model, Call, bytes], None]
) -> CallLog:
    affinity = Affinity(replica, job.episode)
    affinity.suspect.update(job.suspect)
    return CallLog(job.id, job.models, affinity, on_reply)
