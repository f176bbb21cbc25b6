"""`tausweep demo`."""

import os
import shlex
import subprocess
import sys
from datetime import datetime
from pathlib import Path
from typing import Annotated

import typer

DOMAIN, TRIALS = "hotel", 8
CUSTOMER = "reference"
AGENTS = ("slip-0.15", "slip-0.4")
PRICES = {
    AGENTS[0]: {"input": 2.5, "cached": 1.25, "output": 10.0},
    "*": {"input": 0.4, "cached": 0.1, "output": 1.6},
}
_CONCURRENCY = 200
# The lifetime ends the mock even if the demo is killed.
_MOCK = ("mock", "--domain", DOMAIN, "--port", "0", "--latency", "0.04", "--lifetime", "600")

_NEXT = """
Open {page} in a browser, or try:
  tausweep view {run}
  tausweep profile {run}
  tausweep run --domain {domain} --model openai/gpt-4o --dry-run"""


def command(
    out: Annotated[
        Path | None, typer.Option(metavar="RUN", help="The run folder.", show_default="in ./runs")
    ] = None,
) -> None:
    """Sweep two simulated models, with no key and no network."""
    # The mock has its own session, so that on Ctrl-C it still answers the requests in flight.
    with subprocess.Popen(
        [sys.executable, "-P", "-m", "tausweep", *_MOCK],
        stdout=subprocess.PIPE,
        text=True,
        start_new_session=True,
    ) as mock:
        try:
            run = _sweep(mock, out)
        finally:
            mock.kill()

    from tausweep.report.html.page import write_page
    from tausweep.store.reader import load_run
    from tausweep.triage.kinds import explain

    page = run / "report.html"
    write_page([load_run(run)], page, explain)
    print(_NEXT.format(page=page, run=shlex.quote(str(run)), domain=DOMAIN))


def _sweep(mock: subprocess.Popen[str], out: Path | None) -> Path:
    from tausweep.cli.launch import launch_and_report
    from tausweep.errors import UsageError
    from tausweep.plan.sweep import Sweep
    from tausweep.runner.process.signals import tell
    from tausweep.store.writer import free_path

    if not (url := mock.stdout and mock.stdout.readline().strip()):
        raise UsageError("The mock did not start: fix the cause above, and try again.")
    # The URL is not among the settings, so that any `tausweep mock` can resume the run.
    os.environ.update(MOCK_BASE_URL=url, MOCK_API_KEY="")
    options = {
        "domain": DOMAIN,
        "model": [f"mock/{name}" for name in AGENTS],
        "user_model": f"mock/{CUSTOMER}",
        "trials": TRIALS,
        "concurrency": _CONCURRENCY,
        "endpoints": {"mock": {"prices": PRICES}},
        "out": str(out or free_path(Path("runs", f"{datetime.now():%Y%m%d-%H%M%S}-demo"))),
    }
    sweep = Sweep.new(None, options)
    tell(f"Sweeping {DOMAIN} with two of the mock's models. Nothing leaves this machine.")
    if status := launch_and_report(sweep):
        tell("The demo's models stop with it: start `tausweep mock` before you resume.")
        raise typer.Exit(status)
    return sweep.path
