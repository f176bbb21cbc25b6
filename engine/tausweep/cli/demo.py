"""`tausweep demo`."""

import os
import shlex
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
_LATENCY, _CONCURRENCY = 0.04, 200

_NEXT = """
The models and their prices are simulated: these figures say nothing about any real model.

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
    from tausweep.catalog.domains import load_domain
    from tausweep.cli.launching import launch_and_report
    from tausweep.mock.library import Library
    from tausweep.mock.players import Simulation
    from tausweep.mock.provider import Conditions, Provider
    from tausweep.mock.server import Server
    from tausweep.report.page import write_page
    from tausweep.store.reader import load_run
    from tausweep.store.writer import free_path
    from tausweep.sweep.api import tell
    from tausweep.sweep.sweep import Sweep

    options = {
        "domain": DOMAIN,
        "model": [f"mock/{name}" for name in AGENTS],
        "user_model": f"mock/{CUSTOMER}",
        "trials": TRIALS,
        "concurrency": _CONCURRENCY,
        "endpoints": {"mock": {"prices": PRICES}},
        "out": str(out or free_path(Path("runs", f"{datetime.now():%Y%m%d-%H%M%S}-demo"))),
    }
    players = Simulation(Library([load_domain(DOMAIN)]))
    with Server(Provider(players, Conditions(latency=_LATENCY))).in_background() as url:
        # Not among the settings, so that the run can be resumed against any `tausweep mock`.
        os.environ.update(MOCK_BASE_URL=url, MOCK_API_KEY="")
        sweep = Sweep.new(None, options)
        tell(f"Sweeping {DOMAIN} with two simulated models. Nothing leaves this machine.")
        if status := launch_and_report(sweep):
            tell("The demo's models have stopped with it: start `tausweep mock` before you resume.")
            raise typer.Exit(status)
    page = sweep.path / "report.html"
    write_page([load_run(sweep.path)], page)
    print(_NEXT.format(page=page, run=shlex.quote(str(sweep.path)), domain=DOMAIN))
