"""What a served page asks for, to follow runs that are still growing."""

from collections.abc import Sequence

from filelock import FileLock, Timeout

from tausweep.messages import Json
from tausweep.store.reader import Run, is_url


def progress(runs: Sequence[Run], also: str = "") -> Json:
    """The stamp changes whenever the page would."""
    stamp = [(run.location, len(run.parts), _ended(run)) for run in runs]
    return {"stamp": f"{stamp}{also}", "state": _state(max(runs, key=lambda r: r.record.created))}


def _ended(run: Run) -> str | None:
    return run.record.launches[-1].ended if run.record.launches else run.record.created


def _state(run: Run) -> str:
    if _ended(run):
        return "The run has ended."
    unknown = "The run is still going, or was killed."
    if is_url(run.location):
        return unknown
    try:
        # The writer holds this lock, and the system frees it however the writer dies.
        with FileLock(run.path / ".lock", blocking=False):
            return "The run was killed: no process is writing it."
    except Timeout:
        return "The run is going, and this page follows it."
    except OSError:
        return unknown
