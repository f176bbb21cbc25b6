"""Every command that runs a sweep shows its progress, and then prints the scores."""

import gc
import shlex

import pyarrow as pa

from tausweep.cli.progress import progress_display
from tausweep.plan.sweep import Sweep
from tausweep.runner.launch import Launch
from tausweep.runner.process.signals import run_with_signals, tell
from tausweep.runner.process.streams import expendable_output
from tausweep.runner.stopping import StopRule
from tausweep.store.reader import load_run

INCOMPLETE, INTERRUPTED = 3, 130


def launch_with_progress(
    sweep: Sweep, stop_rule: StopRule | None = None, *, tell_halt: bool = True
) -> Launch:
    gc.freeze()  # the domains' data need never be searched for garbage
    with progress_display(quiet=sweep.attended) as (notify, show):
        launch = Launch(sweep, notify, show, stop_rule)
        launch.tell_halt = tell_halt
        run_with_signals(launch, launch.blocking.culprit)
    return launch


@expendable_output()
def launch_and_report(sweep: Sweep) -> int:
    """Run the sweep, and return the exit status."""
    launch = launch_with_progress(sweep, tell_halt=False)
    from tausweep.analysis.status import how_to_finish, without_remedy

    folder, run = shlex.quote(str(sweep.path)), load_run(sweep.path)
    # The scores come with the cause, but a disk that failed may have kept neither.
    reported = launch.progress.scored and not launch.journal.failure
    if launch.halted and not launch.complete and not reported:
        tell(without_remedy(sweep.providers.client.redact(launch.halted)))
    if launch.progress.scored:
        from tausweep.report.terminal import print_scores

        # Otherwise, reading the run back would add to the memory that writing it has left.
        pa.default_memory_pool().release_unused()
        print_scores(run, retried=launch.progress.retries > 0)
    if launch.complete:
        tell(f"The run is in {folder}.")
        return 0
    if launch.progress.scored:
        tell(f"The incomplete run is in {folder}.")
    else:
        tell(f"Incomplete: no episode is scored. {how_to_finish(run)}")
    return INTERRUPTED if launch.interruptions else INCOMPLETE
