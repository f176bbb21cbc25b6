"""`tausweep import`."""

from pathlib import Path
from typing import Annotated

import typer

from tausweep.cli.options import JsonFlag, flag


def command(
    file: Annotated[
        Path, typer.Argument(metavar="FILE", help="τ-bench's or τ²/τ³-bench's, gzipped or not.")
    ],
    out: Annotated[str | None, flag("The run's folder. Default: one under runs/.", "RUN")] = None,
    domain: Annotated[str | None, flag("The domain that the file must be of.", "NAME")] = None,
    split: Annotated[str | None, flag("Default: found from the file's tasks.", "NAME")] = None,
    tasks: Annotated[
        str | None, flag("Score by these tasks; give FILE again for those that it holds.", "FILE")
    ] = None,
    model: Annotated[str | None, flag("The agent's model, as provider/name.", "MODEL")] = None,
    user_model: Annotated[str | None, flag("The customer's model.", "MODEL")] = None,
    agent: Annotated[str | None, flag("The agent's strategy.", "STRATEGY")] = None,
    json: JsonFlag = False,
) -> None:
    """Turn upstream's results file into a run, rescoring it from its actions."""
    from tausweep.formats.importer import report as import_report
    from tausweep.formats.importer.run import Given, import_file
    from tausweep.report import output, terminal
    from tausweep.store.reader import load_run
    from tausweep.store.writer import free_path

    name = file.name.removesuffix(".gz").removesuffix(".json")
    folder = Path(out).expanduser() if out else free_path(Path("runs", name))
    given = Given(
        domain=domain,
        split=split,
        model=model,
        user_model=user_model,
        agent=agent,
        tasks=Path(tasks).expanduser() if tasks else None,
    )
    findings = import_file(file.expanduser(), folder, given)
    run = load_run(folder)
    if json:
        terminal.write(output.as_json(import_report.as_data(run, findings)))
    else:
        terminal.show(import_report.as_blocks(run, findings))
    typer.echo(f"The run is in {terminal.one_line(str(folder))}.", err=True)
