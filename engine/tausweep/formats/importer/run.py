"""This module turns another harness's results file into a run, without calling a model."""

import shutil
from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, field, replace
from pathlib import Path

import pyarrow as pa
from pydantic import BaseModel

from tausweep.catalog.domains import load_domain
from tausweep.config.settings import MOST_TRIALS
from tausweep.episode.strategies.registry import AGENTS, Participants, agent_strategy
from tausweep.errors import UsageError
from tausweep.formats.files import read_results
from tausweep.formats.importer.episode import UnscoredRecording, imported_row, replay_episode
from tausweep.formats.importer.findings import Findings
from tausweep.formats.registry import Results
from tausweep.messages import Json
from tausweep.plan.fingerprint import episode_id
from tausweep.plan.manifest import Selection, describe
from tausweep.replay.history import SYSTEMS, SYSTEMS_FILE
from tausweep.report.blocks import some
from tausweep.store.parts import Row, write_table
from tausweep.store.record import Record, RoleConfig, Setup
from tausweep.store.writer import RunWriter, check_is_free, error_entry, now
from tausweep.tasks.read import read_tasks
from tausweep.text import choose, well_formed
from tausweep.version import __version__
from tausweep.world.domain import Domain
from tausweep.world.task import Task

UNKNOWN = "unknown"
_INSTRUCTIONS = ("instruction", "user_scenario")
"""An edition's published task, which an export writes back, has its instruction under these."""


@dataclass(frozen=True, kw_only=True)
class Given:
    """These are the user's flags, which take the place of what the file says."""

    domain: str | None = None
    split: str | None = None
    model: str | None = None
    user_model: str | None = None
    agent: str | None = None
    tasks: Path | None = None
    """A task file to score by, or the results file itself for the tasks that it holds."""


@dataclass
class _Contents:
    rows: list[Row] = field(default_factory=list)
    errors: list[Json] = field(default_factory=list)
    systems: list[Json] = field(default_factory=list)


def import_file(file: Path, out: Path, given: Given) -> Findings:
    """Nothing is written until the whole file has been read and rescored."""
    check_is_free(out)
    results, form = read_results(file, load_domain(given.domain) if given.domain else None)
    findings = Findings(form.drops_errors)
    try:
        episodes, trials = _numbered(results, findings)
        selection = _select(file, results, episodes, given, findings)
        setup, files, participants = _describe(results, selection, trials, given, findings)
        contents = _rescore(results, episodes, selection, setup, participants, findings)
    except UsageError as error:
        raise UsageError(f"{file} cannot be imported: {error}") from None
    notes = [f"Imported from {file.name}, a {form.name} results file.", *findings.notes(setup)]
    record = Record(
        version=__version__,
        created=now(),
        origin="import",
        notes=well_formed(notes),
        setups=[setup],
    )
    _write(out, record, files, contents)
    return findings


def _numbered(results: Results, findings: Findings) -> tuple[list[Json], int]:
    """Return the episodes, which must be distinct, and the number of trials that they make."""
    episodes = list(results.episodes)
    if not episodes:
        raise UsageError("it holds no episodes.")
    seen = Counter((episode["task_id"], episode["trial"]) for episode in episodes)
    (task_id, trial), times = seen.most_common(1)[0]
    if times > 1:
        raise UsageError(
            f"it holds duplicate episodes (task {task_id}, trial {trial}, {times} times), which "
            "would count twice. If it joins several runs, give each its own trial numbers."
        )
    numbers = sorted({trial for _, trial in seen})
    if results.trials is None and numbers[-1] >= len(numbers):
        findings.remarks.append("The file's trial numbers have gaps, and are renumbered from 0.")
        dense = {number: at for at, number in enumerate(numbers)}
        return [each | {"trial": dense[each["trial"]]} for each in episodes], len(numbers)
    trials = max(results.trials or 0, numbers[-1] + 1)
    if trials > MOST_TRIALS:
        raise UsageError(f"it has {trials:,} trials, and a run may have {MOST_TRIALS:,}.")
    return episodes, trials


def _select(
    file: Path, results: Results, episodes: Sequence[Json], given: Given, findings: Findings
) -> Selection:
    domain = results.domain
    ids = {episode["task_id"] for episode in episodes}
    if given.tasks:
        split, everything = given.tasks.name, _given_tasks(file, results, given.tasks, given.split)
        where, remedy = str(given.tasks), "Give a task file that has them."
    else:
        ids |= {task.id for task in results.tasks}
        own = f"score it by its own tasks with --tasks {file}, or by a task file's"
        split = _split(results, ids, given.split, own)
        everything = domain.split(split)
        where, remedy = f"the split {split} of {domain.name}", f"Check --domain and --split; {own}."
    if strangers := sorted(ids - {task.id for task in everything}):
        raise UsageError(f"it has tasks that {where} lacks ({some(strangers, 60)}). {remedy}")
    then = {task.id: task for task in results.tasks}
    for task in (task for task in everything if task.id in then and task.id in ids):
        findings.add_task(then[task.id], task)
    if findings.changed_instructions:
        findings.remarks.append(
            "The run keeps the instructions that its customers had, so `compare` pairs those "
            "tasks only with runs that had the same, and needs --shared for the others."
        )
    if findings.changed_criteria and not given.tasks:
        findings.remarks.append(f"To score by the file's own tasks, give --tasks {file.name}.")
    everything = [_as_played(task, then.get(task.id)) for task in everything]
    if len(ids) < len(everything):
        findings.remarks.append(f"It covers {len(ids):,} of {split}'s {len(everything):,} tasks.")
    limits = {name: value for name, value in results.rules.items() if value is not None}
    if (rules := replace(domain.rules, **limits)) != domain.rules:
        domain = replace(domain, rules=rules)
    return Selection(domain, split, everything, [task for task in everything if task.id in ids])


def _given_tasks(file: Path, results: Results, tasks: Path, split: str | None) -> Sequence[Task]:
    if split:
        raise UsageError("--tasks takes the place of a split: drop --split.")
    if tasks.resolve() != file.resolve():
        return read_tasks(tasks, results.domain)
    if unread := [task.id for task in results.tasks if not task.instruction]:
        raise UsageError(
            f"some of its own tasks cannot be read ({some(unread, 60)}): give --tasks a file of "
            "them, which names the cause."
        )
    return results.tasks


def _as_played(task: Task, then: Task | None) -> Task:
    """Keep the task's criteria, but give it the instruction that the customer really had."""
    if then is None or then.instruction == task.instruction:
        return task
    worded = {name: value for name, value in (then.source or {}).items() if name in _INSTRUCTIONS}
    source = {**task.source, **worded} if task.source and worded else None
    return replace(task, instruction=then.instruction, source=source)


def _split(results: Results, ids: set[str], given: str | None, remedy: str) -> str:
    domain = results.domain
    if results.split and results.split not in domain.splits:
        raise UsageError(f"its tasks are not those of {domain.name}: {remedy}.")
    split = choose(f"{domain.name} split", given, domain.splits) if given else None
    if split and results.split and split != results.split:
        raise UsageError(f"its tasks are of the split {results.split}, not {split}: drop --split.")
    return split or results.split or _likeliest_split(domain, ids)


def _likeliest_split(domain: Domain, ids: set[str]) -> str:
    """Choose the split that is exactly these tasks, or else the first that holds them all."""
    holding = []
    for name in domain.splits:
        own = {task.id for task in domain.split(name)}
        if own == ids:
            return name
        if ids <= own:
            holding.append(name)
    return holding[0] if holding else domain.splits[0]


def _describe(
    results: Results, selection: Selection, trials: int, given: Given, findings: Findings
) -> tuple[Setup, dict[str, BaseModel], Participants]:
    domain = selection.domain
    agent = _role_config(results.agent, _strategy(results, given.agent), given.model)
    user = _role_config(results.user, results.user.get("strategy") or "llm", given.user_model)
    roles = {"agent": agent, "user": user}
    if UNKNOWN in (agent.model, user.model):
        findings.remarks.append("The file does not name its models: see --model and --user-model.")
    judged = any(task.needs_judge for task in selection.tasks)
    if judged:
        roles["judge"] = RoleConfig(strategy="judge", model=domain.rules.judge_model)

    text = domain.policy if results.policy is None else results.policy
    known = {"published": domain.policy, "none": "", **domain.policies}
    policy = next((name for name in known if known[name].strip() == text.strip()), "recorded")
    if policy == "recorded":
        findings.remarks.append("Its policy is not the one that is published today.")
    participants = Participants(
        domain=domain, policy=text, agent=agent.strategy, customer=user.strategy, judged=judged
    )
    label = [agent.model, agent.strategy, policy != "published" and f"policy={policy}"]
    reseeded = domain.rules.seed != results.domain.rules.seed
    setup, files = describe(
        selection,
        participants,
        roles,
        label="+".join(str(part) for part in label if part and part != "tool-calling"),
        trials=trials,
        policy=policy,
        seed=(domain.rules.seed or 0) if reseeded else 0,
    )
    return setup, files, participants


def _strategy(results: Results, given: str | None) -> str:
    found: str | None = results.agent.get("strategy")
    if not given:
        return found or "tool-calling"
    if ":" not in given:
        given = choose("agent strategy", given, AGENTS)
    if found and agent_strategy(found).writes_text != agent_strategy(given).writes_text:
        raise UsageError(f"its conversations are the {found} agent's, not {given}'s: drop --agent.")
    return given


def _role_config(recorded: Json, strategy: str, model: str | None) -> RoleConfig:
    model = (model or "").strip() or recorded.get("model") or UNKNOWN
    sent = recorded.get("sent") or {}
    return RoleConfig(strategy=strategy, model=None if strategy == "human" else model, sent=sent)


def _rescore(
    results: Results,
    episodes: Sequence[Json],
    selection: Selection,
    setup: Setup,
    participants: Participants,
    findings: Findings,
) -> _Contents:
    then, tasks = ({task.id: task for task in each} for each in (results.tasks, selection.tasks))
    contents, measured = _Contents(), setup.measured
    for episode in episodes:
        task, trial = tasks[episode["task_id"]], episode["trial"]
        try:
            outcome = replay_episode(
                selection.domain, task, measured.agent.strategy, episode, then.get(task.id)
            )
        except UsageError as error:
            raise UsageError(f"in task {task.id}, trial {trial}, {error}") from None
        findings.add(episode, outcome)
        key = episode_id(setup.id, task.id, trial)
        if isinstance(outcome, UnscoredRecording):
            entry = error_entry(key, setup, task.id, trial, kind="imported", error=outcome.cause)
            contents.errors.append(entry)
            continue
        contents.rows.append(imported_row(setup, trial, outcome, episode))
        if episode.get("system") not in (None, participants.agent_system.text):
            contents.systems.append({"episode_id": key, "system": well_formed(episode["system"])})
    return contents


def _write(out: Path, record: Record, files: Mapping[str, BaseModel], contents: _Contents) -> None:
    new = not out.exists()
    writer = RunWriter(out)
    try:
        with closing(writer):
            check_is_free(out)  # again, now that its lock is held
            writer.label(record)
            for row in contents.rows:
                writer.store(row)
            for entry in contents.errors:
                writer.record_error(entry)
            if contents.systems:
                write_table(out, SYSTEMS_FILE, pa.Table.from_pylist(contents.systems, SYSTEMS))
            writer.drain()
            if writer.failure:
                raise writer.failure
            # The record comes last, so that a killed import is never taken for a run.
            writer.write_record(record, files)
    except OSError as error:
        if new:
            shutil.rmtree(out, ignore_errors=True)
        raise writer.unwritable(error) from None
