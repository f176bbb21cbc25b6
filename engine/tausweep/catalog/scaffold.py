"""This module writes the folder of a new domain."""

import re
import shutil
from pathlib import Path

from tausweep.catalog.domains import domain_names
from tausweep.errors import UsageError

_TEMPLATES = Path(__file__).with_name("scaffold_files")
_NAME = re.compile(r"[A-Za-z]([A-Za-z0-9_-]{0,62}[A-Za-z0-9])?")


def write_domain(folder: Path) -> list[str]:
    """Make the folder, which must be new, and give the names of its files."""
    name = folder.name
    if not _NAME.fullmatch(name):
        raise UsageError(
            f"{name!r} cannot name a domain: use up to 64 letters, digits, - and _, starting with "
            "a letter, such as bike-shop."
        )
    if name.lower() in map(str.lower, domain_names()):
        raise UsageError(f"There is already a domain called {name}: choose another name.")
    package = f"{name.lower().replace('-', '_')}_domain"
    texts = {}
    for template in _TEMPLATES.rglob("*.in"):
        file = template.relative_to(_TEMPLATES).with_suffix("").as_posix()
        text = template.read_text(encoding="utf-8")
        texts[file] = text.replace("@NAME@", name).replace("@PACKAGE@", package)
    try:
        folder.mkdir(parents=True)
    except FileExistsError:
        raise UsageError(f"{folder} already exists: choose another name, or remove it.") from None
    except OSError as error:
        raise _unwritable(folder, error) from None
    try:
        for file, text in texts.items():
            (folder / file).parent.mkdir(exist_ok=True)
            (folder / file).write_text(text, encoding="utf-8")
    except OSError as error:
        shutil.rmtree(folder, ignore_errors=True)
        raise _unwritable(folder, error) from None
    return sorted(texts)


def _unwritable(folder: Path, error: OSError) -> UsageError:
    return UsageError(f"Cannot write {folder} ({error.strerror}): choose another place.")
