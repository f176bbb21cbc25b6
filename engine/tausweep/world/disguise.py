"""What a domain lets `--disguise` rename."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields

from tausweep.errors import UsageError


@dataclass(frozen=True, kw_only=True)
class Disguise:
    """Each entry is the name of a field, at any depth of a record or of an action's arguments.

    `TABLE.FIELD` means that table's field alone. Where the name is that of a table or a dict, its
    keys are meant. A value that is renamed in one place is renamed wherever it is mentioned.
    """

    ids: Sequence[str] = ()
    names: Sequence[str] = ()
    """People's names, whole or in parts."""
    emails: Sequence[str] = ()
    addresses: Sequence[str] = ()
    """Street lines and postal codes. Cities stay, since tasks call them by other names."""
    phones: Sequence[str] = ()
    hard_coded: Sequence[str] = ()
    """These are not fields, but ids in the tools' code. A tool asks `db.disguised(id)` for each."""

    def __post_init__(self) -> None:
        for each in fields(Disguise):
            given = getattr(self, each.name)
            if isinstance(given, str) or not all(isinstance(name, str) for name in given):
                raise UsageError(f"The {each.name} of a Disguise are {given!r}: give a list.")


@dataclass(frozen=True, kw_only=True)
class Applied(Disguise):
    """A twin has this in place of its domain's declaration."""

    seed: int
    renamed: Mapping[str, str] = field(default_factory=dict)
    """What each hard-coded id became."""
    published_ids: Sequence[str] = ()
    """The ids and emails that the twin no longer has."""
