"""This module reads sweep files and `.env`. Its messages name the place of a mistake."""

import os
import re
import tomllib
from collections.abc import Callable
from io import StringIO
from pathlib import Path

from dotenv import dotenv_values
from dotenv.parser import parse_stream
from pydantic import BaseModel

from tausweep.config.settings import Settings
from tausweep.config.validation import dotted, validated
from tausweep.errors import UsageError
from tausweep.messages import Json
from tausweep.text_file import read_text

MAX_KEY_PARTS = 32
# tomllib's time and memory grow as the square of a dotted key's length.
_KEY_PART = r"""\.[ \t]*+(?:[\w-]++|"(?:[^"\\\n]|\\.)*+"|'[^'\n]*+')[ \t]*+"""
_LONG_KEY = re.compile(f"(?:{_KEY_PART}){{{MAX_KEY_PARTS}}}")


def load_env(sweep_file: str | Path | None) -> None:
    """Read `.env` here, then beside the sweep file. A variable that has a value keeps it."""
    if os.environ.get("PYTHON_DOTENV_DISABLED"):
        return
    for folder in (Path.cwd(), *([Path(sweep_file).parent] if sweep_file else [])):
        if (file := folder / ".env").is_file():
            text = read_text(file, "file")
            # The line is not quoted, since it probably holds a key.
            if bad := [each for each in parse_stream(StringIO(text)) if each.error]:
                line = bad[0].original.line
                raise UsageError(f"Line {line} of {file} cannot be read: write it as NAME=value.")
            for name, value in dotenv_values(stream=StringIO(text)).items():
                if value and not os.environ.get(name):
                    os.environ[name] = value


def read_sweep(file: Path) -> Json:
    """The settings that a file makes, checked, with its paths anchored at its own folder."""
    settings = validated(read_toml(file, "sweep file"), lambda at: f"In {file}, {dotted(at)}")
    return anchored(settings, file.parent).model_dump(exclude_unset=True)


def read_toml(file: Path, what: str) -> Json:
    text = read_text(file, what)
    if _LONG_KEY.search(text):
        raise UsageError(f"{file} has a key of over {MAX_KEY_PARTS} parts: shorten it.")
    try:
        return tomllib.loads(text)
    except tomllib.TOMLDecodeError as error:
        raise UsageError(f"{file} is not valid TOML: {error}{_hint(text, str(error))}.") from None
    except ValueError:
        raise UsageError(f"{file} has a number with too many digits: shorten it.") from None
    except RecursionError:
        raise UsageError(f"{file} nests too deeply to be a {what}.") from None


def _hint(text: str, error: str) -> str:
    """Point out mistakes that are hard to see on the line that the parser names."""
    found = re.search(r"at line (\d+)", error)
    line = text.split("\n")[int(found[1]) - 1] if found else ""
    if line.startswith("```"):
        return "; remove the lines of ```"
    if re.search("[“”‘’]", line):
        return "; use straight quotes"
    if "\u00a0" in line:
        return "; it holds a no-break space"
    return "; write a path with / or in 'single quotes'" if "\\" in line else ""


def anchored(settings: Settings, folder: Path) -> Settings:
    """Make paths absolute, so that `resume` finds them from anywhere."""

    def path(name: str) -> str:
        try:
            found = (folder / Path(name).expanduser()).resolve()
            looks_like_one = len(Path(name).parts) > 1 or Path(name).suffix or name[0] == "."
            return str(found) if looks_like_one and found.exists() else name
        except (OSError, ValueError, RuntimeError):
            return name  # It may be a persona's own text.

    def code(strategy: str) -> str:
        file, _, function = strategy.rpartition(":")
        return f"{path(file)}:{function}" if file.endswith(".py") else strategy

    def update(table: BaseModel, **changes: Callable[[str], str]) -> None:
        for key, change in changes.items():
            if (value := getattr(table, key)) and key in table.model_fields_set:
                listed = isinstance(value, list)
                setattr(table, key, [change(each) for each in value] if listed else change(value))

    update(settings, tasks=path, policies=path, personas=path)
    for domain in settings.domains:
        update(domain, name=path, tasks=path)
    for agent in settings.agents:
        update(agent, strategy=code, policy=path, examples=path)
    for customer in settings.customers:
        update(customer, strategy=code)
    for endpoint in settings.endpoints.values():
        update(endpoint, ca_file=path)
    return settings
