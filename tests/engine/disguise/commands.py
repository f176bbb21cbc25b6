"""Commands in this process, where twins are already built."""

from typer.testing import CliRunner

from tausweep.cli.app import build


def command(*arguments):
    """What it prints, on one line."""
    done = CliRunner().invoke(build(), list(map(str, arguments)), catch_exceptions=False)
    assert done.exit_code == 0, done.output
    return " ".join(done.stdout.split())
