from functools import partial

import pytest

from tausweep.config.overrides import overridden
from tausweep.errors import RequestRefused, TransientError
from tausweep.plan.providers import Providers
from tausweep.runner.batch import Batch, BatchJob
from tausweep.runner.process.signals import run_with_signals
from tausweep.runner.progress import Progress
from tausweep.store.journal import Journal


def run_batch(folder, error):
    """Run three jobs, the first of which fails once."""
    tried = []

    async def work(task, calls):
        tried.append(task)
        if len(tried) == 1:
            raise error

    jobs = [BatchJob(task * 16, {}, ("d", "test", task, 0), partial(work, task)) for task in "abc"]
    providers, journal = Providers(overridden({}, {"concurrency": "1"})), Journal(folder)
    batch = Batch(
        providers, journal, jobs, progress=Progress(), requests_each=1, on_tick=lambda: None
    )
    try:
        run_with_signals(batch)
    finally:
        journal.close()
    return "".join(tried), batch.causes()


def test_a_transient_error_gets_a_last_retry(tmp_path):
    assert run_batch(tmp_path, TransientError("busy")) == ("abca", [])


def test_a_rejected_request_does_not(tmp_path):
    cause = "The judge failed on 1, such as d task a, trial 0: no"
    assert run_batch(tmp_path, RequestRefused("no")) == ("abc", [cause])


def test_a_bug_in_a_job_is_raised(tmp_path):
    with pytest.raises(ZeroDivisionError):
        run_batch(tmp_path, ZeroDivisionError())
