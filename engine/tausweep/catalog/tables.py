"""This module reads a folder's tables, from CSV as spreadsheets save it and from JSON."""

import csv
import io
import json
import re
from collections.abc import Collection, Iterable
from pathlib import Path
from typing import Any

from tausweep.catalog.columns import TableError, name_and_type, typed_column
from tausweep.errors import UsageError
from tausweep.messages import Json
from tausweep.text import MAX_DEPTH, explain_bad_json, too_deep, well_formed
from tausweep.text_file import read_text

MAX_MEGABYTES = 64
MAX_CELLS = 5_000_000
_SUFFIXES = (".csv", ".tsv", ".json")
_WORKBOOKS = (".xlsx", ".xlsm", ".xls", ".ods", ".numbers")
_DELIMITERS = ",;\t"

Row = tuple[int, list[str]]
"""A row's line in its file, and its cells."""


def read_tables(folder: Path) -> dict[str, Json]:
    files, tables = _table_files(folder), {}
    for name, file in files.items():
        text = read_text(file, "table", MAX_MEGABYTES * 1_000_000)
        try:
            is_json = file.suffix.lower() == ".json"
            tables[name] = _json_table(name, text) if is_json else _csv_table(name, text)
        except TableError as error:
            raise UsageError(
                f"{', '.join([str(file), *error.args[:-1]])}: {error.args[-1]}."
            ) from None
    for name, file in files.items():
        if file.suffix.lower() != ".json":
            _link(tables[name], {other: tables[other] for other in tables if other != name})
    return tables


def _link(table: Json, others: dict[str, Json]) -> None:
    """A column `member` that holds keys of `members` is text, as those keys are."""
    for column in next(iter(table.values()), ()):
        keys = next((others[name] for name in _plurals(column) if name in others), ())
        records = [record for record in table.values() if type(record[column]) is int]
        if any(str(record[column]) in keys for record in records):
            for record in records:
                record[column] = str(record[column])


def _plurals(noun: str) -> list[str]:
    noun = re.sub(r"[\s-]+", "_", noun.lower())
    return [f"{noun}s", f"{noun}es", f"{noun.removesuffix('y')}ies"]


def _table_files(folder: Path) -> dict[str, Path]:
    # Spreadsheets and file managers leave their lock and index files beside a user's.
    files = [file for file in folder.iterdir() if not file.name.startswith((".", "~"))]
    named = sorted((re.sub(r"[\s-]+", "_", file.stem.strip().lower()), file) for file in files)
    found: dict[str, Path] = {}
    for name, file in named:
        if file.suffix.lower() in _SUFFIXES and found.setdefault(name, file) != file:
            raise UsageError(f"{found[name]} and {file.name} are both the table {name}: keep one.")
    if not found:
        raise UsageError(f"{folder} has no tables: save each in it as a .csv or .json file.")
    for name, file in named:
        if file.suffix.lower() in _WORKBOOKS and name not in found:
            raise UsageError(
                f"{file} is a workbook, which is not read: save each sheet as CSV UTF-8, and "
                "keep the workbook in another folder."
            )
    return found


def _csv_table(table: str, text: str) -> Json:
    delimiter, rows = _split(text)
    if not rows:
        raise TableError("it is empty: give it a first row of column names")
    header, *body = rows
    columns = _columns(header, body)
    key = _key_among(columns, table)
    values = {}
    for name, (at, declared) in columns.items():
        cells = [(line, row[at]) for line, row in body if at < len(row) and row[at]]
        values[name] = typed_column(name, cells, declared, is_key=name == key, delimiter=delimiter)
    records = ((line, {name: each.get(line) for name, each in values.items()}) for line, _ in body)
    return _by_key(records, key, "line")


def _split(text: str) -> tuple[str, list[Row]]:
    """Find the delimiter, and the rows that are not empty."""
    if stated := re.match(r'"?sep=(.)"?.*', text):
        delimiter, text = stated[1], text[stated.end() :]
    else:
        unquoted = re.sub(r'"[^"]*"', "x", text[:100_000])
        # Only a title or a table of one column has lines with none.
        first = re.search(rf"^.*[{_DELIMITERS}].*", unquoted.strip(), re.MULTILINE)
        delimiter = max(_DELIMITERS, key=(first[0] if first else "").count)
    # The strict reader notices a lost quote, but would also refuse a space after a closing one.
    quoted_cell = rf'(?<![^\n{re.escape(delimiter)}]) *+("(?:[^"]++|"")*+") *'
    reader = csv.reader(
        io.StringIO(re.sub(quoted_cell, r"\1", text)), delimiter=delimiter, strict=True
    )
    rows, line = [], 1
    try:
        for row in reader:
            if any(cells := [cell.strip() for cell in row]):
                rows.append((line, cells))
            line = reader.line_num + 1
    except csv.Error as error:
        remedy = 'close each quoted cell, and write a quote inside one as ""'
        raise TableError(f"line {line}", f"this is not valid CSV ({error}): {remedy}") from None
    return delimiter, rows


def _columns(header: Row, body: list[Row]) -> dict[str, tuple[int, str | None]]:
    """Give each column's place, and the type that its heading declares."""
    start, headings = header
    columns: dict[str, tuple[int, str | None]] = {}
    for at, heading in enumerate(headings):
        name, declared = name_and_type(heading)
        if name in columns:
            raise TableError(f"line {start}", f"two columns are named {name!r}: rename one")
        if name:
            columns[name] = at, declared
    if not columns:
        raise TableError(f"line {start}", "no column has a name: give each one")
    if len(columns) * len(body) > MAX_CELLS:
        raise TableError(f"it has over {MAX_CELLS:,} cells: keep the records that tasks may need")
    named = {at for at, _ in columns.values()}
    for line, cells in body:
        if cells == headings:
            raise TableError(f"line {line}", "this repeats the column names: remove it")
        if line == body[-1][0] and re.fullmatch(r"(grand |sub)?totals?:?", cells[0], re.IGNORECASE):
            raise TableError(f"line {line}", "this is a row of totals, and no record: remove it")
        for at, cell in enumerate(cells):
            if cell and at not in named:
                raise TableError(
                    f"line {line}",
                    f"{cell[:60]!r} is in column {at + 1}, which has no name on line {start}: "
                    "name the column, remove any title above the names, or quote a cell that "
                    "holds the delimiter",
                )
    return columns


def _key_among(names: Collection[str], table: str) -> str:
    """The key of `orders` is `id`, or else `order_id`, or else the first."""
    folded = {re.sub(r"[\W_]", "", name.lower()): name for name in names}
    table = table.replace("_", "")
    own = (folded[n] for n in folded if n.endswith("id") and table in (n[:-2], *_plurals(n[:-2])))
    return folded.get("id") or next(own, next(iter(names), "id"))


def _by_key(records: Iterable[tuple[int, Json]], name: str, unit: str) -> Json:
    table: Json = {}
    places: dict[str, int] = {}
    for place, record in records:
        if type(record.get(name)) not in (str, int) or not (key := str(record[name]).strip()):
            problem = f"the key, {name!r}, holds no text or whole number: give one"
            raise TableError(f"{unit} {place}", f"{problem}, or remove the {unit}")
        if places.setdefault(key, place) != place:
            raise TableError(
                f"{unit} {place}",
                f"the key {key[:60]!r} is also on {unit} {places[key]}: remove one or, if "
                f"{name!r} may repeat, add an `id` that does not",
            )
        table[key] = record
    return table


def _json_table(table: str, text: str) -> Json:
    too_nested = TableError(f"values are nested more than {MAX_DEPTH} deep: flatten them")
    try:
        found = json.loads(text, object_pairs_hook=_unrepeated)
    except json.JSONDecodeError as error:
        raise TableError(f"line {error.lineno}", explain_bad_json(error)) from None
    except RecursionError:
        raise too_nested from None
    except ValueError:
        raise TableError("a number has too many digits: put it in quotes") from None
    if too_deep(found, len(text)):
        raise too_nested
    found = well_formed(found)
    # An export often wraps its list, as in {"orders": […]}.
    if isinstance(found, dict) and [key.lower() for key in found] == [table]:
        (wrapped,) = found.values()
        found = wrapped if isinstance(wrapped, list) else found
    if isinstance(found, dict):
        return found
    if not isinstance(found, list) or not all(isinstance(each, dict) for each in found):
        raise TableError(
            "it is not a table: give a list of objects, or an object of records by key"
        )
    return _by_key(enumerate(found, 1), _key_among(found[0] if found else (), table), "record")


def _unrepeated(pairs: list[tuple[str, Any]]) -> Json:
    found: Json = {}
    for key, value in pairs:
        if key in found:
            raise TableError(f"the key {key[:60]!r} is given twice in one object: remove one")
        found[key] = value
    return found
