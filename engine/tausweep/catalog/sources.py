"""This module finds the source files that a user's agent, customer or domain is made of."""

import ast
import importlib.util
import inspect
import sys
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import lru_cache, partial
from pathlib import Path
from types import FunctionType, ModuleType
from typing import Any

_OURS = ("tausweep", "tausweep_domains")
_LIBRARIES = {"site-packages", "dist-packages"}


def own_sources(values: Iterable[Any], *, whole_script: bool) -> list[tuple[str, str]]:
    """The name and text of each file that defines one of the values, or that such a file imports.

    A value is a callable, a module or a file. Installed libraries are left out, but for the
    packages of the values themselves. A notebook gives its functions in place of a file, and so
    does the main script unless `whole_script`, since it also holds the sweep's settings.
    """
    search = _Search(whole_script)
    for value in values:
        module = value if isinstance(value, ModuleType) else inspect.getmodule(_unwrapped(value))
        if module and (package := module.__name__.partition(".")[0]) not in _OURS:
            search.packages.add(package)
        search.visit(value)
    return search.found


class _Search:
    def __init__(self, whole_script: bool) -> None:
        self.found: list[tuple[str, str]] = []
        self.packages: set[str] = set()
        self._whole_script = whole_script
        self._seen: dict[int, Any] = {}
        self._files: set[Path] = set()

    def visit(self, value: Any) -> None:
        if id(value) in self._seen:
            return
        self._seen[id(value)] = value
        if isinstance(value, Path):
            self._add_file(value)
        elif isinstance(value, ModuleType):
            self._add_module(value)
        elif callable(value):
            if isinstance(value, FunctionType | type):
                self._add_definition(value)
            for part in filter(callable, _parts(value)):
                self.visit(part)

    def _add_definition(self, value: FunctionType | type) -> None:
        # `functools.wraps` copies `__module__`, but a function's globals are its own.
        names = value.__globals__ if isinstance(value, FunctionType) else {}
        module = sys.modules.get(names.get("__name__", value.__module__))
        if module is None:
            return
        if module.__name__ != "__main__" or (self._whole_script and _file_of(module)):
            self._add_module(module)
        elif isinstance(value, type):
            for member in filter(callable, vars(value).values()):
                self.visit(member)
        else:
            with suppress(OSError):
                text = inspect.cleandoc("\n" + inspect.getsource(value.__code__))
                self._add_text(f"__main__:{value.__qualname__}", text, None)
            for used in map(names.get, value.__code__.co_names):
                if not isinstance(used, Path):
                    self.visit(used)

    def _add_module(self, module: ModuleType) -> None:
        if (file := _file_of(module)) and self._is_own(module.__name__, file):
            self._add_file(file)

    def _is_own(self, name: str, place: Path) -> bool:
        package = name.partition(".")[0]
        if package in _OURS or package in sys.stdlib_module_names:
            return False
        return package in self.packages or _LIBRARIES.isdisjoint(place.parts)

    def _add_file(self, file: Path) -> None:
        is_source = file.suffix.lower() == ".py" and file.is_file()
        if is_source and (file := file.resolve()) not in self._files:
            self._files.add(file)
            self._add_text(file.name, file.read_text("utf-8-sig", "replace"), file)

    def _add_text(self, name: str, text: str, file: Path | None) -> None:
        self.found.append((name, text))
        for level, parts in _imports(text):
            places = file.parents[level - 1 : level] if level and file else self._places(parts[0])
            for place in places:
                for part in parts if level else parts[1:]:
                    self._add_file(place / "__init__.py")
                    place = place / part
                    self._add_file(place.with_suffix(".py"))
                self._add_file(place if place.suffix else place / "__init__.py")

    def _places(self, package: str) -> list[Path]:
        """Find a package's folders or its file, without importing it."""
        with suppress(ImportError, ValueError):
            if spec := importlib.util.find_spec(package):
                places = map(Path, spec.submodule_search_locations or filter(None, [spec.origin]))
                return [place for place in places if self._is_own(package, place)]
        return []


@lru_cache(maxsize=4096)
def _imports(text: str) -> list[tuple[int, list[str]]]:
    """List each import's level and dotted name, including the imports inside functions."""
    found = []
    with suppress(SyntaxError, ValueError, RecursionError):
        for node in ast.walk(ast.parse(text)):
            if isinstance(node, ast.Import):
                found += [(0, alias.name.split(".")) for alias in node.names]
            elif isinstance(node, ast.ImportFrom):
                module = node.module.split(".") if node.module else []
                found += [(node.level, [*module, alias.name]) for alias in node.names]
    return found


def _parts(value: Any) -> Iterator[Any]:
    """Yield what a decorator, a partial, a method or a callable object holds."""
    if isinstance(value, type):
        yield from value.__bases__
        return
    if isinstance(value, partial):
        yield from (value.func, *value.args, *value.keywords.values())
    elif inspect.ismethod(value):
        yield from (value.__func__, type(value.__self__))
    elif isinstance(value, FunctionType):
        for cell in value.__closure__ or ():
            with suppress(ValueError):  # an empty cell
                yield cell.cell_contents
    yield from (type(value), *getattr(value, "__dict__", {}).values())


def _unwrapped(value: Any) -> Any:
    """Find the function as written, or None for an object, whose class may be a library's."""
    found = inspect.unwrap(value) if callable(value) else None
    return found if isinstance(found, FunctionType) else None


def _file_of(module: ModuleType) -> Path | None:
    file = vars(module).get("__file__")
    return Path(file) if file else None
