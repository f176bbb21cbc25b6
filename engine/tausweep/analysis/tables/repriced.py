"""A run at other prices. Costs change as each part is read, so that every figure agrees."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from tausweep.analysis.pass_k import Floats, Mask
from tausweep.analysis.tables.columns import UNMETERED, codes, numbers
from tausweep.analysis.tables.rates import FIELDS, rates_at
from tausweep.messages import RETRIEVAL, ROLES
from tausweep.store.reader import Run
from tausweep.store.record import PriceList, SetupConfig

_TOTALS = ("cost", "priced_cost", "unpriced_requests")


def models_of(run: Run) -> list[str]:
    roles = (_models(setup.measured) for setup in run.record.setups)
    return list(dict.fromkeys(model for each in roles for model in each.values()))


def _models(measured: SetupConfig) -> dict[str, str]:
    found = {by: role.model for by, role in measured.roles.items() if role.model}
    used = measured.retrieval or {}
    return found | {by: used[by]["model"] for by in RETRIEVAL if by in used}


class RepricedRun(Run):
    """`prices` are by `provider/name`. Other models keep their costs, and no file changes."""

    def __init__(self, run: Run, prices: Mapping[str, PriceList], source: str) -> None:
        super().__init__(run.path, run.location)
        self.source = source
        self.prices = {model: prices[model] for model in models_of(self) if model in prices}
        self.record.rates |= {model: [listed] for model, listed in self.prices.items()}
        self._roles = {setup.id: _models(setup.measured) for setup in self.record.setups}

    def read_part(
        self, part: Path, columns: Sequence[str] | None = None, of_calls: Sequence[str] = ()
    ) -> pa.Table:
        table = super().read_part(part, columns, of_calls)
        totals = [name for name in _TOTALS if name in table.column_names]
        in_calls = "calls" in table.column_names and (not of_calls or "cost" in of_calls)
        if not (table.num_rows and (totals or in_calls)):
            return table
        needed = ["setup", "flags", *_TOTALS, "calls"]
        costs, changed = self._costs(super().read_part(part, needed, ["by", "cost", *FIELDS]))
        for name in totals:
            table = _with(table, name, _array(changed[name]).cast(table[name].type))
        if in_calls:
            lists = table["calls"].combine_chunks()
            calls = lists.flatten()
            fields = dict(zip(calls.type.names, calls.flatten(), strict=True))
            calls = pa.StructArray.from_arrays(
                list((fields | {"cost": _array(costs)}).values()), fields=list(calls.type)
            )
            table = _with(table, "calls", pa.ListArray.from_arrays(lists.offsets, calls))
        return table

    def _costs(self, table: pa.Table) -> tuple[Floats, dict[str, Floats]]:
        """Give the cost of each call, and the totals of each episode."""
        calls, size = pc.list_flatten(table["calls"]), table.num_rows
        rows = numbers(pc.list_parent_indices(table["calls"])).astype(np.int64)
        tokens = {name: numbers(pc.struct_field(calls, name).cast(pa.int64())) for name in FIELDS}
        tokens["started"] = tokens["started"] / 1e6
        costs = numbers(pc.struct_field(calls, "cost")).copy()
        made_by: dict[str, Mask] = {by: _is_in(pc.struct_field(calls, "by"), [by]) for by in ROLES}
        # The embedder and the reranker are stored as one role, and only the reranker writes.
        retrieval = _is_in(pc.struct_field(calls, "by"), ["retrieval"])
        wrote = tokens["output_tokens"] > 0
        made_by |= {"embedder": retrieval & ~wrote, "reranker": retrieval & wrote}
        touched = np.zeros(size, np.bool_)
        setups, ids = codes(table["setup"])
        for at, setup in enumerate(ids):
            for by, model in self._roles.get(setup, {}).items():
                if listed := self.prices.get(model):
                    own = made_by[by] & (setups[rows] == at)
                    theirs = {name: values[own] for name, values in tokens.items()}
                    costs[own] = rates_at(listed, theirs).cost(theirs)
                    touched |= setups == at
        priced = np.bincount(rows, np.nan_to_num(costs), size)
        unpriced = np.bincount(rows, np.isnan(costs), size)
        # An imported episode may have a cost and no calls to work it out from.
        unknown = (unpriced > 0) | (np.bincount(rows, minlength=size) == 0)
        flagged = numbers(pc.list_parent_indices(table["flags"])).astype(np.int64)
        unknown[flagged[_is_in(pc.list_flatten(table["flags"]), UNMETERED)]] = True
        new = zip(_TOTALS, (np.where(unknown, np.nan, priced), priced, unpriced), strict=True)
        return costs, {name: np.where(touched, now, numbers(table[name])) for name, now in new}


def _is_in(column: pa.ChunkedArray, wanted: Sequence[str]) -> NDArray[np.bool_]:
    found, names = codes(column)
    return np.isin(found, [at for at, name in enumerate(names) if name in wanted])


def _array(values: Floats) -> pa.Array:
    """NaN becomes null. Buffers are used because `pa.array` imports pandas."""
    valid = np.packbits(~np.isnan(values), bitorder="little")
    buffers = [pa.py_buffer(valid), pa.py_buffer(np.nan_to_num(values))]
    return pa.Array.from_buffers(pa.float64(), len(values), buffers)


def _with(table: pa.Table, name: str, column: pa.Array) -> pa.Table:
    return table.set_column(table.column_names.index(name), name, column)
