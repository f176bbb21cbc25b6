"""This module gives a CSV column one type, and refuses values that a spreadsheet has ruined."""

import math
import re
import unicodedata
from collections.abc import Sequence
from typing import Any

from tausweep.text import typewritten

Cells = Sequence[tuple[int, str]]
"""The line and text of each cell that is not empty."""

_CODES = re.compile(
    r"(^| )(ids?|zip|zipcode|postcode|postal|plz|code|barcode|phone|telephone|tel|mobile|fax|"
    r"number|no|nr|ref|reference|sku|isbn|ean|upc|pin|ssn|card|account|version|last ?(4|four))$"
)
# A spreadsheet saves these in the language of its menus.
_BOOLEANS = dict.fromkeys(("true", "wahr", "vrai", "verdadero", "vero", "waar"), True)
_BOOLEANS |= dict.fromkeys(("false", "falsch", "faux", "falso", "onwaar"), False)
_LOOKS_LIKE_A_CODE = re.compile(r"0\d|\+?\d{10}|\+\d+[ -]")
_EXPONENT = re.compile(r"\d(?:[.,]\d+)?E\+(\d{2,3})", re.IGNORECASE)
_FAILED_FORMULA = re.compile(r"#(N/A|(REF|VALUE|DIV/0|NUM|NULL|SPILL)!|NAME\?|##+)")
_SIGNIFICANT_DIGITS = 15
_RESTORE = "format the column as Text in the spreadsheet, enter its values again, and save"


def _numeral(point: str, group: str) -> re.Pattern[str]:
    whole = rf"\d+|[1-9]\d{{0,2}}([{group}' ]\d{{3}})+"
    return re.compile(rf"[-+]?(({whole})([{point}]\d+)?|[{point}]\d+)([eE][-+]\d+)?", re.ASCII)


_NUMERALS = {".": _numeral(".", ","), ",": _numeral(",", ".")}


class TableError(Exception):
    """Its arguments are the place in the file, if there is one, and then the cause and remedy."""


def name_and_type(heading: str) -> tuple[str, str | None]:
    name, colon, declared = heading.rpartition(":")
    if colon and declared.strip().lower() in ("text", "number"):
        return name.strip(), declared.strip().lower()
    return heading, None


def typed_column(
    name: str, cells: Cells, declared: str | None, *, is_key: bool, delimiter: str
) -> dict[int, Any]:
    """Give each cell's value, by its line."""
    if declared == "text":
        return dict(cells)
    words = re.sub(r"(?<=[a-z])(?=[A-Z])|[\W_]+", " ", name).lower().strip()
    if not declared:
        is_code = is_key or bool(_CODES.search(words))
        _refuse_ruined(name, words, cells, is_code=is_code)
        if not is_key and all(text.lower() in _BOOLEANS for _, text in cells):
            return {line: _BOOLEANS[text.lower()] for line, text in cells}
        if is_code or any(_LOOKS_LIKE_A_CODE.match(t) for _, t in cells):
            return dict(cells)
    return _numbers_or_text(name, cells, declared=bool(declared), delimiter=delimiter)


def _numbers_or_text(name: str, cells: Cells, *, declared: bool, delimiter: str) -> dict[int, Any]:
    readings = {point: found for point in _NUMERALS if (found := _numbers(cells, point))}
    if len(readings) == 2 and readings["."] != readings[","]:
        line, text = next(c for c in cells if readings["."][c[0]] != readings[","][c[0]])
        # A language with decimal commas saves with semicolons, so here a point is a point.
        if "," in text or (delimiter != "," and not declared):
            remedy = "save the column with no thousands separator, and with other than 3 decimals"
            raise _at(line, name, f"{text!r} may hold thousands or decimals: {remedy}")
    if readings or not cells:
        return next(iter(readings.values()), {})
    odd = min(([c for c in cells if not _numbers([c], point)] for point in _NUMERALS), key=len)
    # One stray word would otherwise turn a column of amounts into text, unnoticed.
    if declared or 2 * len(odd) < len(cells):
        line, text = (odd or cells)[0]
        remedy = f"write it in digits, leave it empty, or name the column `{name}:text`"
        raise _at(line, name, f"{text[:60]!r} is not a number like the others: {remedy}")
    return dict(cells)


def _numbers(cells: Cells, point: str) -> dict[int, float] | None:
    """Read every cell with this decimal mark. One fraction makes all of them floats."""
    plain = {}
    for line, cell in cells:
        text = cell if cell.isascii() else typewritten(unicodedata.normalize("NFKC", cell))
        if len(text) > 60 or not _NUMERALS[point].fullmatch(text):
            return None
        plain[line] = re.sub(rf"[^-+\deE{point}]", "", text).replace(",", ".")
    kind = int if all(text.lstrip("-+").isdigit() for text in plain.values()) else float
    numbers: dict[int, float] = {line: kind(text) for line, text in plain.items()}
    return numbers if all(map(math.isfinite, numbers.values())) else None


def _refuse_ruined(name: str, words: str, cells: Cells, *, is_code: bool) -> None:
    keep = f"If it is right, name the column `{name}:text`"
    for line, text in cells:
        if (found := _EXPONENT.fullmatch(text)) and (is_code or int(found[1]) >= 10):
            problem = f"a spreadsheet has rounded a long number to {text}, and its digits are lost"
            raise _at(line, name, f"{problem}: {_RESTORE}. {keep} or `{name}:number`")
        if _FAILED_FORMULA.fullmatch(text):
            problem = f"{text[:60]} is a spreadsheet's error, and not a value"
            raise _at(line, name, f"{problem}: correct the cell, and save. {keep}")
    digits = {text: line for line, text in reversed(cells) if text.isdigit()}
    long = [text for text in digits if len(text) > _SIGNIFICANT_DIGITS]
    if len(long) > 2 and not any(text[_SIGNIFICANT_DIGITS:].strip("0") for text in long):
        problem = f"a spreadsheet has kept {_SIGNIFICANT_DIGITS} digits of {long[-1][:60]}"
        raise _at(digits[long[-1]], name, f"{problem}, and made the rest 0: {_RESTORE}. {keep}")
    if re.search(r"\bzip(code)?\b", words) and any(len(text) == 5 for text in digits):
        for text in (text for text in reversed(digits) if len(text) in (3, 4)):
            raise _at(digits[text], name, f"{text} has lost its leading zero: {_RESTORE}. {keep}")


def _at(line: int, name: str, problem: str) -> TableError:
    return TableError(f"line {line}", f"column {name[:60]!r}", problem)
