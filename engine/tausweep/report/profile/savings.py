"""The end of `tausweep profile`: what would have cut the bill."""

from collections.abc import Iterator, Sequence

from tausweep.analysis.profile.bill import Saving
from tausweep.report.blocks import Block, Heading, Note, dollars


def savings_report(found: Sequence[Saving]) -> Iterator[Block]:
    yield Heading("Savings")
    alike = [each for each in found if not each.changes_measurement]
    if alike:
        yield Note("These leave what is measured as it is. They overlap, so they do not add up.")
    else:
        yield Note("None was found that leaves what is measured as it is.")
    yield from map(_line, alike)
    if others := [each for each in found if each.changes_measurement]:
        yield Heading("Savings that change what is measured")
        yield from map(_line, others)


def _line(saving: Saving) -> Note:
    amount = dollars(saving.dollars)
    if saving.dollars is None:
        amount = "An unknown amount"
    elif saving.at_most:
        amount = f"Up to {amount}"
    return Note(f"{amount} on {saving.model}. {saving.change}: {saving.how}")
