"""How an agent reaches a domain's documents, where there is more than one way."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from tausweep.messages import Json
from tausweep.world.task import Task

if TYPE_CHECKING:
    from tausweep.world.domain import Domain


@dataclass(frozen=True, kw_only=True)
class Retrieval:
    """One retrieval configuration of a domain. `--retrieval` chooses among them."""

    name: str
    names: Sequence[str]
    """All of the domain's configurations."""
    vary: Callable[["Domain", str, Json], "Domain"]
    """It gives the domain under another name and options. Bad options raise `UsageError`."""
    options: Json = field(default_factory=dict)
    """These are the options that are not at their default."""
    documents: str = ""
    """A hash of the documents."""
    models: Mapping[str, Json] = field(default_factory=dict)
    """The default `embedder` and `reranker`, if its tools use them, as a sweep file has a model."""
    check: Callable[[], None] | None = None
    """It raises `UsageError` if the tools cannot run on this machine."""
    policy_for: Callable[[str, Task], str] | None = None
    """It completes a policy that differs by task, in any text that holds the policy."""
