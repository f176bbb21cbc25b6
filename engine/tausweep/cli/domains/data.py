"""`tausweep data`: the published benchmarks' files."""

import sys
from pathlib import Path
from typing import Annotated

import typer

commands = typer.Typer(no_args_is_help=True, help="Download, import or list benchmark data.")


@commands.command("fetch")
def fetch(
    editions: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="[EDITION]...",
            help="A name from `data list`. By default, every edition without its optional parts.",
        ),
    ] = None,
    force: Annotated[bool, typer.Option("--force", help="Download what is there again.")] = False,
) -> None:
    """Download editions from their pinned commits, and check every file."""
    from tausweep.catalog import data

    sources = [data.load_source(name) for name in editions or data.editions()]
    for source in sources if editions else [each for each in sources if not each.within]:
        state = "downloaded to" if data.fetch(source, force=force) else "already in"
        print(f"{source.name}: {state} {data.folder_of(source)}")


@commands.command("import")
def import_(
    checkout: Annotated[
        Path, typer.Argument(metavar="CHECKOUT", help="A clone of a benchmark's repository.")
    ],
    parts: Annotated[
        bool, typer.Option("--parts/--no-parts", help="Import its optional parts too.")
    ] = True,
) -> None:
    """Build an edition's data from a local clone, with no network."""
    from tausweep.catalog import data
    from tausweep.errors import UsageError

    sources = [data.load_source(name) for name in data.editions()]
    source = data.import_checkout(checkout.expanduser(), sources)
    print(f"{source.name}: imported to {data.folder_of(source)}")
    for part in (each for each in sources if parts and each.within is source):
        try:
            data.import_source(checkout.expanduser(), part)
        except UsageError as error:
            print(f"{part.name}: left out. {error}", file=sys.stderr)
        else:
            print(f"{part.name}: imported to {data.folder_of(part)}")


@commands.command("list")
def list_() -> None:
    """Show each edition, whether it is here, its pinned commit and its folder."""
    from tausweep.catalog import data

    rows = [("EDITION", "STATE", "REPOSITORY", "COMMIT", "FOLDER")]
    for source in map(data.load_source, data.editions()):
        state = "present" if data.is_present(source) else "absent"
        folder = str(data.folder_of(source))
        rows.append((source.name, state, source.repository, source.commit, folder))
    # Scripts read this, so each edition stays on one line, whatever the terminal's width.
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        print("  ".join(map(str.ljust, row, widths)).rstrip())
