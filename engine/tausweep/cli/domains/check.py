"""`tausweep check`."""

import json
import sys
from contextlib import redirect_stdout
from pathlib import Path
from typing import Annotated

import typer

from tausweep.cli.options import JsonFlag


def command(
    domain: Annotated[str, typer.Argument(help="A domain's name or path.")],
    split: Annotated[
        str | None, typer.Option(help="The split to check. Default: the first.")
    ] = None,
    tasks: Annotated[Path | None, typer.Option(help="A file of tasks to check instead.")] = None,
    run: Annotated[
        str | None, typer.Option(help="A run, to add tasks that every model fails alike.")
    ] = None,
    as_json: JsonFlag = False,
) -> None:
    """Find bad tasks and tools, with no model calls. Exits 1 if there are any."""
    from tausweep.catalog.domains import load_domain
    from tausweep.catalog.user_code import user_errors
    from tausweep.check import report as check_report
    from tausweep.check.domain import check
    from tausweep.errors import UsageError
    from tausweep.report.terminal import show
    from tausweep.store.reader import load_run
    from tausweep.tasks.read import read_tasks

    if split and tasks:
        raise UsageError("A task file has no splits: give --split or --tasks, not both.")
    # What a domain prints is not a result.
    with redirect_stdout(sys.stderr):
        loaded = load_domain(domain)
        with user_errors(f"The domain {loaded.name}"):
            chosen = read_tasks(tasks, loaded) if tasks else loaded.split(split)
            # These are built on first use, and any of them may fail.
            _ = loaded.base.hash, loaded.schemas, loaded.split()
        if not chosen:
            raise UsageError(f"{loaded.name} has no tasks to check: add one, or give --tasks.")
        checked = check(loaded, chosen, source=domain, run=load_run(run) if run else None)
    if as_json:
        print(json.dumps(check_report.as_json(checked), indent=2))
    else:
        show(check_report.as_blocks(checked))
    raise typer.Exit(1 if checked.findings else 0)
