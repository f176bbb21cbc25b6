"""`tausweep nightly`."""

from typing import Annotated, Any

import typer

from tausweep.cli.options import (
    JsonFlag,
    Margin,
    MarkdownFlag,
    MaxCostRise,
    MaxLatencyRise,
    SweepFile,
    flag,
    with_sweep_flags,
)


@with_sweep_flags
def command(
    history: Annotated[str, flag("The folder or object store's URL that keeps nights.", "DIR")],
    sweep_file: SweepFile = None,
    detect: Annotated[
        float | None,
        typer.Option(help="Stop an agent once a fall is shown, or one of this size is ruled out."),
    ] = None,
    margin: Margin = 0.0,
    max_cost_rise: MaxCostRise = None,
    max_latency_rise: MaxLatencyRise = None,
    reference: Annotated[
        str | None, flag("Also gate against this run or night, for a slow decline.", "RUN")
    ] = None,
    accept: Annotated[
        str | None, flag("Run nothing, and accept a failed night, or `last`.", "NIGHT")
    ] = None,
    json: JsonFlag = False,
    markdown: MarkdownFlag = False,
    **options: Any,
) -> None:
    """Run a sweep, compare it with the nights before, and keep it in a history.

    Exits 1 if it regressed, 2 on bad input, and 3 if it is incomplete.
    """
    from tausweep.analysis.compare.gate import Gate
    from tausweep.cli.launch import INCOMPLETE, INTERRUPTED, launch_with_progress
    from tausweep.config.sweep_file import load_env
    from tausweep.errors import UsageError
    from tausweep.nightly import job, upkeep
    from tausweep.plan.sweep import Sweep
    from tausweep.report import output, terminal
    from tausweep.report.compare.night import night_data, night_report
    from tausweep.runner.process.streams import expendable_output
    from tausweep.runner.stopping import StopRule
    from tausweep.store.history import History

    gate, interruptions = Gate(margin, max_cost_rise, max_latency_rise, detect), 0
    if json and markdown:
        raise UsageError("--json and --markdown both print to stdout: choose one.")
    if options["out"] or options["mirror"]:
        raise UsageError("A night is kept in --history: leave out --out and --mirror.")

    def launch(sweep: Sweep, stop_rule: StopRule | None) -> None:
        nonlocal interruptions
        interruptions = launch_with_progress(sweep, stop_rule).interruptions

    load_env(sweep_file)  # It may hold the object store's keys.
    kept = History(history)
    with kept.locked(), expendable_output():
        if accept is not None:
            terminal.write(terminal.one_line(upkeep.accept(kept, accept)) + "\n")
            job.write_trend(kept)
            return
        night, judged = job.run_night(kept, sweep_file, options, gate, reference, launch)
        if json:
            terminal.write(output.as_json(night_data(kept, night, judged)))
        elif markdown:
            terminal.write(output.as_markdown(night_report(kept, night, judged)))
        else:
            terminal.show(night_report(kept, night, judged))
    if night.outcome == "incomplete":
        raise typer.Exit(INTERRUPTED if interruptions else INCOMPLETE)
    raise typer.Exit(int(night.outcome == "regressed"))
