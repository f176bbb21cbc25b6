"""A plan is sent to workers that have none of its files: not the data, nor the user's code."""

import io
import pickle
import site
import sys
import sysconfig
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import _lru_cache_wrapper, lru_cache
from types import ModuleType
from typing import Any

from ray import cloudpickle

from tausweep.episode.strategies.registry import BASELINES
from tausweep.errors import UsageError
from tausweep.models.client import Client
from tausweep.models.model import Model
from tausweep.plan.planner import PlannedSetup
from tausweep.world.domain import Domain


def pack(plan: Sequence[PlannedSetup]) -> tuple[bytes, bytes]:
    """Pickle the participants and tasks, and separately the models, which hold keys.

    The second is small, so Ray hands it straight to each worker and never spills it to a disk.
    """
    domains = {
        planned.participants.domain: _portable(planned.participants.domain) for planned in plan
    }
    public = [
        replace(
            planned,
            files={},
            models={},
            stored={},
            participants=replace(planned.participants, domain=domains[planned.participants.domain]),
        )
        for planned in plan
    ]
    models = [{by: (m.endpoint, m.request) for by, m in planned.models.items()} for planned in plan]
    # A worker on this disk needs these for what the user's code imports only when it is called.
    folders = [folder for folder in sys.path if not folder.startswith(_INSTALLED)]
    try:
        with _users_code_by_value(), io.BytesIO() as packed:
            _Pickler(packed).dump((public, folders))
            return packed.getvalue(), pickle.dumps(models)
    except (TypeError, pickle.PicklingError) as error:
        raise UsageError(
            f"Your agent or domain cannot be sent to workers ({error}): make such objects inside "
            "its functions, or install it as a package on every machine."
        ) from None


def unpack(public: bytes, models: bytes, client: Client) -> list[PlannedSetup]:
    shipped: tuple[list[PlannedSetup], list[str]] = pickle.loads(public)
    plan, folders = shipped
    sys.path += [folder for folder in folders if folder not in sys.path]
    for planned, roles in zip(plan, pickle.loads(models), strict=True):
        planned.models = {by: Model(client, *spec) for by, spec in roles.items()}
    # A worker may be on another machine than the one that was checked.
    retrievals = (
        each.participants.domain.retrieval
        for each in plan
        if each.participants.agent not in BASELINES
    )
    for check in {each.check for each in retrievals if each and each.check}:
        check()
    return plan


class _Pickler(cloudpickle.Pickler):  # type: ignore[misc]
    def reducer_override(self, value: object) -> Any:
        """A user's cached function would go by a name that no worker knows."""
        if isinstance(value, _lru_cache_wrapper):
            home = value.__module__
            if home == "__main__" or _is_users(sys.modules.get(home)):
                return _cached, (value.__wrapped__, value.cache_parameters())
        return super().reducer_override(value)


def _cached(function: Callable[..., object], parameters: dict[str, Any]) -> object:
    return lru_cache(**parameters)(function)


def _portable(domain: Domain) -> Domain:
    """Return the domain with its data loaded, and without its caches or what planning needs."""
    return replace(
        domain,
        data={name: table.records for name, table in domain.base.tables.items()},
        tools=[replace(tool) for tool in domain.tools],
        user_tools=[replace(tool) for tool in domain.user_tools],
        tasks=(),
        examples=None,
        generate=None,
        read_tasks=None,
    )


@contextmanager
def _users_code_by_value() -> Iterator[None]:
    """Installed packages go by name. Whatever else was imported goes whole."""
    modules = [module for module in list(sys.modules.values()) if _is_users(module)]
    for module in modules:
        cloudpickle.register_pickle_by_value(module)
    try:
        yield
    finally:
        for name in {module.__name__ for module in modules}:
            cloudpickle.unregister_pickle_by_value(sys.modules[name])


_INSTALLED = (sysconfig.get_path("stdlib"), site.getusersitepackages(), *site.getsitepackages())
# An environment may be layered on another, whose packages a .pth file adds.
_INSTALLED += tuple(folder for folder in sys.path if folder.endswith("site-packages"))


def _is_users(module: object) -> bool:
    if not isinstance(module, ModuleType) or sys.modules.get(module.__name__) is not module:
        return False
    file = vars(module).get("__file__") or ""
    ours = module.__name__.partition(".")[0] in ("tausweep", "tausweep_domains")
    return file.endswith(".py") and not ours and not file.startswith(_INSTALLED)
