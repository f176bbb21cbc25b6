"""The `tausweep` command."""

import importlib
import pkgutil
import sys

import typer

from tausweep import cli
from tausweep.errors import UsageError
from tausweep.text import printable

app = typer.Typer(no_args_is_help=True, pretty_exceptions_enable=False, add_completion=False)


@app.callback()
def root() -> None:
    """Run τ-bench sweeps."""


def main() -> None:
    for found in pkgutil.iter_modules(cli.__path__):
        if found.name in ("launching", "progress", "preflight", "app"):
            continue
        module = importlib.import_module(f"tausweep.cli.{found.name}")
        name = found.name.strip("_").replace("_", "-")
        if hasattr(module, "command"):
            app.command(name)(module.command)
        elif hasattr(module, "commands"):
            app.add_typer(module.commands, name=name)
    try:
        app()
    except UsageError as error:
        print(printable(str(error)), file=sys.stderr)
        sys.exit(2)
