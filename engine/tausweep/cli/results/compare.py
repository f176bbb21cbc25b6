"""`tausweep compare`."""

from pathlib import Path
from typing import Annotated

import typer

from tausweep.cli.options import (
    JsonFlag,
    Margin,
    MarkdownFlag,
    MaxCostRise,
    MaxLatencyRise,
    PricesFile,
    flag,
)


def command(
    runs: Annotated[
        list[str],
        typer.Argument(
            metavar="BASELINE... CANDIDATE",
            help="Run folders, or RUN:LABEL for one agent of a run. Several baselines are pooled.",
        ),
    ],
    gate: Annotated[
        bool, typer.Option("--gate", help="Exit 1 if the verdict is `regressed`.")
    ] = False,
    margin: Margin = 0.0,
    max_cost_rise: MaxCostRise = None,
    max_latency_rise: MaxLatencyRise = None,
    shared: Annotated[
        bool, typer.Option("--shared", help="If tasks or rules differ, use what the runs share.")
    ] = False,
    prices: PricesFile = None,
    json: JsonFlag = False,
    markdown: MarkdownFlag = False,
    html: Annotated[
        Path | None, flag("Also write a page, with the tasks that changed.", "FILE")
    ] = None,
) -> None:
    """Say whether the last run differs from those before it, task by task.

    Exits 2 if they cannot be compared, and 3 if one is incomplete.
    """
    from tausweep.analysis.compare.comparison import compare
    from tausweep.analysis.compare.gate import Gate
    from tausweep.analysis.compare.pairing import pair_up, select
    from tausweep.analysis.tables.groups import load_groups
    from tausweep.errors import UsageError
    from tausweep.plan.cost.reprice import load_runs
    from tausweep.report import output, terminal
    from tausweep.report.compare.comparison import comparison_report
    from tausweep.report.headline import warnings
    from tausweep.report.recall import Signs
    from tausweep.triage.kinds import explain, failure_kinds

    if len(runs) < 2:
        raise UsageError(
            "Give a baseline and a candidate: two runs, or RUN:LABEL twice for two agents of one."
        )
    limits = Gate(margin, max_cost_rise, max_latency_rise)
    if json and markdown:
        raise UsageError("--json and --markdown both print to stdout: choose one.")
    named = [_split(run) for run in runs]
    places = list(dict.fromkeys(run for run, _ in named))
    loaded = dict(zip(places, map(load_groups, load_runs(places, prices)), strict=True))
    sides = [loaded[run] if label is None else select(loaded[run], label) for run, label in named]
    found = compare(sides[:-1], sides[-1], gate=limits, shared=shared, classify=failure_kinds)
    groups = list(dict.fromkeys(group for side in sides for group in side))
    signs = Signs(groups)
    blocks = list(comparison_report(found, groups, sides[-1], [*signs.notes()]))
    if html:
        from tausweep.analysis.summary import summarise
        from tausweep.report.html.page import save_page
        from tausweep.report.html.subject import Subject, Verdict

        pairs = zip(pair_up(sides[:-1], sides[-1], shared)[0], found.pairs, strict=True)
        verdict = Verdict(blocks, list(pairs))
        save_page(Subject(summarise(groups), verdict, explain), html)
        typer.echo(f"Wrote {terminal.one_line(str(html))}", err=True)
    if json:
        terminal.warn([*warnings(groups), *signs.notes()])
        terminal.write(output.as_json(vars(found) | signs.data()))
    elif markdown:
        terminal.write(output.as_markdown(blocks))
    else:
        terminal.show(blocks)
    raise typer.Exit(3 if not found.complete else int(gate and found.outcome == "regressed"))


def _split(given: str) -> tuple[str, str | None]:
    """Split RUN:LABEL. The label is optional, and both parts may hold colons."""
    if "://" in given:
        path_start = given.find("/", given.index("://") + 3)
        colon = given.find(":", path_start) if path_start > 0 else -1
        return (given[:colon], given[colon + 1 :]) if colon > 0 else (given, None)
    if not Path(given).is_dir():
        for colon in reversed([at for at, letter in enumerate(given) if letter == ":"]):
            if Path(given[:colon]).is_dir():
                return given[:colon], given[colon + 1 :]
    return given, None
