"""This tells a rejection of one conversation from one that every conversation would get."""

import re
from collections.abc import Hashable

from tausweep.errors import Declined, EndpointError, ModelError, ProviderError, RequestRefused
from tausweep.messages import RETRIEVAL, Role
from tausweep.text import role_name

ROLE_FLAGS = {"agent": "--model", "user": "--user-model", "judge": "--judge"}
ROLE_FLAGS |= {role: f"`{role}` under `retrievals` in a sweep file" for role in RETRIEVAL}
_TASKS_NEEDED = {
    # By whether the words name a lasting cause, and whether the model has answered.
    (True, False): 1,
    (True, True): 3,
    (False, False): 5,
    (False, True): 10,
}
_REJECTIONS_PER_TASK = 10
"""A run of few tasks needs this many rejections in place of each task."""


def gist(error: ProviderError) -> str:
    """The error's words, without the ids and counts that differ from one request to the next."""
    return re.sub(r"\b[^\s\d]{0,40}\d\S*", "", str(error))


def with_role(error: ModelError, by: Role) -> ModelError:
    return ModelError(f"{error} It is the {role_name(by)}'s model ({ROLE_FLAGS[by]}).")


class Rejections:
    """What one model, with one set of parameters, has refused each role since its last reply."""

    def __init__(self, name: str) -> None:
        self.name = name
        self.in_flight = 0
        self.stopped: EndpointError | None = None
        self._answered: set[Role] = set()
        self._tasks: dict[Role, dict[str, list[Hashable]]] = {}
        self._suspected: set[Role] = set()

    @property
    def undecided(self) -> bool:
        """Enough has been refused to stop the model, unless a request in flight is answered."""
        return bool(self._suspected and self.in_flight)

    def served(self, by: Role) -> None:
        self._answered.add(by)
        if self._tasks:
            self._tasks.pop(by, None)
            self._suspected.discard(by)

    def weigh(self, error: ProviderError, by: Role, task: Hashable, opening: bool) -> ProviderError:
        """The error to raise, which is an `EndpointError` only if it should stop something."""
        lasting = isinstance(error, EndpointError)
        if lasting and error.certainty == "sure":
            return error
        if not lasting and type(error) not in (RequestRefused, Declined):
            return error
        likely = lasting and error.certainty == "likely"
        # A reply in the journal shows that the parameters were accepted, but not today's key.
        answered = by in self._answered or (isinstance(error, ModelError) and not opening)
        accepted = isinstance(error, ModelError) and by in self._answered
        # Later in a conversation, most rejections may be about anything that was said.
        if opening or (likely and not accepted):
            tasks = self._tasks.setdefault(by, {}).setdefault(gist(error), [])
            tasks.append(task)
            needed = _TASKS_NEEDED[likely, answered]
            if len(tasks) >= needed * _REJECTIONS_PER_TASK or len(set(tasks)) >= needed:
                self._suspected.add(by)
                if needed == 1 or not self.in_flight:
                    return error if lasting else self._refuses_all(error, len(tasks))
        if not lasting:
            return error
        said = f"{self.name} refused this conversation's request ({error.quote})."
        if likely or not (answered or self.in_flight):
            said += f" If it refuses others too: {error.remedy}"
        return Declined(said)

    def _refuses_all(self, error: ProviderError, count: int) -> ModelError:
        return ModelError(
            f"{self.name} has refused {count} conversations in a row, in the same words "
            f"({error.quote or error}). Check the model's name and settings."
        )
