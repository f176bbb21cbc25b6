"""`tausweep export`."""

from pathlib import Path
from typing import Annotated

import typer

from tausweep.cli.options import flag


def command(
    run: Annotated[
        list[str],
        typer.Argument(metavar="RUN...", help="A run's folder or its mirror, or several."),
    ],
    format: Annotated[
        str,
        typer.Option(
            metavar="upstream|chat|submission",
            help="The edition's results file, JSON Lines to train on, or a leaderboard's folder.",
        ),
    ] = "upstream",
    out: Annotated[Path | None, flag("Default: stdout. A .gz is compressed.", "PATH")] = None,
    successes: Annotated[
        bool, typer.Option("--successes", help="For chat: only the episodes that passed.")
    ] = False,
    rewards: Annotated[
        bool, typer.Option("--rewards", help="For chat: add each line's task, trial and reward.")
    ] = False,
    agent: Annotated[str | None, flag("Only this agent.", "LABEL")] = None,
    domain: Annotated[str | None, flag("Only this domain.", "NAME")] = None,
    retrieval: Annotated[str | None, flag("Only this retrieval configuration.", "NAME")] = None,
    submitter: Annotated[
        str | None, flag("For a submission: who sends it.", "ORGANISATION")
    ] = None,
    email: Annotated[str | None, flag("For a submission: whom to ask.", "ADDRESS")] = None,
    details: Annotated[
        Path | None, flag("For a submission: a TOML file of further details.", "FILE")
    ] = None,
    incomplete: Annotated[
        bool, typer.Option("--incomplete", help="Write unscored episodes as upstream's errors.")
    ] = False,
) -> None:
    """Write a run in upstream's format, as a submission, or as chats for fine-tuning.

    Exits 3, writing nothing, if upstream's format or a submission is asked of an incomplete run.
    """
    from tausweep.config.sweep_file import read_toml
    from tausweep.formats.export import IncompleteRun, chosen_groups, export_run
    from tausweep.runner.process.signals import tell
    from tausweep.store.reader import load_run

    stored = [load_run(each) for each in run]
    flags = {"submitter": submitter, "email": email}
    given = read_toml(details, "file of details") if details else {}
    try:
        files = export_run(
            stored,
            out,
            format=format,
            successes=successes,
            rewards=rewards,
            agent=agent,
            domain=domain,
            retrieval=retrieval,
            incomplete=incomplete,
            details=given | {name: value for name, value in flags.items() if value is not None},
        )
    except IncompleteRun as error:
        tell(str(error))
        raise typer.Exit(3) from None
    for file in files:
        tell(f"Wrote {file}")
    if not all(group.complete for group in chosen_groups(stored, agent, domain, retrieval)):
        tell("The run is incomplete, so a pass^k worked out from this export is not its score.")
