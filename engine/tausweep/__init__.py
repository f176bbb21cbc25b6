"""tausweep's public API. Every other module is private and may change."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from tausweep.version import __version__

if TYPE_CHECKING:
    from tausweep.api import run, run_async
    from tausweep.catalog.data import DataSource
    from tausweep.catalog.domains import load_domain
    from tausweep.env.environment import Environment
    from tausweep.episode.views import AgentView, CustomerView
    from tausweep.errors import AbortEpisode, TausweepError, ToolError, UsageError
    from tausweep.formats.export import export_run
    from tausweep.formats.registry import Results, ResultsFormat
    from tausweep.messages import Message, ToolCall
    from tausweep.runner.job.fetches import FetchContext
    from tausweep.store.reader import Run, load_run
    from tausweep.world.database import Database
    from tausweep.world.domain import Domain
    from tausweep.world.retrieval import Retrieval
    from tausweep.world.rules import Rules
    from tausweep.world.task import Action, Assertion, Task
    from tausweep.world.tool import Tool, tool
    from tausweep.world.world import World

# Names load on first use, so that `tausweep --help` does not wait for Arrow or aiohttp.
_HOMES = {
    "catalog.data": ("DataSource",),
    "catalog.domains": ("Domain", "load_domain"),
    "episode.views": ("AgentView", "CustomerView"),
    "errors": ("AbortEpisode", "TausweepError", "ToolError", "UsageError"),
    "formats.registry": ("Results", "ResultsFormat"),
    "formats.export": ("export_run",),
    "messages": ("Message", "ToolCall"),
    "store.reader": ("Run", "load_run"),
    "api": ("run", "run_async"),
    "env.environment": ("Environment",),
    "runner.job.fetches": ("FetchContext",),
    "world.database": ("Database",),
    "world.retrieval": ("Retrieval",),
    "world.rules": ("Rules",),
    "world.task": ("Action", "Assertion", "Task"),
    "world.tool": ("Tool", "tool"),
    "world.world": ("World",),
}

__all__ = [
    "AbortEpisode",
    "Action",
    "AgentView",
    "Assertion",
    "CustomerView",
    "DataSource",
    "Database",
    "Domain",
    "Environment",
    "FetchContext",
    "Message",
    "Results",
    "ResultsFormat",
    "Retrieval",
    "Rules",
    "Run",
    "Task",
    "TausweepError",
    "Tool",
    "ToolCall",
    "ToolError",
    "UsageError",
    "World",
    "__version__",
    "export_run",
    "load_domain",
    "load_run",
    "run",
    "run_async",
    "tool",
]


def __getattr__(name: str) -> Any:
    for home, names in _HOMES.items():
        if name in names:
            return getattr(import_module(f"tausweep.{home}"), name)
    raise AttributeError(f"module 'tausweep' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
