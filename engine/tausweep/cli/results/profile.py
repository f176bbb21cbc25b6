"""`tausweep profile`."""

from typing import Annotated

import typer

from tausweep.cli.options import StoredRun


def command(
    run: StoredRun,
    json: Annotated[bool, typer.Option("--json", help="Print JSON.")] = False,
) -> None:
    """Show where the money and the time went, and the setting that would speed the run up."""
    from tausweep.analysis.profile.usage import profile
    from tausweep.analysis.tables.groups import load_groups
    from tausweep.report import output, terminal
    from tausweep.report.headline import warnings
    from tausweep.report.profile import profile_report
    from tausweep.store.reader import load_run

    groups = load_groups(load_run(run))
    found = profile(groups)
    if json:
        terminal.warn(warnings(groups))
        terminal.write(output.as_json(found))
    else:
        terminal.show([*warnings(groups), *profile_report(found)])
