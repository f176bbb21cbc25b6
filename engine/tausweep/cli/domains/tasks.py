"""`tausweep tasks`."""

import secrets
import sys
from pathlib import Path
from typing import Annotated

import typer


def command(
    domain: Annotated[str, typer.Argument(help="A domain's name or path.")],
    split: Annotated[str | None, typer.Option(help="The split to write.")] = None,
    generate: Annotated[
        int | None, typer.Option(metavar="N", help="Write this many fresh tasks instead.")
    ] = None,
    seed: Annotated[
        int | None, typer.Option(help="The same seed gives the same tasks. Default: a secret one.")
    ] = None,
    writes: Annotated[
        int | None, typer.Option(help="The writes that each fresh task needs. Default: a mix.")
    ] = None,
    out: Annotated[
        Path | None, typer.Option(help="A new .json, .jsonl or .yaml file. Default: print JSON.")
    ] = None,
) -> None:
    """Write a domain's tasks, or fresh ones, as a file for `run --tasks`."""
    from tausweep.catalog.domains import load_domain
    from tausweep.catalog.user_code import user_errors
    from tausweep.errors import UsageError
    from tausweep.tasks.read import syntax_of
    from tausweep.tasks.write import dump_tasks, generate_tasks, write_new

    if generate is None and (seed, writes) != (None, None):
        raise UsageError("--seed and --writes are for fresh tasks: add --generate N.")
    if generate is not None and split is not None:
        raise UsageError("Fresh tasks belong to no split: give --split or --generate, not both.")
    syntax = syntax_of(out) if out else "json"
    loaded, drawn = load_domain(domain), secrets.randbits(96) if seed is None else seed
    with user_errors(f"The tasks of {loaded.name}"):
        if generate is None:
            tasks = loaded.split(split)
        else:
            tasks = generate_tasks(loaded, generate, drawn, writes)
    text = dump_tasks(tasks, syntax)
    if out:
        write_new(out, text)
        print(f"Wrote {len(tasks)} tasks to {out}.", file=sys.stderr)
    else:
        sys.stdout.buffer.write(text.encode())
    if generate is not None and seed is None:
        print(f"To make the same tasks again, keep this private: --seed {drawn}", file=sys.stderr)
