"""Reading sweep files and `.env`, with messages that name the place of a mistake."""

import tomllib
import typing
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from dotenv import load_dotenv
from pydantic import BaseModel, ValidationError

from tausweep.errors import UsageError
from tausweep.messages import Json
from tausweep.sweep.settings import Settings
from tausweep.text import suggest

MAX_FILE_BYTES = 4 << 20
Place = Sequence[str | int]


def read_text(file: Path, what: str) -> str:
    """A file that a person wrote."""
    try:
        if file.stat().st_size > MAX_FILE_BYTES:
            raise UsageError(f"The {what} {file} is over {MAX_FILE_BYTES >> 20} MiB: is it one?")
        return file.read_text(encoding="utf-8-sig")
    except OSError as error:
        raise UsageError(f"The {what} {file} cannot be read ({error.strerror}).") from None
    except UnicodeDecodeError:
        raise UsageError(f"The {what} {file} is not UTF-8 text: save it as UTF-8.") from None


def load_env(sweep_file: str | Path | None) -> None:
    """Read `.env` here, then beside the sweep file. What is already set stays."""
    for folder in (Path.cwd(), *([Path(sweep_file).parent] if sweep_file else [])):
        try:
            load_dotenv(folder / ".env", encoding="utf-8-sig")
        except (OSError, ValueError):
            raise UsageError(f"{folder / '.env'} cannot be read: save it as UTF-8 text.") from None


def read_sweep(file: Path) -> Json:
    """The settings that a file makes, checked, with its paths anchored at its own folder."""
    try:
        written = tomllib.loads(read_text(file, "sweep file"))
    except tomllib.TOMLDecodeError as error:
        raise UsageError(f"{file} is not valid TOML: {error}.") from None
    except RecursionError:
        raise UsageError(f"{file} nests too deeply to be a sweep file.") from None
    settings = validated(written, lambda place: f"In {file}, {spelled(place)}")
    return anchored(settings, file.parent).model_dump(exclude_unset=True)


def validated(given: Json, name: Callable[[Place], str]) -> Settings:
    """`name` says where a setting came from, as the start of a sentence."""
    try:
        return Settings.model_validate(given)
    except ValidationError as error:
        faults = error.errors()
        fault = next((each for each in faults if each["type"] == "extra_forbidden"), faults[0])
    # Pydantic also names the member of a union that it tried.
    place = [part for part in fault["loc"] if "[" not in str(part) and part != "constrained-float"]
    if fault["type"] == "extra_forbidden":
        nearest = suggest(str(place[-1]), _table_at(place[:-1]).model_fields)
        raise UsageError(f"{name(place)} is not a setting: {nearest}.")
    if fault["type"] == "missing":
        raise UsageError(f"{name(place)} is missing: add it.")
    if fault["type"] == "greater_than_equal":
        least = fault["ctx"]["ge"]
        raise UsageError(f"{name(place)} is {fault['input']}, but must be at least {least:g}.")
    complaint = fault["msg"].removeprefix("Value error, ")
    for subject in ("Input ", "String ", "List ", "Value "):
        complaint = complaint.removeprefix(subject)
    raise UsageError(f"{name(place)} {complaint.removesuffix(' after validation, not 0')}.")


def spelled(place: Place) -> str:
    text = "".join(f"[{part + 1}]" if isinstance(part, int) else f".{part}" for part in place)
    return text.lstrip(".")


def _table_at(place: Place) -> type[BaseModel]:
    table: type[BaseModel] = Settings
    for part in place:
        if isinstance(part, str) and part in table.model_fields:
            table = _table_in(table.model_fields[part].annotation) or table
    return table


def _table_in(annotation: Any) -> type[BaseModel] | None:
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        return annotation
    return next(filter(None, map(_table_in, typing.get_args(annotation))), None)


def anchored(settings: Settings, folder: Path) -> Settings:
    """Make paths absolute, so that `resume` finds them from anywhere."""

    def path(name: str) -> str:
        try:
            found = (folder / Path(name).expanduser()).resolve()
            looks_like_one = len(Path(name).parts) > 1 or Path(name).suffix or name[0] == "."
            return str(found) if looks_like_one and found.exists() else name
        except (OSError, ValueError, RuntimeError):
            return name  # a persona's own text, say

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
