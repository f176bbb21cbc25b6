"""`tausweep triage`."""

from typing import Annotated

import typer

from tausweep.cli.options import StoredRun, flag


def _named(model: str | None) -> str | None:
    if model is not None and not model.strip():
        raise typer.BadParameter("give a model, as provider/name.")
    return model and model.strip()


def judge_option(help: str) -> object:
    return typer.Option(help=help, metavar="MODEL", callback=_named)


Concurrency = Annotated[str | None, flag("Episodes being judged at once.", "N")]
Rpm = Annotated[str | None, flag("Requests a minute. Default: the run's.", "N")]
Tpm = Annotated[str | None, flag("Input plus output tokens a minute. Default: the run's.", "N")]
Budget = Annotated[str | None, flag("US dollars for this judge, across tries.", "USD")]


def command(
    run: StoredRun,
    json: Annotated[bool, typer.Option("--json", help="Print JSON, with every failure.")] = False,
    judge: Annotated[str | None, judge_option("Also ask this model who was at fault.")] = None,
    concurrency: Concurrency = None,
    rpm: Rpm = None,
    tpm: Tpm = None,
    budget: Budget = None,
) -> None:
    """Say why each failed episode failed, with no model call, and store that under triage/.

    If the judge is stopped early, it exits 3 or 130, and the same command goes on.
    """
    from tausweep.errors import UsageError
    from tausweep.replay.stored import scored_groups
    from tausweep.report import output, terminal
    from tausweep.report.recall import Signs
    from tausweep.runner.batch import exit_status
    from tausweep.store.reader import load_run
    from tausweep.triage.labels import FaultJudge
    from tausweep.triage.report import triage_data, triage_report
    from tausweep.triage.run import store_recalls, triage

    limits = {"concurrency": concurrency, "rpm": rpm, "tpm": tpm, "budget": budget}
    if not judge and (given := [name for name in limits if limits[name]]):
        raise UsageError(f"--{given[0]} limits a judge: give --judge too, or leave it out.")
    groups = scored_groups(load_run(run))
    fault_judge = FaultJudge(groups, judge, limits) if judge else None
    classes = triage(groups)
    labelled = fault_judge.label() if fault_judge else None
    data = triage_data(groups, classes, labelled)
    signs = Signs(groups, most=sum(group.indices.size for group in groups))
    data["recalled"] = store_recalls(groups[0].run, signs.found.values())
    if json:
        terminal.write(output.as_json(data))
    else:
        terminal.show([*signs.notes(), *triage_report(groups, data)])
    typer.echo(terminal.one_line(f"The results are in {groups[0].run.path / 'triage'}."), err=True)
    if labelled and labelled.unlabelled:
        raise typer.Exit(exit_status(labelled.causes, interrupted=labelled.interrupted))
