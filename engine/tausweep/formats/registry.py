"""These are the records that the engine and an edition's results format exchange."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from importlib.metadata import entry_points
from typing import Any

from tausweep.messages import Json
from tausweep.world.domain import Domain
from tausweep.world.task import Task

GROUP = "tausweep.results"


@dataclass(frozen=True, kw_only=True)
class Results:
    """One agent's episodes on one domain. What a file does not say is None, or left out."""

    domain: Domain
    episodes: Iterable[Json]
    """Rows as in `episodes/*.parquet`: `task_id`, `trial`, `reward`, `messages`, and any of
    `stop`, `checks`, `calls`, `cost`, `started` and `duration`. There are three more keys:

    - `error`: the exception that ended it. With no `stop`, the episode is not scored.
    - `system`: the agent's system prompt.
    - `history`: when writing, the agent's own history in Chat Completions form.
    """
    tasks: Sequence[Task] = ()
    """These are the tasks as they stood when the episodes ran."""
    split: str | None = None
    trials: int | None = None
    policy: str | None = None
    """This is the policy's text."""
    agent: Json = field(default_factory=dict)
    """It holds `strategy`, `model` and `sent`, as in `run.json`."""
    user: Json = field(default_factory=dict)
    rules: Json = field(default_factory=dict)
    """It holds `max_steps`, `max_errors` and `seed`."""
    setup: Json = field(default_factory=dict)
    """For a submission, the setup as in `run.json`, with the run's `origin` and with `altered`:
    which of its `database`, `tools`, `tasks`, `rules` and `prompts` are not the domain's."""


Submit = Callable[[Sequence[Results], Json], tuple[Mapping[str, Iterator[str]], Sequence[str]]]


@dataclass(frozen=True, kw_only=True)
class ResultsFormat:
    """An edition's results file. Register it in `tausweep.results`, under the edition's name."""

    name: str
    read: Callable[[Any, str, Domain | None], Results | None]
    """It takes the parsed JSON, the file's name, and any domain of this edition that was named.

    It returns None for another format. The results name the domain that the file is really of.
    For a bad file it raises a `UsageError` whose message is a clause, to follow the file's name.
    """
    write: Callable[[Results], Iterator[str]]
    """It yields the file's text in pieces. The episodes come trial by trial, and only once."""
    drops_errors: bool = False
    """The edition's pass^k leaves out an episode with no reward. If not, that one fails."""
    submit: Submit | None = None
    """This makes a leaderboard's folder, and remarks, from setups and a submitter's details.

    The folder is each file's text by its path, and is written in that order. What breaks the
    leaderboard's rules raises `UsageError`.
    """


def format_of(edition: str) -> ResultsFormat | None:
    found = entry_points(group=GROUP, name=edition)
    return found[edition].load() if found else None


def editions() -> list[str]:
    return sorted(entry_points(group=GROUP).names)
