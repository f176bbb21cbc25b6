"""Plays back the conversations of a τ-bench results file, on both sides."""

import gzip
import json
import re
import zlib
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import count
from pathlib import Path
from typing import NamedTuple

from tausweep.catalog.data import editions, load_source
from tausweep.errors import UsageError
from tausweep.messages import Json
from tausweep.mock.library import Library, MockTask, not_known
from tausweep.mock.request import Answer, ApiError, Chat
from tausweep.mock.simulation import say
from tausweep.text import json_bytes

MAX_FILE_BYTES = 256 << 20

_REF = re.compile(r"\(ref ([0-9]{1,9})\.[0-9]+\)")
_FIELDS = ("content", "tool_calls")


class Recording(NamedTuple):
    task_id: str
    opening: str
    agent: list[Answer]
    customer: list[Answer]


def read_recordings(name: str) -> list[Recording]:
    """Reads the file `name` or, if there is none and it starts with an edition, that data file."""
    edition, _, inside = name.partition("/")
    try:
        if edition in editions() and not Path(name).exists():
            content = load_source(edition).read(inside)
        else:
            with (gzip.open if name.lower().endswith(".gz") else open)(name, "rb") as file:
                content = file.read(MAX_FILE_BYTES + 1)
        if len(content) > MAX_FILE_BYTES:
            raise UsageError(f"{name} is over {MAX_FILE_BYTES >> 20} MiB: replay a part of it.")
        # An episode that raised has no conversation.
        recordings = [_recording(entry) for entry in json.loads(content) if entry["traj"]]
    except OSError as error:
        raise UsageError(f"Cannot read {name} ({error.strerror or error}).") from None
    except (ValueError, LookupError, TypeError, RecursionError, EOFError, zlib.error):
        recordings = []
    if not recordings:
        raise UsageError(
            f"{name} holds no conversations: give a whole τ-bench results file, "
            "a JSON list of entries with task_id and traj."
        )
    return recordings


def _recording(entry: Json) -> Recording:
    agent, customer = ([m for m in entry["traj"] if m["role"] == r] for r in ("assistant", "user"))
    task_id, opening = str(entry["task_id"]).removesuffix(".0"), customer[0]["content"] or ""
    return Recording(task_id, opening, [*map(_line, agent)], [*map(_line, customer)])


def _line(message: Json) -> Answer:
    reply = {"role": "assistant", "content": None} | {
        k: message[k] for k in _FIELDS if message.get(k)
    }
    return Answer(json_bytes(reply), b"tool_calls" if "tool_calls" in reply else b"stop")


class Replay:
    """Trial n of a task gets its recording n, modulo their number.

    The customer's first line ends in "(ref RECORDING.TRIAL)", by which later requests are known.
    Without a label, a task's trials are handed out in turn. With `any_task`, all the recordings
    are, whatever the task, which is good for timing a harness but not for scoring it.
    """

    def __init__(
        self, recordings: list[Recording], library: Library, *, any_task: bool = False
    ) -> None:
        self.recordings, self.library, self.any_task = recordings, library, any_task
        self._of_task: dict[str, list[int]] = {}
        for index, recording in enumerate(recordings):
            self._of_task.setdefault(recording.task_id, []).append(index)
        self._trials: dict[MockTask | None, Iterator[int]] = defaultdict(count)

    def answer(self, chat: Chat) -> Answer:
        # The opening is the first message that the agent receives, and that the customer sends.
        position = chat.opening + (not chat.has_tools)
        ref = position < len(chat.roles) and _REF.search(chat.text(position)[-40:])
        if not ref or int(ref[1]) >= len(self.recordings):
            return self._open(chat)
        recording, turn = self.recordings[int(ref[1])], chat.turn
        lines = recording.agent if chat.has_tools else recording.customer
        if turn < len(lines):
            return lines[turn]
        return say("Goodbye." if chat.has_tools else "###STOP###", "off_script")

    def _open(self, chat: Chat) -> Answer:
        if chat.has_tools or len(chat.roles) > 2:
            cause = "A replay must play both the tool-calling agent and the llm customer."
            raise ApiError(404, "not_recorded", cause)
        if self.any_task:
            return self._opening(range(len(self.recordings)), next(self._trials[None]))
        if chat.label:
            case, trial = self.library.episode(chat.label)
        elif found := self.library.prompted(chat.text(0)[: 1 << 16]):
            case, trial = found, next(self._trials[found])
        else:
            return say("Hello.", "unknown")
        if case.task.id not in self._of_task:
            raise not_known("a recording of this task")
        return self._opening(self._of_task[case.task.id], trial)

    def _opening(self, indexes: Sequence[int], trial: int) -> Answer:
        index = indexes[trial % len(indexes)]
        return say(f"{self.recordings[index].opening} (ref {index}.{trial})", "conversations")
