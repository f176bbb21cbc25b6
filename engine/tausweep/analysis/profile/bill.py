"""What one model was paid in one role, and a change that would have saved some of it."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from tausweep.analysis.pass_k import Floats
from tausweep.analysis.tables.calls import CallArrays
from tausweep.analysis.tables.rates import FIELDS, CallRates, rates_paid
from tausweep.store.record import Record
from tausweep.text import role_name


@dataclass(frozen=True)
class Saving:
    """One change, made alone. `dollars` is None where it is unknown."""

    kind: str
    model: str
    change: str
    how: str
    dollars: float | None
    at_most: bool = False
    changes_measurement: bool = False


@dataclass(frozen=True)
class Bill:
    """One model's calls in one role, in the order in which each episode made them."""

    by: str
    model: str
    record: Record
    calls: CallArrays
    own: NDArray[np.int64]

    def __getitem__(self, field: str) -> Floats:
        return self.calls[field][self.own].astype(np.float64, copy=False)

    @cached_property
    def tokens(self) -> dict[str, Floats]:
        return {field: self[field] for field in FIELDS}

    @cached_property
    def rates(self) -> CallRates:
        names = self.model.split(" + ")  # Retrieval may have two models.
        lists = [each for name in names for each in self.record.rates.get(name, ())]
        return rates_paid(lists, self.tokens, self["cost"])

    @property
    def rated(self) -> bool:
        """Whether every call was billed at rates that the run stores."""
        return bool(self.record.rates and self.rates.which.min() >= 0)

    @property
    def whose(self) -> str:
        return f"the {role_name(self.by)}'s"

    @property
    def endpoint(self) -> str:
        return self.model.partition("/")[0]
