"""The `tausweep` command."""

import gc
import os
import sys
from importlib import import_module
from importlib.metadata import EntryPoint, entry_points
from itertools import islice
from typing import Annotated, Any

import typer
from typer.core import TyperCommand

from tausweep.errors import UsageError
from tausweep.text import printable
from tausweep.version import __version__

_COMMANDS = {
    "sweeps": ("demo", "run", "resume", "nightly", "mock"),
    "results": ("report", "compare", "profile", "view", "triage", "rescore", "import_", "export"),
    "domains": ("new", "check", "tasks", "data"),
}


class _Command(TyperCommand):
    """This warns of a repeated flag, and hints at a misspelt one only if a flag is close."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        options: dict[str, Any] = {
            name: option
            for option in self.get_params(ctx)
            for name in (*option.opts, *option.secondary_opts)
            if name.startswith("--")
        }
        words, seen = iter(args), dict[str, str]()
        for word in iter(lambda: next(words, "--"), "--"):
            name, equals, attached = word.partition("=")
            if not name.startswith("--"):
                continue
            if name not in options:
                from tausweep.config.validation import hint

                raise UsageError(f"No such option {name}: {hint(name, options)}.")
            if (option := options[name]).is_flag:
                continue
            values = [attached] if equals else []
            value = " ".join([*values, *islice(words, option.nargs - len(values))])
            if not option.multiple and seen.get(name, value) != value:
                # This is no error, since a script may rely on the last value winning.
                print(
                    f"{name} takes one value, so only the last one given is used.", file=sys.stderr
                )
            seen[name] = value
        return super().parse_args(ctx, args)


def _print_version(asked: bool) -> None:
    if asked:
        print(f"tausweep {__version__}")
        raise typer.Exit


def _root(
    version: Annotated[
        bool,
        typer.Option(
            "--version", help="Print the version.", callback=_print_version, is_eager=True
        ),
    ] = False,
) -> None:
    """Run τ-bench and its successors: exact, durable and fast. Start with `tausweep demo`."""


def build() -> typer.Typer:
    app = typer.Typer(
        no_args_is_help=True,
        add_completion=False,
        rich_markup_mode=None,  # rich would double the time that --help takes
        # A traceback's local variables could show a key.
        pretty_exceptions_enable=False,
        context_settings={"help_option_names": ["-h", "--help"]},
    )
    app.callback()(_root)
    for folder, name in ((each, name) for each, names in _COMMANDS.items() for name in names):
        module = import_module(f"tausweep.cli.{folder}.{name}")
        if hasattr(module, "commands"):
            app.add_typer(module.commands, name=name)
        else:
            summary = _summary(module.command)
            app.command(name.rstrip("_"), cls=_Command, short_help=summary)(module.command)
    for entry in entry_points(group="tausweep.commands"):
        _add_plug_in(app, entry)
    return app


def _summary(command: object) -> str:
    """Give the first line whole, since the list of commands would otherwise cut it short."""
    return (command.__doc__ or "").strip().partition("\n")[0]


def _add_plug_in(app: typer.Typer, entry: EntryPoint) -> None:
    """A plug-in is a function that parses its own arguments and returns an exit status."""
    function = entry.load()

    @app.command(
        entry.name,
        short_help=_summary(function),
        add_help_option=False,
        context_settings={"allow_extra_args": True, "ignore_unknown_options": True},
    )
    def command(context: typer.Context) -> None:
        raise typer.Exit(function(context.args))


def main() -> None:
    # Nothing here multiplies large matrices, and idle BLAS threads spin while they wait.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # Arrow's own allocator reads faster, but in a sweep it clears huge pages for every part.
    if set(sys.argv[1:2]).isdisjoint(_COMMANDS["results"]):
        os.environ.setdefault("ARROW_DEFAULT_MEMORY_POOL", "system")
    # Imports and data are never garbage, and episodes make few cycles: collecting often is waste.
    gc.set_threshold(100_000, 20, 100)
    try:
        build()(prog_name="tausweep")
    except UsageError as error:
        print(printable(str(error)), file=sys.stderr)
        sys.exit(2)
