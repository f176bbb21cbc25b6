"""The data behind the page's task × trial grid and its conversations."""

import json
from collections.abc import Iterator, Sequence
from functools import cached_property
from urllib.parse import urlencode

import numpy as np
import orjson

from tausweep.analysis.annotations import explanations
from tausweep.analysis.names import titles
from tausweep.analysis.pivots import latest
from tausweep.analysis.tables.episodes import Cell, read_episodes, sample
from tausweep.analysis.tables.groups import Group
from tausweep.messages import Json
from tausweep.report.html.subject import Subject, changes
from tausweep.report.recall import Signs, recalled
from tausweep.text import json_bytes

MOST_CONVERSATIONS = 4000
MOST_BYTES = 24 << 20
_READ_AT_ONCE = 1000
_TASK_FIELDS = {"id", "instruction", "actions", "outputs", "assertions", "judged", "noop_passes"}


class Explorer:
    """The page names an episode by its group's key, its task's position and its trial."""

    def __init__(self, subject: Subject, whole: bool = False) -> None:
        """Unless it is `whole`, it leaves out the earlier runs that no change of a task needs."""
        pairs = subject.verdict.pairs if subject.verdict else ()
        changed = [(found, list(changes(pair, found))) for pair, found in pairs]
        cells = [cell for _, own in changed for each in own for cell in (each.before, each.after)]
        every = [summary.group for summary in subject.summaries]
        # A comparison's groups are copies that may hold fewer tasks, and a reference is not shown.
        places = (group.run.location for group in (*every, *(cell.group for cell in cells)))
        self._runs = list(dict.fromkeys(places))
        current = [summary.group for summary in latest(subject.summaries)]
        known = {self.key(group): group for group in (*(cell.group for cell in cells), *every)}
        shown = (*current, *(every[::-1] if whole else ()), *(cell.group for cell in cells))
        self.groups = {key: known[key] for key in map(self.key, shown)}
        self.changes = [(found, own) for found, own in changed if own]
        self._current, self._first = current, [self._own(cell) for cell in cells]
        self._explain = subject.explain
        self._triage = {run: explanations(run) for run in {g.run for g in self.groups.values()}}

    @cached_property
    def signs(self) -> Signs:
        return Signs([self.groups[self.key(group)] for group in self._current])

    def key(self, group: Group) -> str:
        return f"{self._runs.index(group.run.location)}-{group.setup.id}"

    def name(self, cell: Cell) -> str:
        return f"{self.key(cell.group)}/{cell.task}/{cell.trial}"

    def link(self, **place: str | Group | Cell) -> str:
        """The address of a place in the page, as address.js reads it."""

        def as_text(value: str | Group | Cell) -> str:
            if isinstance(value, Cell):
                return f"{self.key(value.group)}/{value.key[1]}/{value.trial}"
            return self.key(value) if isinstance(value, Group) else value

        fields = {name: as_text(value) for name, value in place.items()}
        return f"#{urlencode(fields, errors='replace')}"

    def grids(self) -> Json:
        """Each cell is an index into `kinds`, or -1. Groups share their entries in `tasks`."""
        kinds: dict[tuple[bool, tuple[str, ...]], int] = {}
        tasks: dict[tuple[str, str], tuple[int, Json]] = {}
        grids = []
        for group, title in titles(list(self.groups.values())).items():
            for task in group.tasks:
                if (task.id, task.hash) not in tasks:
                    tasks[task.id, task.hash] = len(tasks), task.model_dump(include=_TASK_FIELDS)
            cells = np.full(group.grid.shape, -1)
            cells[group.scored] = [kinds.setdefault(k, len(kinds)) for k in self._kinds(group)]
            own = [tasks[task.id, task.hash][0] for task in group.tasks]
            grids.append(
                {"key": self.key(group), "title": title, "tasks": own, "cells": cells.tolist()}
            )
        return {
            "groups": grids,
            "kinds": [{"passed": passed, "tags": tags} for passed, tags in kinds],
            "tasks": [_shown(task) for _, task in tasks.values()],
        }

    def episodes(self, cells: Sequence[Cell]) -> Iterator[tuple[str, bytes]]:
        stored = {cell: self._triage[cell.group.run].get(cell.key, {}) for cell in cells}
        failed = (cell for cell in cells if not cell.group.passed[cell.task, cell.trial])
        wanted = [cell for cell in failed if "class" not in stored[cell]]
        explained = self._explain(wanted) if self._explain else {}
        recalls = recalled(cells)
        for cell, episode in read_episodes(cells):
            episode["recalled"] = [
                {"flag": each.flag, "message": each.message, "text": each.sentence()}
                for each in recalls.get(cell, ())
            ]
            episode["triage"] = explained.get(cell, {}) | stored[cell]
            yield self.name(cell), json_bytes(episode)

    def sample(self) -> dict[str, orjson.Fragment]:
        """The verdict's conversations come first, and those of earlier runs last."""
        tiers = self._current, [*self.groups.values()]
        sampled = (cell for groups in tiers for cell in sample(groups, MOST_CONVERSATIONS))
        wanted = dict.fromkeys([*self._first, *sampled])
        cells, room, kept = list(wanted)[:MOST_CONVERSATIONS], MOST_BYTES, {}
        # The first batch tells how many more may fit, since each batch reads every part again.
        batch, rest = cells[:_READ_AT_ONCE], cells[_READ_AT_ONCE:]
        while batch:
            read = dict(self.episodes(batch))
            for name in map(self.name, batch):
                if len(read[name]) <= room:
                    room -= len(read[name])
                    kept[name] = orjson.Fragment(read[name])
            batch, rest = rest[: room * len(read) // sum(map(len, read.values()))], []
        return kept

    def _own(self, cell: Cell) -> Cell:
        group = self.groups[self.key(cell.group)]
        return Cell(group, [task.id for task in group.tasks].index(cell.key[1]), cell.trial)

    def _kinds(self, group: Group) -> Iterator[tuple[bool, tuple[str, ...]]]:
        rows, triage = group.rows, self._triage[group.run]
        recalls, sampled = self.signs.found, " (in a sample)" * self.signs.is_sample(group)
        for (task, trial), row in zip(
            np.argwhere(group.scored).tolist(), group.indices.tolist(), strict=True
        ):
            tags = [f"ending: {rows.stop_names[rows.stops[row]]}"]
            tags += [f"flag: {name}" for name, has in rows.flags.items() if has[row]]
            cell = Cell(group, task, trial)
            tags += [f"flag: {each.flag}{sampled}" for each in recalls.get(cell, ())]
            if found := triage.get(cell.key, {}).get("class"):
                tags.append(f"triage: {found}")
            yield bool(group.passed[task, trial]), tuple(tags)


def _shown(task: Json) -> Json:
    """Arguments are sent as text, since JavaScript would turn 1.0 into 1."""
    for action in task["actions"]:
        action["arguments"] = json.dumps(action["arguments"], ensure_ascii=False)
    return task | {"assertions": [json.dumps(each) for each in task["assertions"]]}
