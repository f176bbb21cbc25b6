"""`tausweep run`."""

from typing import Annotated, Any

import typer

from tausweep.cli.options import SweepFile, flag, with_sweep_flags


@with_sweep_flags
def command(
    sweep_file: SweepFile = None,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Print the plan and an estimate.")
    ] = False,
    like: Annotated[str | None, flag("Estimate from this run.", "RUN")] = None,
    probe: Annotated[
        bool, typer.Option("--probe", help="Check each model with a few requests.")
    ] = False,
    **options: Any,
) -> None:
    """Run a sweep, and print pass^k."""
    from tausweep.cli.launch import launch_and_report
    from tausweep.errors import UsageError
    from tausweep.plan.sweep import Sweep

    if like and not dry_run:
        raise UsageError("--like only serves an estimate: add --dry-run.")
    sweep = Sweep.new(sweep_file, options, keyless=dry_run and not probe)
    if dry_run:
        from tausweep.preflight.report import print_estimate

        print_estimate(sweep, like)
    if probe:
        from tausweep.preflight.report import print_probe

        raise typer.Exit(print_probe(sweep))
    if not dry_run:
        raise typer.Exit(launch_and_report(sweep))
