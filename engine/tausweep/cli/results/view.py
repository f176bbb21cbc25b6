"""`tausweep view`."""

from typing import Annotated

import typer

from tausweep.cli.options import StoredRun


def command(
    run: StoredRun,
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
    """Browse a run's report and every conversation, or print one conversation."""
    from tausweep.errors import UsageError

    if task is not None:
        _print(run, task, trial or 0, domain, agent)
    elif (trial, domain, agent) != (None, None, None):
        raise UsageError("--trial, --domain and --agent choose a conversation: add --task.")
    else:
        from tausweep.report.html.server import serve

        serve(run, port, _announce)


def _announce(url: str) -> None:
    typer.echo(url)
    typer.echo("Open that address in a browser. Ctrl-C stops the server.", err=True)


def _print(run: str, task: str, trial: int, domain: str | None, agent: str | None) -> None:
    from tausweep.analysis.compare.pairing import select
    from tausweep.analysis.tables.groups import load_groups
    from tausweep.report.conversation import conversation, find_episode
    from tausweep.report.terminal import show
    from tausweep.store.reader import load_run
    from tausweep.text import choose

    groups = load_groups(load_run(run))
    if domain is not None:
        domain = choose("domain", domain, dict.fromkeys(g.setup.measured.domain for g in groups))
        groups = [group for group in groups if group.setup.measured.domain == domain]
    if agent is not None:
        groups = select(groups, agent)
    show(conversation(find_episode(groups, task, trial)))
