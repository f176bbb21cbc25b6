"""This module takes the descriptions of a tool's arguments out of its docstring."""

import re
from collections.abc import Collection

_HEADING = re.compile(r"\s*(Args|Arguments|Parameters):\s*", re.IGNORECASE)
_ENTRY = re.compile(r"\s*(?:[-*] )?`?(\w+)`? *(?:\(.*?\))? *:(.*)")


def split_args(docstring: str, names: Collection[str]) -> tuple[str, dict[str, str]]:
    """Give the docstring without its `Args:` section, and what that says of each of `names`.

    Lines that describe none of them stay, so that the model still reads all that was written.
    """
    lines = docstring.splitlines()
    start = next((at for at, line in enumerate(lines) if _HEADING.fullmatch(line)), len(lines))
    end = _section_end(lines, start, names)
    section = [line for line in lines[start + 1 : end] if line.strip()]
    described: dict[str, list[str]] = {}
    name, others = None, []
    for line in section:
        text = line
        if _indent(line) <= _indent(section[0]) and (entry := _ENTRY.fullmatch(line)):
            name, text = entry[1], entry[2]
        if name is not None and name in names:
            described.setdefault(name, []).extend(text.split())
        else:
            others.append(line)
    if not described:
        return docstring, {}
    parts = (lines[:start], [lines[start], *others] if others else [], lines[end:])
    rest = "\n\n".join(filter(None, ("\n".join(part).strip() for part in parts)))
    return rest, {name: " ".join(words) for name, words in described.items() if words}


def _section_end(lines: list[str], start: int, names: Collection[str]) -> int:
    """Entries may be level with their heading, as when that is the docstring's first line."""
    for at in range(start + 1, len(lines)):
        if lines[at].strip() and _indent(lines[at]) <= _indent(lines[start]):
            entry = _ENTRY.fullmatch(lines[at])
            if not entry or entry[1] not in names:
                return at
    return len(lines)


def _indent(line: str) -> int:
    return len(line) - len(line.lstrip())
