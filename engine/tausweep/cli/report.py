"""`tausweep report`."""

import json
from typing import Annotated

import typer


def command(
    runs: Annotated[list[str], typer.Argument(metavar="RUN...", help="Run folders.")],
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON.")] = False,
) -> None:
    """Show pass^k, pass@k and cost."""
    from tausweep.analysis.groups import load_all
    from tausweep.analysis.scores import score
    from tausweep.report.headline import short_report
    from tausweep.report.terminal import show
    from tausweep.store.reader import load_run

    groups = load_all([load_run(run) for run in runs])
    complete = all(group.complete for group in groups)
    if as_json:
        found = [
            {"domain": g.setup.measured.domain, "model": g.setup.measured.agent.model}
            | vars(score(g))
            for g in groups
        ]
        print(json.dumps({"complete": complete, "groups": found}, indent=2))
    else:
        show(short_report(groups))
    raise typer.Exit(0 if complete else 3)
