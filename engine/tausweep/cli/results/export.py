"""`tausweep export`."""

from pathlib import Path
from typing import Annotated

import typer

from tausweep.cli.options import StoredRun


def command(
    run: StoredRun,
    format: Annotated[
        str,
        typer.Option(
            metavar="upstream|chat", help="The edition's results file, or JSON Lines to train on."
        ),
    ] = "upstream",
    out: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Default: stdout. A .gz is compressed.")
    ] = None,
    successes: Annotated[
        bool, typer.Option("--successes", help="For chat: only the episodes that passed.")
    ] = False,
    agent: Annotated[str | None, typer.Option(metavar="LABEL", help="Only this agent.")] = None,
    domain: Annotated[str | None, typer.Option(metavar="NAME", help="Only this domain.")] = None,
    incomplete: Annotated[
        bool, typer.Option("--incomplete", help="Write unscored episodes as upstream's errors.")
    ] = False,
) -> None:
    """Write a run in upstream's format, or in chat format for fine-tuning.

    Exits 3, writing nothing, if upstream's format is asked of an incomplete run.
    """
    from tausweep.formats.export import IncompleteRun, chosen_groups, export_run
    from tausweep.runner.process.signals import tell
    from tausweep.store.reader import load_run

    stored = load_run(run)
    try:
        files = export_run(
            stored,
            out,
            format=format,
            successes=successes,
            agent=agent,
            domain=domain,
            incomplete=incomplete,
        )
    except IncompleteRun as error:
        tell(str(error))
        raise typer.Exit(3) from None
    for file in files:
        tell(f"Wrote {file}")
    if not all(group.complete for group in chosen_groups(stored, agent, domain)):
        tell("The run is incomplete, so a pass^k worked out from this export is not its score.")
