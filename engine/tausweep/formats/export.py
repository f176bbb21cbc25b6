"""This module exports a run in its edition's format, for a leaderboard, or for fine-tuning."""

import gzip
import json
import os
import re
import sys
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import numpy as np

from tausweep.analysis.compare.pairing import narrowed
from tausweep.analysis.names import titles
from tausweep.analysis.tables.episodes import Cell, fetch_rows
from tausweep.analysis.tables.groups import Group, load_all
from tausweep.errors import UsageError
from tausweep.formats.registry import Results, format_of
from tausweep.formats.submission import submission_texts
from tausweep.messages import Json
from tausweep.replay.history import Histories, as_recorded
from tausweep.replay.stored import domain_of, task_from
from tausweep.store.parts import saving
from tausweep.store.reader import Run, load_run
from tausweep.text import choose, printable

FORMATS = ("upstream", "chat", "submission")
RunOrPath = Run | str | os.PathLike[str]
_EPISODES_HELD = 500
_TEST_SPLITS = ("test", "base")
"""Scores are published on these splits."""
_WITH_REWARDS = ("domain", "agent", "task_id", "trial", "reward")
_NOT_SCORED = "tausweep did not score this episode: its run is incomplete."


class IncompleteRun(UsageError):
    """Upstream's tools would work out a wrong pass^k from this run."""


def export_run(
    run: RunOrPath | Sequence[RunOrPath],
    out: str | os.PathLike[str] | None = None,
    *,
    format: str = "upstream",
    successes: bool = False,
    rewards: bool = False,
    agent: str | None = None,
    domain: str | None = None,
    retrieval: str | None = None,
    incomplete: bool = False,
    details: Json | None = None,
) -> list[Path]:
    """Write a run to `out`, or to stdout, as `tausweep export` does, and return the files.

    Upstream's format holds one setup, so several go to files named after `out`. A submission is a
    folder, and `details` are the keys of `--details`.
    """
    given = [run] if isinstance(run, Run | str | os.PathLike) else run
    runs = [each if isinstance(each, Run) else load_run(each) for each in given]
    format = choose("format", format, FORMATS)
    target = None if out is None else Path(out).expanduser()
    if target:
        _check_target(runs, target, is_folder=format == "submission")
    groups = chosen_groups(runs, agent, domain, retrieval)
    if details and format != "submission":
        raise UsageError("Only a submission has a submitter's details: add --format submission.")
    _check_disguise(groups, format)
    if format == "chat":
        texts = {target: _chat_lines(groups, successes, rewards)}
        for warning in _training_warnings(groups, successes):
            print(printable(warning), file=sys.stderr)
    elif rewards:
        raise UsageError("Only chats lack their rewards: add --format chat, or drop --rewards.")
    elif successes:
        raise UsageError(
            "Successes alone would give upstream's tools a pass^k of 1: add --format chat."
        )
    elif format == "submission":
        _check_complete(groups, "a submission needs every episode", "start a new run")
        texts = submission_texts({g: _results(g) for g in groups}, target, details or {})
    else:
        if not incomplete:
            why = "upstream's tools would take its pass^k for final"
            _check_complete(groups, why, "pass --incomplete to write those as errors")
        texts = dict(zip(_paths(target, groups), map(_upstream_text, groups), strict=True))
    for path, text in texts.items():
        if path is None:
            sys.stdout.writelines(text)
        else:
            _save(path, text)
    return [path for path in texts if path]


def chosen_groups(
    runs: Sequence[Run], agent: str | None, domain: str | None, retrieval: str | None
) -> list[Group]:
    groups = load_all(runs)
    if retrieval:
        labels = {
            g: g.setup.measured.retrieval["label"] for g in groups if g.setup.measured.retrieval
        }
        if not labels:
            raise UsageError("No setup here has a retrieval configuration: leave out --retrieval.")
        label = choose("retrieval configuration", retrieval, dict.fromkeys(labels.values()))
        groups = [group for group in groups if labels.get(group, label) == label]
    return narrowed(groups, domain, agent)


def _check_target(runs: Sequence[Run], out: Path, *, is_folder: bool) -> None:
    target = out.resolve()
    for folder in (run.path.resolve() for run in runs):
        own = {folder / "run.json", folder / "episodes", folder / "tasks"}
        if own & {target, target.parent}:
            raise UsageError(f"{out} would damage the run itself: choose another --out.")
    if out.is_dir() and not is_folder:
        raise UsageError(f"{out} is a folder: give --out a file, such as {out / 'results.json'}.")


def _check_disguise(groups: Sequence[Group], format: str) -> None:
    twin = next((group.setup.measured.domain for group in groups if group.setup.twin_of), None)
    cause = f"{twin} was played in disguise, so its score is no leaderboard score"
    if twin and format == "submission":
        raise UsageError(f"{cause}: run it again without --disguise.")
    if twin and format == "upstream":
        caution = "Upstream's format cannot say so, and its tools cannot replay these episodes."
        print(printable(f"{cause}. {caution}"), file=sys.stderr)


def _check_complete(groups: Sequence[Group], why: str, remedy: str) -> None:
    if run := next((group.run for group in groups if not group.complete), None):
        missing = sum(group.grid.size - group.indices.size for group in groups if group.run is run)
        played = run.record.origin == "run"
        resume = f"finish it with `tausweep resume {run.location}`, or " if played else ""
        raise IncompleteRun(
            f"{run.location} is incomplete ({missing:,} not scored), and {why}: {resume}{remedy}."
        )


def _paths(out: Path | None, groups: Sequence[Group]) -> list[Path | None]:
    if len(groups) == 1:
        return [out]
    if out is None:
        raise UsageError(
            f"Upstream's format takes a file for each of these {len(groups)} setups: give --out, "
            "or choose one with --agent and --domain."
        )
    names = [re.sub(r"[^\w.=+]+", "-", title)[:100].lower() for title in titles(groups).values()]
    if len(set(names)) < len(names):
        names = [f"{name}-{group.setup.id[:8]}" for name, group in zip(names, groups, strict=True)]
    plain = Path(out.name.removesuffix(".gz"))
    ending = out.name.removeprefix(plain.stem)
    return [out.with_name(f"{plain.stem}-{name}{ending}") for name in names]


def _save(path: Path, text: Iterable[str]) -> None:
    opener = gzip.open if path.suffix == ".gz" else open
    with saving(path) as draft, opener(draft, "wt", encoding="utf-8", newline="\n") as file:
        file.writelines(text)


def _training_warnings(groups: Sequence[Group], successes: bool) -> Iterator[str]:
    tested = passed = idle = 0
    for group in groups:
        if group.setup.measured.split in _TEST_SPLITS:
            tested += (group.passed if successes else group.scored).sum()
        passed += group.passed.sum()
        idle += group.passed[[task.noop_passes for task in group.tasks]].sum()
    if tested:
        yield (
            f"Episodes on test tasks: {tested:,}. A model trained on them cannot be fairly scored "
            "on those tasks: for training, run another --split or your own --tasks."
        )
    if idle:
        yield (
            f"Passes that doing nothing would earn too: {idle:,} of {passed:,}. Their reward does "
            "not show good work. With --rewards, their lines have noop_passes."
        )


def _chat_lines(groups: Sequence[Group], successes: bool, rewards: bool) -> Iterator[str]:
    for group in groups:
        histories = Histories(group.run, group.setup)
        tools = {"tools": histories.tools} if histories.tools else {}
        idle = {task.id: task.noop_passes for task in group.tasks}
        wanted = group.passed if successes else group.scored
        for episode in _episodes(group, np.argwhere(wanted.T).tolist()):
            messages = histories.of(episode)
            # What follows the agent's last message teaches nothing, and trainers refuse it.
            while messages and messages[-1]["role"] != "assistant":
                messages.pop()
            if any(message["role"] == "user" for message in messages):
                line: Json = {"messages": messages, **tools}
                if rewards:
                    line |= {name: episode[name] for name in _WITH_REWARDS}
                    line["noop_passes"] = idle[episode["task_id"]]
                yield json.dumps(line) + "\n"


def _upstream_text(group: Group) -> Iterator[str]:
    measured = group.setup.measured
    form = format_of(measured.edition)
    if form is None:
        raise UsageError(
            f"{measured.domain} has no upstream harness to write for: use --format chat, or choose "
            "another --domain."
        )
    return form.write(_results(group))


def _results(group: Group) -> Results:
    measured = group.setup.measured
    return Results(
        domain=domain_of(group.run, group.setup),
        episodes=_whole_episodes(group),
        tasks=[task_from(stored) for stored in group.tasks],
        split=measured.split,
        trials=group.setup.trials,
        policy=group.run.prompts(group.setup).policy,
        agent=measured.agent.model_dump(),
        user=measured.user.model_dump(),
        rules={name: measured.rules[name] for name in ("max_steps", "max_errors", "seed")},
    )


def _whole_episodes(group: Group) -> Iterator[Json]:
    histories = Histories(group.run, group.setup)
    every = np.argwhere(np.ones_like(group.scored).T).tolist()
    for episode in _episodes(group, every):
        if "error" in episode:
            yield episode
            continue
        history = histories.of(episode)
        for result in (each for each in episode["messages"] if each["role"] == "tool"):
            result["content"] = as_recorded(result)
        yield episode | {"history": history, "system": history[0]["content"]}


def _episodes(group: Group, cells: Sequence[Sequence[int]]) -> Iterator[Json]:
    """Yield the row of each (trial, task position) in order, with a few hundred in memory."""
    for start in range(0, len(cells), _EPISODES_HELD):
        window = cells[start : start + _EPISODES_HELD]
        scored = (Cell(group, at, trial) for trial, at in window if group.scored[at, trial])
        found = {(cell.trial, cell.task): row for cell, row in fetch_rows(scored)}
        for trial, at in window:
            if (trial, at) in found:
                yield found[trial, at].to_pylist()[0]
            else:
                unscored: Json = {"reward": None, "messages": [], "error": _NOT_SCORED}
                yield {"task_id": group.tasks[at].id, "trial": trial, **unscored}
