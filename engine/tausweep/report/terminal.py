"""Documents as text for a terminal. No number is ever cut, and no control character gets out."""

import os
import shutil
import sys
import textwrap
from collections.abc import Iterable, Iterator, Sequence
from itertools import zip_longest

from tausweep.analysis.tables.groups import load_groups
from tausweep.report.blocks import Answer, Block, Heading, Note, Quote, TableBlock
from tausweep.report.headline import short_report
from tausweep.report.recall import AFTER_A_RUN, Signs
from tausweep.store.reader import Run
from tausweep.text import printable

_GAP = "  "
_NARROWEST_LABEL = 16


def print_scores(run: Run, retried: bool = False) -> None:
    """Print the short table that ends a run."""
    groups = load_groups(run)
    show([*short_report(groups, retried), *Signs(groups, AFTER_A_RUN).notes()])


def show(blocks: Iterable[Block]) -> None:
    styled = sys.stdout.isatty() and not os.environ.get("NO_COLOR")
    write("\n".join(_lines(blocks, _width(), styled)).strip("\n") + "\n")


def warn(blocks: Iterable[Block]) -> None:
    """Print to stderr, while stdout carries data."""
    for line in _lines(blocks, _width(), styled=False):
        print(line, file=sys.stderr)


def write(text: str) -> None:
    """Write to stdout, even if its encoding has no τ or ×."""
    encoding = sys.stdout.encoding or "utf-8"
    sys.stdout.write(text.encode(encoding, "replace").decode(encoding))
    sys.stdout.flush()


def one_line(text: str) -> str:
    return printable(text).replace("\n", " ").replace("\t", " ")


def _width(in_a_file: int = 80) -> int:
    return max(shutil.get_terminal_size((in_a_file, 24)).columns, 40)


def _lines(blocks: Iterable[Block], width: int, styled: bool) -> Iterator[str]:
    def paint(code: str, line: str) -> str:
        return f"\x1b[{code}m{line}\x1b[0m" if styled and code else line

    previous: Block | None = None
    for block in blocks:
        if isinstance(block, Heading | Answer) or isinstance(previous, TableBlock | Answer):
            yield ""
        if isinstance(block, Heading):
            code = "1;4" if block.level == 1 else "1"
            yield from (paint(code, line) for line in _wrap(block.text, width))
        elif isinstance(block, Note):
            code = "1;33" if block.warning else ""
            yield from (paint(code, line) for line in _wrap(block.text, width, indent="  "))
        elif isinstance(block, Answer):
            # In a file or a mail, it is not wrapped, so that it keeps to its ten lines.
            room = _width(in_a_file=1000)
            yield from (paint("1", line) for line in _wrap(block.verdict, room))
            yield from _table(block.table, room)
            yield from (line for note in block.notes for line in _wrap(note, room, indent="  "))
        elif isinstance(block, Quote):
            for text in block.text.replace("\r\n", "\n").split("\n"):
                yield from (_GAP + line for line in _wrap(text, width - len(_GAP)))
        else:
            if isinstance(previous, Note):
                yield ""
            yield from _table(block, width)
        previous = block


def _wrap(text: str, width: int, indent: str = "", split_words: bool = False) -> list[str]:
    line = one_line(text)
    if len(line) <= width:
        return [line]
    return textwrap.wrap(
        line, width, subsequent_indent=indent, break_long_words=split_words, break_on_hyphens=False
    )


def _table(table: TableBlock, width: int) -> Iterator[str]:
    """Words wrap, and columns of numbers that do not fit go on below."""
    rows = [[one_line(cell) for cell in row] for row in (table.header, *table.rows)]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    labels = range(table.labels)
    while sum(widths) + len(_GAP) * len(widths) > width:
        widest = max(labels, key=widths.__getitem__)
        if widths[widest] <= _NARROWEST_LABEL:
            break
        widths[widest] -= 1
    start = sum(widths[at] + len(_GAP) for at in labels)
    bands: list[list[int]] = [[]]
    for at in range(table.labels, len(widths)):
        if bands[-1] and start + sum(widths[i] + len(_GAP) for i in (*bands[-1], at)) > width:
            bands.append([])
        bands[-1].append(at)
    for number, band in enumerate(bands):
        if number:
            yield ""
        for row in rows:
            yield from _row(row, widths, labels, band)


def _row(row: list[str], widths: list[int], labels: range, band: Sequence[int]) -> Iterator[str]:
    figures = [row[at].rjust(widths[at]) for at in band]
    wrapped = [_wrap(row[at], widths[at], split_words=True) for at in labels]
    for words in zip_longest(*wrapped, fillvalue=""):
        padded = [text.ljust(widths[at]) for at, text in enumerate(words)]
        yield (_GAP + _GAP.join([*padded, *figures])).rstrip()
        figures = []
