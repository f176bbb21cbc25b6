"""This module imports the agents and domains that users write."""

import importlib
import importlib.util
import sys
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from importlib.machinery import SourceFileLoader
from pathlib import Path
from types import ModuleType
from typing import Any

from xxhash import xxh3_64_hexdigest

from tausweep.errors import UsageError
from tausweep.text import suggest

_ENGINE = str(Path(__file__).parent.parent)


@cache
def import_file(file: Path) -> ModuleType:
    """Import a file as part of a package made of its folder, so that it finds its neighbours."""
    package = f"tausweep_user_{xxh3_64_hexdigest(bytes(file.parent))}"
    if package not in sys.modules:
        sys.modules[package] = ModuleType(package)
        sys.modules[package].__path__ = [str(file.parent)]
        sys.path.append(str(file.parent))
    name = f"{package}.{file.stem.replace('.', '_')}"
    # Python itself takes no other letter case than `.py`.
    loader = SourceFileLoader(name, str(file)) if file.suffix.lower() == ".py" else None
    spec = importlib.util.spec_from_file_location(
        name, file, loader=loader, submodule_search_locations=None
    )
    if spec is None or spec.loader is None:
        raise UsageError(f"{file} is not a Python file: give one that ends in .py.")
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def load_function(reference: str) -> Any:
    """Load the function that `module:function` or `file.py:function` names."""
    where, _, name = reference.rpartition(":")
    with user_errors(where):
        if where.endswith(".py"):
            if not Path(where).is_file():
                raise UsageError(f"There is no file {where}: check the path in {reference!r}.")
            module = import_file(Path(where).resolve())
        else:
            if (here := str(Path.cwd())) not in sys.path:
                sys.path.append(here)
            module = importlib.import_module(where)
    function = getattr(module, name, None)
    if not callable(function):
        functions = (n for n, value in vars(module).items() if callable(value) and n[0] != "_")
        raise UsageError(f"{where} has no function {name!r}: {suggest(name, functions)}.")
    return function


@contextmanager
def user_errors(what: str) -> Iterator[None]:
    """Turn an exception in a user's code into a message that names its file and line."""
    try:
        yield
    except UsageError:
        raise
    except Exception as error:
        frames = own_frames(error)
        place = f" at {frames[-1].filename}, line {frames[-1].lineno}" if frames else ""
        raise UsageError(
            f"{what} failed to load{place} ({type(error).__name__}: {error}): fix that and retry."
        ) from error


def own_frames(error: BaseException) -> list[traceback.FrameSummary]:
    """List the frames of a traceback that are not the engine's or the import system's."""
    frames = traceback.extract_tb(error.__traceback__)
    return [
        frame
        for frame in frames
        if not frame.filename.startswith((_ENGINE + "/", "<frozen"))
        and Path(frame.filename).parent.name != "importlib"
        and Path(frame.filename).name != "contextlib.py"
    ]
