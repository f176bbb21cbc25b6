"""This module notices when a provider begins to serve another model under the same name."""

import re
from collections.abc import Sequence

import orjson

from tausweep.plan.planner import PlannedSetup
from tausweep.store.journal import read_line

_NAMED = re.compile(rb'"model":\s*"([^"]*)"')


class ServedModels:
    def __init__(self, plan: Sequence[PlannedSetup]) -> None:
        self._known: dict[str, set[bytes]] = {}
        """For each model that is asked for, the ids that its replies have named."""
        self._told: set[str] = set()
        for planned in plan:
            for by, model in planned.models.items():
                names = planned.setup.reported_models.get(by, ())
                self._known.setdefault(model.name, set()).update(map(str.encode, names))

    def changed(self, asked: str, line: bytes) -> str | None:
        """Return a warning, once for each model, if this journal line's reply names a new id."""
        known = self._known.setdefault(asked, set())
        # The search spares parsing every reply a second time.
        if asked in self._told or not (found := _NAMED.search(line)) or found[1] in known:
            return None
        try:
            served = str(orjson.loads(read_line(line)[1])["model"] or "")
        except (ValueError, LookupError, TypeError):
            return None
        if not known or not served or served.encode() in known:
            known.update(filter(None, [served.encode()]))
            return None
        self._told.add(asked)
        earlier = ", ".join(sorted(name.decode() for name in known))
        return (
            f"The provider switched {asked} from {earlier:.200} to {served:.100}, so the "
            "score will mix them. If that is not meant, stop the run and start a new one."
        )
