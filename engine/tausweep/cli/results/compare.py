"""`tausweep compare`."""

from pathlib import Path
from typing import Annotated

import typer


def command(
    runs: Annotated[
        list[str],
        typer.Argument(
            metavar="BASELINE... CANDIDATE",
            help="Run folders, or RUN:LABEL for one agent of a run. Several baselines are pooled.",
        ),
    ],
    gate: Annotated[
        bool, typer.Option("--gate", help="Exit 1 on a significant drop in pass^1.")
    ] = False,
    margin: Annotated[
        float, typer.Option(help="A drop in pass^1 to tolerate, such as 0.02 for two points.")
    ] = 0.0,
    shared: Annotated[
        bool, typer.Option("--shared", help="If tasks or rules differ, use what the runs share.")
    ] = False,
    json: Annotated[bool, typer.Option("--json", help="Print JSON.")] = False,
    markdown: Annotated[bool, typer.Option("--markdown", help="Print Markdown.")] = False,
) -> None:
    """Say whether the last run differs from those before it, task by task.

    Exits 2 if they cannot be compared, and 3 if one is incomplete.
    """
    from tausweep.analysis.compare.comparison import compare
    from tausweep.analysis.compare.pairing import select
    from tausweep.analysis.tables.groups import load_groups
    from tausweep.errors import UsageError
    from tausweep.report import output, terminal
    from tausweep.report.comparison import comparison_report
    from tausweep.report.headline import warnings
    from tausweep.store.reader import load_run

    if len(runs) < 2:
        raise UsageError(
            "Give a baseline and a candidate: two runs, or RUN:LABEL twice for two agents of one."
        )
    if not 0 <= margin < 1:
        raise UsageError(f"--margin is a fraction below 1, such as 0.02, and not {margin:g}.")
    if json and markdown:
        raise UsageError("--json and --markdown both print to stdout: choose one.")
    named = [_split(run) for run in runs]
    loaded = {run: load_groups(load_run(run)) for run in dict.fromkeys(run for run, _ in named)}
    sides = [loaded[run] if label is None else select(loaded[run], label) for run, label in named]
    found = compare(sides[:-1], sides[-1], margin=margin, shared=shared)
    first = list(warnings(list(dict.fromkeys(group for side in sides for group in side))))
    if json:
        terminal.warn(first)
        terminal.write(output.as_json(found))
    elif markdown:
        terminal.write(output.as_markdown([*first, *comparison_report(found)]))
    else:
        terminal.show([*first, *comparison_report(found)])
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
