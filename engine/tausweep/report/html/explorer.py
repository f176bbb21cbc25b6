"""The data behind the page's task × trial grid and its conversations."""

import json
from collections.abc import Iterator, Sequence

import numpy as np
import orjson

from tausweep.analysis.annotations import explanations
from tausweep.analysis.names import titles
from tausweep.analysis.tables.episodes import Cell, read_episodes, sample
from tausweep.analysis.tables.groups import Group
from tausweep.messages import Json
from tausweep.text import json_bytes

MOST_CONVERSATIONS = 1000
MOST_BYTES = 24 << 20
_TASK_FIELDS = {"id", "instruction", "actions", "outputs", "assertions", "judged", "noop_passes"}


class Explorer:
    """The page names an episode by its group's key, its task's position and its trial."""

    def __init__(self, groups: Sequence[Group]) -> None:
        runs = list(dict.fromkeys(group.run for group in groups))
        self.groups = {f"{runs.index(group.run)}-{group.setup.id}": group for group in groups}
        self._keys = {group: key for key, group in self.groups.items()}
        self._triage = {run: explanations(run) for run in runs}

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
                {"key": self._keys[group], "title": title, "tasks": own, "cells": cells.tolist()}
            )
        return {
            "groups": grids,
            "kinds": [{"passed": passed, "tags": tags} for passed, tags in kinds],
            "tasks": [_shown(task) for _, task in tasks.values()],
        }

    def episodes(self, cells: Sequence[Cell]) -> Iterator[tuple[str, bytes]]:
        for cell, episode in read_episodes(cells):
            episode["triage"] = self._triage[cell.group.run].get(cell.key)
            yield self._name(cell), json_bytes(episode)

    def sample(self) -> dict[str, orjson.Fragment]:
        cells = sample(list(self.groups.values()), MOST_CONVERSATIONS)
        read, room, kept = dict(self.episodes(cells)), MOST_BYTES, {}
        for name in map(self._name, cells):
            if len(read[name]) <= room:
                room -= len(read[name])
                kept[name] = orjson.Fragment(read[name])
        return kept

    def _name(self, cell: Cell) -> str:
        return f"{self._keys[cell.group]}/{cell.task}/{cell.trial}"

    def _kinds(self, group: Group) -> Iterator[tuple[bool, tuple[str, ...]]]:
        rows, triage = group.rows, self._triage[group.run]
        for (task, trial), row in zip(
            np.argwhere(group.scored).tolist(), group.indices.tolist(), strict=True
        ):
            tags = [f"ending: {rows.stop_names[rows.stops[row]]}"]
            tags += [f"flag: {name}" for name, has in rows.flags.items() if has[row]]
            if found := triage.get(Cell(group, task, trial).key, {}).get("class"):
                tags.append(f"triage: {found}")
            yield bool(group.passed[task, trial]), tuple(tags)


def _shown(task: Json) -> Json:
    """Arguments are sent as text, since JavaScript would turn 1.0 into 1."""
    for action in task["actions"]:
        action["arguments"] = json.dumps(action["arguments"], ensure_ascii=False)
    return task | {"assertions": [json.dumps(each) for each in task["assertions"]]}
