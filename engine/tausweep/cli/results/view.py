"""`tausweep view`."""

from typing import Annotated

import typer


def command(
    runs: Annotated[
        list[str],
        typer.Argument(metavar="RUN...", help="Folders or mirrors of runs, or a nightly history."),
    ],
    port: Annotated[int, typer.Option(min=0, max=65535, help="0 takes any free one.")] = 0,
    task: Annotated[
        str | None, typer.Option(help="Print this task's conversation, and serve nothing.")
    ] = None,
    trial: Annotated[int | None, typer.Option(help="With --task. Trials count from 0.")] = None,
    domain: Annotated[str | None, typer.Option(help="With --task, if there are several.")] = None,
    agent: Annotated[
        str | None, typer.Option(help="With --task: its label, if there are several.")
    ] = None,
) -> None:
    """Browse the report and every conversation, or print one conversation."""
    from tausweep.errors import UsageError

    if task is not None and len(runs) > 1:
        raise UsageError("--task prints a conversation of one run: give only that run.")
    if task is not None:
        _print(runs[0], task, trial or 0, domain, agent)
    elif (trial, domain, agent) != (None, None, None):
        raise UsageError("--trial, --domain and --agent choose a conversation: add --task.")
    else:
        _serve(runs, port)


def _serve(locations: list[str], port: int) -> None:
    from pathlib import Path

    from tausweep.analysis.summary import summarise
    from tausweep.analysis.tables.groups import load_all
    from tausweep.messages import Json
    from tausweep.nightly.page import history_subject, nights_shown
    from tausweep.report.html.progress import progress
    from tausweep.report.html.server import Viewer, serve
    from tausweep.report.html.subject import Subject, last_against_earlier
    from tausweep.store.history import INDEX, History
    from tausweep.store.reader import is_url, load_run
    from tausweep.triage.kinds import explain, failure_kinds

    def of_runs() -> Subject:
        groups = load_all([*map(load_run, locations)])
        return Subject(summarise(groups), last_against_earlier(groups, failure_kinds), explain)

    def last_night() -> Json:
        history = History(first)
        night = nights_shown(history)[-1]
        return progress([load_run(history.run_of(night))], night.outcome)

    first, *others = locations
    if not others and (History(first).exists if is_url(first) else Path(first, INDEX).exists()):
        viewer = Viewer(lambda: history_subject(History(first)), last_night)
    else:
        viewer = Viewer(of_runs, lambda: progress([*map(load_run, locations)]))
    serve(viewer, port, _announce)


def _announce(url: str) -> None:
    typer.echo(url)
    typer.echo("Open that address in a browser. Ctrl-C stops the server.", err=True)


def _print(run: str, task: str, trial: int, domain: str | None, agent: str | None) -> None:
    from tausweep.analysis.compare.pairing import narrowed
    from tausweep.analysis.tables.groups import load_groups
    from tausweep.report.conversation import conversation, find_episode
    from tausweep.report.terminal import show
    from tausweep.store.reader import load_run

    groups = narrowed(load_groups(load_run(run)), domain, agent)
    show(conversation(find_episode(groups, task, trial)))
