"""A leaderboard submission. The edition's format has the rules, and gives the folder's files."""

import sys
from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path

from tausweep.analysis.tables.groups import Group
from tausweep.errors import UsageError
from tausweep.formats.registry import Results, ResultsFormat, format_of
from tausweep.messages import Json
from tausweep.plan import fingerprint
from tausweep.text import printable
from tausweep.world.domain import Domain
from tausweep.world.prompts import DEFAULT_PROMPTS


def submission_texts(
    setups: Mapping[Group, Results], folder: Path | None, details: Json
) -> dict[Path | None, Iterator[str]]:
    """Each file's text, in the order in which they must be written. Nothing is written here."""
    forms: dict[str, ResultsFormat | None] = {}
    for measured in (group.setup.measured for group in setups):
        form = forms.setdefault(measured.edition, format_of(measured.edition))
        if not (form and form.submit) or len(forms) > 1:
            raise UsageError(
                f"{measured.domain} cannot be in this submission, as the leaderboard does not "
                "have it: choose a τ³ domain with --domain."
            )
    assert form and form.submit
    if folder is None or folder.is_file():
        raise UsageError("A submission is a folder: give one with --out.")
    described = [replace(each, setup=_described(group, each)) for group, each in setups.items()]
    files, remarks = form.submit(described, details)
    texts: dict[Path | None, Iterator[str]] = {folder / name: text for name, text in files.items()}
    for inner in {(folder / name).parent for name in files} - {folder}:
        if stale := sorted(set(inner.glob("*.json")) - texts.keys()):
            raise UsageError(
                f"{stale[0]} would be taken for part of this submission: remove it, or choose "
                "another --out. To submit several runs together, name them all in one command."
            )
    for remark in remarks:
        print(printable(remark), file=sys.stderr)
    return texts


def _described(group: Group, results: Results) -> Json:
    altered = list(_altered(group, results.domain))
    return group.setup.model_dump() | {"origin": group.run.record.origin, "altered": altered}


def _altered(group: Group, domain: Domain) -> Iterator[str]:
    """What the run had that is not the installed domain's, whatever name it went by."""
    measured, tasks = group.setup.measured, domain.split()
    hashes = fingerprint.data_hashes(domain, ())
    yield from (part for part in ("database", "tools") if measured.hashes[part] != hashes[part])
    if not {task.hash for task in group.tasks} <= set(map(fingerprint.task_hash, tasks)):
        yield "tasks"
    if measured.rules != fingerprint.recorded_rules(domain.rules):
        yield "rules"
    today, used = {**DEFAULT_PROMPTS, **domain.prompts}, group.run.prompts(group.setup).templates
    # The judge's prompts depend on the data folder, and the provenance says which they were.
    if any(today.get(name) != used[name] for name in used if not name.startswith("judge.")):
        yield "prompts"
