"""`tausweep profile`."""

from typing import Annotated

from tausweep.cli.options import JsonFlag, PricesFile, StoredRun, flag


def command(
    run: StoredRun,
    latency: Annotated[
        str | None,
        flag(
            "Mark a ladder's highest step that keeps the customer's p95 wait within this.", "TIME"
        ),
    ] = None,
    prices: PricesFile = None,
    json: JsonFlag = False,
) -> None:
    """Show where the money and the time went, and what would make the run faster or cheaper."""
    from tausweep.analysis.profile.usage import profile
    from tausweep.analysis.tables.groups import load_groups
    from tausweep.config.validation import validated
    from tausweep.errors import UsageError
    from tausweep.plan.cost.reprice import load_runs
    from tausweep.report import output, terminal
    from tausweep.report.headline import warnings
    from tausweep.report.profile.usage import profile_report

    most = validated({"timeout": latency}, lambda _: "--latency").timeout
    groups = load_groups(load_runs([run], prices)[0])
    found = profile(groups, most)
    if most and not found.ladder:
        raise UsageError("--latency is for a run with a ladder, such as --concurrency 32,128,320.")
    if json:
        terminal.warn(warnings(groups))
        terminal.write(output.as_json(found))
    else:
        terminal.show([*warnings(groups), *profile_report(found, most)])
