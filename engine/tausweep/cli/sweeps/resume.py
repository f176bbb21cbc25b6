"""`tausweep resume`."""

from pathlib import Path
from typing import Annotated, Any

import typer

from tausweep.cli.options import StoredRun, flag, with_sweep_flags


@with_sweep_flags
def command(
    run: StoredRun,
    sweep_file: Annotated[
        Path | None, typer.Argument(metavar="[SWEEP.toml]", help="In place of the stored settings.")
    ] = None,
    drop: Annotated[
        list[str] | None, flag("Take out an agent that has no scored episode.", "LABEL")
    ] = None,
    **options: Any,
) -> None:
    """Go on with a run from its last reply, or add trials, models or domains to it."""
    from tausweep.cli.launch import launch_and_report
    from tausweep.errors import UsageError
    from tausweep.plan.sweep import Sweep
    from tausweep.store.reader import is_url, load_run

    out = options.pop("out")
    if is_url(run):
        from tausweep.store.mirror.download import restored

        with restored(run, out) as folder:
            options["mirror"] = options["mirror"] or run
            sweep = Sweep.resumed(load_run(folder), sweep_file, options, drop=drop or ())
    elif out:
        raise UsageError("A run goes on in its own folder: leave out --out.")
    else:
        sweep = Sweep.resumed(load_run(run), sweep_file, options, drop=drop or ())
    raise typer.Exit(launch_and_report(sweep))
