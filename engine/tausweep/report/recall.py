"""Signs that an agent remembers the tasks: it uses ids that nothing in its episode told it."""

import re
from collections.abc import Iterator, Sequence, Set
from contextlib import suppress
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple

from tausweep.analysis.names import titles
from tausweep.analysis.tables.episodes import Cell, fetch_rows, first_stored
from tausweep.analysis.tables.groups import Group
from tausweep.episode.arguments import parse_arguments
from tausweep.episode.strategies.registry import agent_strategy
from tausweep.errors import UsageError
from tausweep.messages import Json
from tausweep.report.blocks import Block, Note, count, some
from tausweep.store.record import StoredTask
from tausweep.text import TOKEN
from tausweep.world.database import to_json

if TYPE_CHECKING:
    from tausweep.replay.history import Histories

_MOST_EPISODES, AFTER_A_RUN = 500, 50
"""A report reads this many conversations, and the end of a run fewer. `triage` reads them all."""
_WHAT = {
    "published_id": "a published id that this twin does not have",
    "unseen_id": "a real id that it was never shown",
}
_ID = re.compile(r".+@.+|[A-Z]{6,}|\d{7,}|(?=.*\d)(?=.*[A-Za-z])[\w-]{5,}")
_MEASURE = re.compile(r"\d{4}-\d\d-\d\d.*|\d+[a-z]+|\d+[A-Z]{1,2}|\d+-[a-z]+")
_ID_ARGUMENT = re.compile(r"(^|_)(ids?|number|email)$")
_LAST_NUMBER = re.compile(r"(.*?)(\d{1,18})")
_TELLING_DIGITS, _FEW_IDS = 6, 50


class Recall(NamedTuple):
    """The first message in which an episode's agent used such an id."""

    setup: str
    task_id: str
    trial: int
    flag: str
    """`published_id` in a disguised run, or `unseen_id`."""
    message: int
    id: str

    def sentence(self) -> str:
        return f"In message {self.message}, the agent used {self.id}, {_WHAT[self.flag]}."


class Signs:
    """The flags of these groups' episodes. Where there are too many, they are a sample's."""

    def __init__(self, groups: Sequence[Group], most: int | None = None) -> None:
        self._names, groups = titles(groups), list(filter(_can_be_flagged, groups))
        self._total = sum(group.indices.size for group in groups)
        most = most or _MOST_EPISODES
        share = self._total if self._total <= most else max(1, most // len(groups))
        self._read = {group: first_stored(group, group.scored, share) for group in groups}
        self.found = recalled([cell for cells in self._read.values() for cell in cells])

    def is_sample(self, group: Group) -> bool:
        return group in self._read and len(self._read[group]) < group.indices.size

    def notes(self) -> Iterator[Block]:
        for group, cells in self._read.items():
            name, among = self._names[group], count(group.indices.size, "episode")
            if self.is_sample(group):
                among = f"a sample of {len(cells):,} of the {among}"
            recalls = [each for cell in cells for each in self.found.get(cell, ())]
            for flag, what in _WHAT.items():
                if own := [each for each in recalls if each.flag == flag]:
                    where = [f"{r.id} in trial {r.trial} of task {r.task_id}" for r in own]
                    yield Note(
                        f"Sign of memory ({flag}): in {len(own):,} of {among} of {name}, the agent "
                        f"used {what} ({some(where, room=100)})."
                        + " `tausweep triage` reads every episode."
                        * self.is_sample(group),
                        warning=True,
                    )
            if cells and not recalls and group.setup.twin_of:
                yield Note(f"There is no sign of memory in {among} of {name}.")

    def data(self) -> Json:
        rows = [
            {"run": cell.group.run.location, **each._asdict()}
            for cell, own in self.found.items()
            for each in own
        ]
        read = sum(map(len, self._read.values()))
        sample = {"episodes": read, "of": self._total} if read < self._total else None
        return {"recalled": rows, "recalled_sample": sample}


def recalled(cells: Sequence[Cell]) -> dict[Cell, list[Recall]]:
    """Flag episodes from their stored conversations. Those with no flag are left out."""
    readers = {g: _Reader(g) for g in {cell.group for cell in cells} if _can_be_flagged(g)}
    cells, found = [cell for cell in cells if cell.group in readers], {}
    for cell, row in fetch_rows(cells, ("episode_id", "task_id", "trial", "messages")):
        signs = readers[cell.group].signs(cell.group.tasks[cell.task], row.to_pylist()[0])
        found[cell] = [Recall(*cell.key, *sign) for sign in signs]
    return {cell: found[cell] for cell in cells if found[cell]}


def _can_be_flagged(group: Group) -> bool:
    return bool(group.setup.twin_of) or not _knows_answers(group)


def _knows_answers(group: Group) -> bool:
    """The mock's models and the reference agent are handed them, so only a twin tests these."""
    return group.setup.simulated or group.setup.measured.agent.strategy == "reference"


class _Reader:
    def __init__(self, group: Group) -> None:
        self._group, self._real = group, dict[str, Set[str]]()
        suite = group.run.suite(group.setup)
        self._published = frozenset(suite.published_ids)
        self._tools = to_json(suite.tools)

    def signs(self, task: StoredTask, row: Json) -> Iterator[tuple[str, int, str]]:
        messages = row["messages"] or []
        written = [_written(each) for each in messages]
        if published := next(_uses(written, self._published), None):
            yield "published_id", *published
        if _knows_answers(self._group):
            return
        real = self._in_the_answer(task) | set(_looked_up(messages))
        seen = [_seen(each) for each in messages]
        first_uses = {token: at for at, token in reversed([*_uses(written, real)])}
        for token, at in sorted(first_uses.items(), key=lambda use: use[::-1]):
            texts = (*seen[:at], self._tools, self._system)
            if any(token in text for text in texts) or _follows(token, " ".join(texts)):
                continue
            if not _follows(token, self._own_system(row)):
                yield "unseen_id", at, token
                return

    def _in_the_answer(self, task: StoredTask) -> Set[str]:
        if task.id not in self._real:
            values = [[action.arguments for action in task.actions], task.goal, task.outputs]
            self._real[task.id] = {
                *_ids(values),
                *(key for t in task.goal.values() for key in _ids([*t])),
            }
        return self._real[task.id]

    @cached_property
    def _system(self) -> str:
        return self._group.run.prompts(self._group.setup).agent_system

    def _own_system(self, row: Json) -> str:
        """Examples and a task's documents are not stored, so they are rebuilt only on suspicion."""
        measured = self._group.setup.measured
        if agent_strategy(measured.agent.strategy).uses_examples or measured.retrieval:
            with suppress(UsageError):
                return str(self._histories.of(row | {"messages": []})[0]["content"])
        return ""

    @cached_property
    def _histories(self) -> "Histories":
        from tausweep.replay.history import Histories

        return Histories(self._group.run, self._group.setup)


def _ids(value: Any) -> Iterator[str]:
    """The tokens among these values that look like ids, and not like dates or sizes."""
    for text in _texts(value):
        yield from (
            t for t in TOKEN.findall(text) if _ID.fullmatch(t) and not _MEASURE.fullmatch(t)
        )


def _texts(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _texts(item)


def _written(message: Json) -> str:
    if message["role"] != "assistant":
        return ""
    calls = [parse_arguments(c["arguments"]) or c["arguments"] for c in message["tool_calls"] or ()]
    return " ".join(_texts([message["source"] or message["content"], calls]))


def _uses(written: Sequence[str], ids: Set[str]) -> Iterator[tuple[int, str]]:
    """Yield each use of one of these ids, with the index of its message."""
    for at, text in enumerate(written):
        # Looking for a few ids is much faster than splitting the text.
        if len(ids) > _FEW_IDS or any(map(text.__contains__, ids)):
            yield from ((at, token) for token in TOKEN.findall(text) if token in ids)


def _seen(message: Json) -> str:
    """What the agent was told in this message. The customer's own calls are hidden from it."""
    said = message["role"] == "user" and not message["tool_calls"]
    result = message["role"] == "tool" and message["by"] == "agent"
    return (message["content"] or "") if said or result else ""


def _looked_up(messages: Sequence[Json]) -> Iterator[str]:
    """An id is real too if a tool that was given nothing else found its record."""
    calls: dict[str, str] = {}
    for message in messages:
        calls |= {call["id"]: call["arguments"] for call in message["tool_calls"] or ()}
        text = message["content"] or ""
        if message["role"] == "tool" and not message["error"] and text.startswith('{"'):
            arguments = parse_arguments(calls.get(message["tool_call_id"], "")) or {}
            if (
                len(arguments) == 1
                and _ID_ARGUMENT.search(min(arguments))
                and '"error"' not in text
            ):
                yield from _ids(arguments)


def _follows(token: str, shown: str) -> bool:
    """Whether the id could be derived: by respelling, by adding a prefix, or by counting on."""
    lower, parts = shown.lower(), re.findall(r"[a-z]+|\d+", token.lower())
    telling = (part for part in parts if part.isdigit() and len(part) >= _TELLING_DIGITS)
    for spelled in (re.sub(r"[\W_]+", "", token.lower()), *telling):
        if re.search(r"[\W_]*+".join(spelled), lower):
            return True
    # The first test spares most texts being split into words.
    apart = len(parts) > 1 and all(part in lower for part in parts)
    if apart and set(re.findall(r"[a-z]+|\d+", lower)).issuperset(parts):
        return True  # as mia_li_3668 is from "Mia Li, number 3668"
    if (found := _LAST_NUMBER.fullmatch(token)) is None:
        return False
    prefix, number = found.groups()
    return any(f"{prefix}{int(number) + step:0{len(number)}}" in shown for step in (-1, 1))
