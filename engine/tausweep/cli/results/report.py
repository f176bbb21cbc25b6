"""`tausweep report`."""

from pathlib import Path
from typing import Annotated

import typer

from tausweep.cli.options import JsonFlag, MarkdownFlag, PricesFile, flag


def command(
    runs: Annotated[
        list[str], typer.Argument(metavar="RUN...", help="A folder or mirror; several for a trend.")
    ],
    prices: PricesFile = None,
    json: JsonFlag = False,
    markdown: MarkdownFlag = False,
    csv: Annotated[bool, typer.Option("--csv", help="Print CSV, a row per setup and k.")] = False,
    html: Annotated[Path | None, flag("Also write a self-contained page.", "FILE")] = None,
) -> None:
    """Show pass^k and pass@k with their intervals, the cost, and how episodes ended.

    Exits 3 if a run is incomplete.
    """
    from tausweep.analysis.summary import summarise
    from tausweep.analysis.tables.groups import load_all
    from tausweep.errors import UsageError
    from tausweep.plan.cost.reprice import load_runs
    from tausweep.report import output, terminal
    from tausweep.report.headline import warnings
    from tausweep.report.overview import full_report
    from tausweep.report.recall import Signs
    from tausweep.triage.kinds import explain, failure_kinds

    if json + markdown + csv > 1:
        raise UsageError("--json, --markdown and --csv all print to stdout: choose one.")
    groups = load_all(load_runs(runs, prices))
    summaries = summarise(groups)
    signs = Signs(groups)
    if html:
        from tausweep.report.html.page import save_page
        from tausweep.report.html.subject import Subject, last_against_earlier

        save_page(Subject(summaries, last_against_earlier(groups, failure_kinds), explain), html)
        typer.echo(f"Wrote {terminal.one_line(str(html))}", err=True)
    if json or csv:
        terminal.warn([*warnings(groups), *signs.notes()])
    if json:
        terminal.write(output.as_json(output.report_data(summaries) | signs.data()))
    elif csv:
        terminal.write(output.as_csv(summaries))
    elif markdown:
        terminal.write(output.as_markdown([*full_report(summaries, failure_kinds), *signs.notes()]))
    else:
        terminal.show([*full_report(summaries, failure_kinds), *signs.notes()])
    raise typer.Exit(0 if all(group.complete for group in groups) else 3)
