"""`tausweep rescore`."""

from pathlib import Path
from typing import Annotated

import typer

from tausweep.cli.options import JsonFlag, StoredRun, flag
from tausweep.cli.results.triage import Budget, Concurrency, Rpm, Tpm, judge_option


def command(
    run: StoredRun,
    json: JsonFlag = False,
    tasks: Annotated[Path | None, flag("Grade under these task definitions.", "FILE")] = None,
    judge: Annotated[str | None, judge_option("Grade with this judge, or none.")] = None,
    domain: Annotated[str | None, flag("Grade only this one of the run's domains.", "NAME")] = None,
    out: Annotated[Path | None, flag("The new run. Default: beside the old one.", "NEW")] = None,
    concurrency: Concurrency = None,
    rpm: Rpm = None,
    tpm: Tpm = None,
    budget: Budget = None,
) -> None:
    """Replay a run to verify it, or score its conversations again into another run.

    Exits 1 if a replay differs. If grading is stopped early, it exits 3 or 130, and the same
    command goes on.
    """
    from tausweep.errors import UsageError
    from tausweep.report import output, terminal
    from tausweep.rescore import report as rescore_report
    from tausweep.rescore.grade import Rescore
    from tausweep.rescore.verify import verify
    from tausweep.runner.batch import exit_status
    from tausweep.store.reader import load_run

    limits = {"concurrency": concurrency, "rpm": rpm, "tpm": tpm, "budget": budget}
    if not (tasks or judge):
        if given := [name for name, on in {"out": out, "domain": domain, **limits}.items() if on]:
            raise UsageError(f"--{given[0]} is for a new run: give --tasks or --judge too.")
        found = verify(load_run(run))
        if json:
            terminal.write(output.as_json(found))
        else:
            terminal.show(rescore_report.verification(found))
        raise typer.Exit(1 if found.differing_episodes else 0)

    rescore = Rescore(
        load_run(run), tasks=tasks, judge=judge, domain=domain, out=out, limits=limits
    )
    result = rescore.run()
    if json:
        terminal.write(output.as_json(result))
    else:
        terminal.show(rescore_report.rescoring(result))
        if result.episodes:
            terminal.write("\n")
            terminal.print_scores(load_run(result.run))
    typer.echo(terminal.one_line(f"The new run is in {result.run}."), err=True)
    if not result.complete:
        raise typer.Exit(exit_status(result.causes, interrupted=result.interrupted))
