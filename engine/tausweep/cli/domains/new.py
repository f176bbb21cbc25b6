"""`tausweep new`."""

import shlex
from pathlib import Path
from typing import Annotated

import typer


def command(
    name: Annotated[Path, typer.Argument(help="The domain's name, and the folder to write.")],
) -> None:
    """Write a small working domain, to turn into your own."""
    from tausweep.catalog.scaffold import write_domain
    from tausweep.text import printable

    files = write_domain(name)
    path = printable(shlex.quote(str(name) if name.is_absolute() else f"./{name}"))
    print(f"Wrote {path}: {', '.join(files)}\n")
    print(f"  tausweep check {path}")
    print(f"  tausweep run --domain {path} --agent reference")
    print(f"  tausweep run --domain {path} --model openai/gpt-4o")
