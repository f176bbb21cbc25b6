"""Small helpers for text that comes from people and models."""

import difflib
import json
import re
import textwrap
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import islice
from typing import Any

import orjson

from tausweep.errors import UsageError

_SURROGATE = re.compile("[\ud800-\udfff]")
_CONTROL = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")
_TYPOGRAPHY = str.maketrans(
    dict.fromkeys("\u2018\u2019\u02bc", "'")
    | dict.fromkeys("\u201c\u201d", '"')
    | dict.fromkeys("\u2010\u2011\u2012\u2013\u2014\u2212", "-")
    | dict.fromkeys("\xa0\u2009\u202f", " ")
    | {"\u2026": "..."}
)
_OBJECT = re.compile(r'\{\s*+"')
_MOST_OBJECTS = 1000
"""Each try may read the whole reply, and a model that loops can open objects without end."""
_BROKEN_WORD = re.compile(r"[-+.\w\\]{0,12}\s*")
_CHOICES_SHOWN = 14
_CHARACTERS_SHOWN = 300

TOKEN = re.compile(r"(\w+(?:[-.+@/]\w+)*)")
"""A word, id or email. A twin renames these, and the signs of memory are sought among them."""
MAX_DEPTH = 100
"""JSON from a model may nest this deep, which is well short of what could overflow the stack."""


def well_formed(value: Any) -> Any:
    """Replace each half of a surrogate pair, which UTF-8 cannot hold, with U+FFFD."""
    if isinstance(value, str):
        return _SURROGATE.sub("\ufffd", value)
    if isinstance(value, dict):
        return {well_formed(key): well_formed(item) for key, item in value.items()}
    if isinstance(value, list):
        return [well_formed(item) for item in value]
    if isinstance(value, tuple):
        return tuple(well_formed(item) for item in value)
    return value


def json_bytes(value: Any) -> bytes:
    """Write compact JSON, even where a model sent half a surrogate pair."""
    try:
        return orjson.dumps(value)
    except orjson.JSONEncodeError:
        return orjson.dumps(well_formed(value))


def too_deep(value: Any, brackets: int) -> bool:
    """Whether parsed JSON nests past the limit. Text with few opening `brackets` cannot."""
    if brackets <= MAX_DEPTH:
        return False
    level = [[value]]
    for _ in range(MAX_DEPTH + 1):
        members = (each.values() if isinstance(each, dict) else each for each in level)
        level = [item for group in members for item in group if type(item) in (dict, list)]
    return bool(level)


def json_objects(text: str) -> Iterator[dict[str, Any]]:
    """Yield each JSON object in a model's reply, whatever prose or code fence is around it."""
    for start in islice(_OBJECT.finditer(text), _MOST_OBJECTS):
        with suppress(ValueError, RecursionError):
            yield json.JSONDecoder(strict=False).raw_decode(text, start.start())[0]


def explain_bad_json(error: json.JSONDecodeError) -> str:
    """Say what is wrong at the error's line and column, and how to fix it."""
    before, here = error.doc[: error.pos].rstrip()[-1:], error.doc[error.pos : error.pos + 1]
    if here and here in "/#":
        return "JSON has no comments: remove this one"
    if here and here in "'‘’“”":
        return f'JSON has no {here} quotes: use straight double ones (")'
    if (before, here) in ((",", "]"), (",", "}")) or "trailing comma" in error.msg:
        return "JSON allows no comma before a closing bracket: remove it"
    # A cut may fall inside a word, an escape or a number, a few characters before the end.
    if error.msg.startswith("Unterminated") or _BROKEN_WORD.fullmatch(error.doc, error.pos):
        return "the JSON is cut short: complete it, or copy the file again once it is fully written"
    return f"this is not valid JSON ({error.msg.removesuffix(' at')}): correct it"


def printable(text: str) -> str:
    """Escape control characters, so that a terminal shows them and never obeys them."""
    return _CONTROL.sub(lambda found: ascii(found[0])[1:-1], text)


def shortened(text: str, most: int = 120) -> str:
    """Cut `text` to `most` characters, of which the last is an ellipsis if any were cut."""
    return text if len(text) <= most else f"{text[: most - 1]}…"


def role_name(role: str) -> str:
    """Name a role for a reader. What flags and columns call `user` is the customer."""
    return "customer" if role == "user" else role


def typewritten(text: str) -> str:
    """Replace typographic quotes, dashes and spaces with the forms that a keyboard has."""
    return text.translate(_TYPOGRAPHY)


def suggest(given: str, choices: Iterable[str]) -> str:
    """Write a clause that names the choice nearest to `given`, or lists all if none is near."""
    names = list(choices)
    if not names:
        return "there are none to choose from"
    folded = {name.lower(): name for name in names}
    # One wrong letter is a large part of a short word.
    cutoff = 0.65 if len(given) <= 4 else 0.75
    close = difflib.get_close_matches(given.strip().lower(), folded, n=1, cutoff=cutoff)
    if not close:
        listed = textwrap.shorten(", ".join(names[:40]), _CHARACTERS_SHOWN, placeholder=" …")
        return f"choose from {listed}{f' ({len(names):,} in all)' if len(names) > 40 else ''}"
    nearest = folded[close[0]]
    listed = f" (choose from {', '.join(names)})" if 1 < len(names) <= _CHOICES_SHOWN else ""
    return f"the nearest is {nearest!r}{listed}"


def choose(what: str, given: str, choices: Iterable[str]) -> str:
    """Find the choice that `given` names, whatever its letter case and surrounding spaces."""
    names = list(choices)
    if given in names:
        return given
    for name in names:
        if name.lower() == given.strip().lower():
            return name
    raise UsageError(f"Unknown {what} {given!r}: {suggest(given, names)}.")
