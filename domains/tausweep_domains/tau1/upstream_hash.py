"""τ-bench's own SHA-256 of a state: the `gt_data_hash` of its results files."""

from collections.abc import Mapping, Sequence
from functools import cache
from hashlib import sha256
from typing import Any

from tausweep import Domain, World
from tausweep_domains.tau1.canonical import upstream_text

Tables = Mapping[str, Mapping[str, Any]]


class UpstreamHasher:
    """Writes the base's records out once, so that a state costs little more than its digest."""

    def __init__(self, base: Tables) -> None:
        self._records = {
            table: {key: upstream_text((key, base[table][key])) for key in sorted(base[table])}
            for table in sorted(base)
        }
        self._tables = {name: _table_text(name, texts) for name, texts in self._records.items()}

    def digest(self, changes: Tables) -> str:
        """The hash of the base with `changes`, as `World.changes` gives them."""
        tables = dict(self._tables)
        for table, records in changes.items():
            texts = dict(self._records[table])
            for key, record in records.items():
                if record is None:
                    texts.pop(key, None)
                else:
                    texts[key] = upstream_text((key, record))
            tables[table] = _table_text(table, texts)
        return sha256(_tuple_text(list(tables.values()))).hexdigest()


def upstream_hash(world: World) -> str:
    return _hasher(world.domain).digest(world.changes())


@cache
def _hasher(domain: Domain) -> UpstreamHasher:
    return UpstreamHasher(domain.data() if callable(domain.data) else domain.data)


def _table_text(name: str, records: Mapping[str, bytes]) -> bytes:
    return _tuple_text([upstream_text(name), _tuple_text([records[k] for k in sorted(records)])])


def _tuple_text(items: Sequence[bytes]) -> bytes:
    return b"".join((b"(", b", ".join(items), b",)" if len(items) == 1 else b")"))
