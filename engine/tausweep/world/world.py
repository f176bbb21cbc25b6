"""One episode's world: a database, and the tools that act on it."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, NamedTuple

from tausweep.errors import AbortEpisode, ToolError
from tausweep.messages import Side
from tausweep.world import database
from tausweep.world.database import Database, clone, refuse_shared_changes, write_count

if TYPE_CHECKING:
    from tausweep.world.domain import Domain


class Result(NamedTuple):
    """What a call gave. `text` is exactly what the model is shown."""

    text: str
    error: bool = False
    write: bool = False
    ends: bool = False
    aborts: bool = False
    """The tool ended the episode with a reward of 0; `text` says why, and no model sees it."""

    @property
    def failed(self) -> bool:
        """Whether it is an error, or a refusal that a benchmark words as one but does not count."""
        return self.error or self.text.startswith("Error: ")


class World:
    """`Domain.new_world` makes a world, which copies nothing at its start."""

    __slots__ = ("db", "domain", "syncs")

    def __init__(self, domain: "Domain", db: Database, *, syncs: bool = True) -> None:
        self.domain, self.db, self.syncs = domain, db, syncs

    def call(
        self, name: str, arguments: Mapping[str, Any] | None = None, by: Side = "agent"
    ) -> Result:
        """Run one of that side's tools. Changes made before an error remain."""
        rules, toolbox = self.domain.rules, self.domain.toolboxes[by]
        tool = toolbox.get(name)
        if tool is None:
            unknown = (by == "user" and not toolbox and rules.no_user_tools) or rules.unknown_tool
            return Result(unknown.format(name=name), error=True)
        before = write_count(self.db)
        try:
            # Tools may store their arguments, which must not alias a task's or the caller's.
            value = tool.run(self.db, clone(dict(arguments or {})))
            write = tool.writes or write_count(self.db) != before
            self._sync()
            text = value if isinstance(value, str) else self.domain.base.shown(value)
        except AbortEpisode as error:
            return Result(str(error), error=True, write=tool.writes, aborts=True)
        except Exception as error:
            if not (rules.catch_all or isinstance(error, ToolError)):
                raise
            write = tool.writes or write_count(self.db) != before
            return Result(f"Error: {error}", True, write, tool.ends)
        finally:
            refuse_shared_changes(self.db, name)
        return Result(text, False, write, tool.ends)

    def helper(self, name: str, arguments: Mapping[str, Any], by: Side = "agent") -> Any:
        """Run a task's set-up action or assertion. Unlike a tool's, its errors are raised."""
        try:
            if name in self.domain.helpers:
                value = self.domain.helpers[name](self.db, **clone(dict(arguments)))
            else:
                value = self.domain.toolboxes[by][name].run(self.db, clone(dict(arguments)))
            self._sync()
        finally:
            refuse_shared_changes(self.db, name)
        return value

    def sync(self) -> None:
        self._sync()
        refuse_shared_changes(self.db, "sync")

    def _sync(self) -> None:
        if self.syncs and self.domain.sync:
            self.domain.sync(self.db)

    def changes(self) -> dict[str, dict[str, Any]]:
        """`{table: {key: record}}` for the records that differ from the base; None if deleted."""
        return database.changes(self.db)

    def hash(self) -> int:
        """Two worlds' hashes are equal exactly when the benchmark calls their states equal."""
        return database.state_hash(self.db)

    def fork(self) -> "World":
        """Make an independent copy. Only the records that were edited are copied."""
        return World(self.domain, database.fork(self.db), syncs=self.syncs)
