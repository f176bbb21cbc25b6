"""Drafting keeps as many drafts under way as there are tasks still wanted.

A draft is two jobs of a batch: the writer's and, if the free filters pass it, the solver's.
"""

import json
import re
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from tausweep.catalog.user_code import user_errors
from tausweep.check.domain import check
from tausweep.check.tools import GuardedDomain
from tausweep.config.overrides import overridden
from tausweep.config.settings import ModelSettings, Settings
from tausweep.config.sweep_file import load_env, read_sweep
from tausweep.episode.strategies.registry import Participants
from tausweep.errors import ContextTooSmall, ModelError, UsageError
from tausweep.messages import Json, Role
from tausweep.models.model import Model
from tausweep.plan.fingerprint import data_hashes, digest
from tausweep.plan.providers import Providers
from tausweep.runner.batch import Batch, BatchJob, Syncer, Wording, endpoint_settings
from tausweep.runner.job.call_log import CallLog
from tausweep.runner.process.signals import run_with_signals
from tausweep.runner.progress import Progress
from tausweep.store.journal import Journal
from tausweep.synthesis import filters
from tausweep.synthesis.filters import Dropped, DuplicateFilter, Filter
from tausweep.synthesis.folder import Folder, Outcome, journal_outcome, journalled_outcomes
from tausweep.synthesis.outline import MOST_WRITES, Outline, outlines, write_tools
from tausweep.synthesis.writer import Writer
from tausweep.tasks.read import parse_task, syntax_of
from tausweep.tasks.write import dump_tasks, refuse_existing, write_new
from tausweep.text import shortened
from tausweep.world.domain import Domain
from tausweep.world.rules import Rules
from tausweep.world.task import Task

MOST_TASKS = 10_000
DRAFTS_PER_TASK, FEWEST_DRAFTS = 5, 10
DRAFTS_BEFORE_ANY_IS_KEPT = 40
"""A writer that can do nothing would otherwise be paid for every draft of a large order."""
_MOST_EXAMPLES, _MOST_CHECKED = 200, 10
_REQUESTS_PER_JOB = 15
_LONGEST_REASON = 500
_ROLE_IN_A_RUN = re.compile(r"It is the \w+'s model \(--[\w-]+\)")


@dataclass(frozen=True, kw_only=True)
class Order:
    """Each field but `count` is the flag of that name."""

    count: int
    model: str
    out: Path
    solver: str | None = None
    user_model: str | None = None
    max_tokens: int | None = None
    max_drafts: int | None = None
    seed: int | None = None
    writes: int | None = None
    sweep: Path | None = None


@dataclass(frozen=True)
class Drafted:
    order: Order
    folder: Path
    tasks: Sequence[Task]
    outcomes: Sequence[Outcome]
    tools: Sequence[str]
    """The tools that an outline may hold."""
    cost: float | None
    simulated: bool
    causes: Sequence[str]
    """Why it stopped early, if it did. The output is then not written."""
    interrupted: bool


class Drafting:
    """Making one spends and writes nothing, so that a bad flag costs nothing."""

    def __init__(
        self,
        domain: Domain,
        order: Order,
        limits: Mapping[str, str | None],
        source: str | None = None,
    ) -> None:
        """`source` is the domain's name or path, as `check` takes it."""
        self.order, self.folder = order, Folder(order.out)
        _refuse_bad_order(order, domain, self.folder)
        self.providers = Providers(_settings(order, limits))
        rules, solver = domain.rules, order.solver or order.model
        self.writer_model = self._model(order.model, {}, Rules())
        self.players: dict[Role, Model] = {
            "agent": self._model(solver, rules.agent_params, rules),
            "user": self._model(order.user_model or solver, rules.user_params, rules),
        }
        with user_errors(f"The domain {domain.name}"):
            self.existing = [task for name in domain.splits for task in domain.split(name)]
            self.examples = domain.split()[:_MOST_EXAMPLES]
            _refuse_bad_tools(domain, self.examples[:_MOST_CHECKED], source)
            self.guarded = GuardedDomain(domain)
            self.tools = write_tools(self.guarded, self.examples)
            filters.refuse_changed_base(self.guarded)
            self.duplicates = DuplicateFilter(domain, self.existing)
        if order.writes and not self.tools:
            raise UsageError(
                f"No tool of {domain.name} is known to write: mark one with @tool(writes=True), "
                "or leave out --writes."
            )
        self.domain = self.guarded.domain
        self.participants = Participants(domain=self.domain, policy=domain.policy, judged=False)
        self.outcomes: dict[int, Outcome] = {}
        self.kept: dict[int, Task] = {}
        self._under_way: set[int] = set()
        self._begun = 0

    def _model(self, name: str, defaults: Mapping[str, object], rules: Rules) -> Model:
        chosen = ModelSettings(model=name, max_tokens=self.order.max_tokens)
        model = self.providers.model(chosen, defaults, rules)
        where = f"[endpoints.{model.endpoint.name}.prices] in a --sweep file"
        self.providers.check_price(model, f"give it under {where}, or set no budget")
        return model

    def run(self) -> Drafted:
        order = self.order
        with self.folder.opened() as journal:
            self._resume(journal)
            sync = Syncer(journal)

            def tick() -> None:
                sync()
                self._top_up()

            self.batch = batch = Batch(
                self.providers,
                journal,
                (),
                progress=Progress(),
                requests_each=_REQUESTS_PER_JOB,
                on_tick=tick,
                wording=Wording(self._status, "The provider failed on", "No draft could be made"),
            )
            self._top_up()
            run_with_signals(batch)
            tasks = [self.kept[number] for number in sorted(list(self.kept)[: order.count])]
            outcomes = [self.outcomes[number] for number in sorted(self.outcomes)]
            self.folder.write("drafts.jsonl", "".join(map(_log_line, outcomes)))
            self.folder.write("kept.jsonl", dump_tasks(tasks, "jsonl"))
            undecided = any(n not in self.outcomes for n in range(1, self._begun + 1))
            causes = batch.causes() if undecided and len(tasks) < order.count else []
            if tasks and not causes:
                write_new(order.out, dump_tasks(tasks, syntax_of(order.out)))
        return Drafted(
            order=order,
            folder=self.folder.path,
            tasks=tasks,
            outcomes=outcomes,
            tools=[tool.name for tool in self.tools],
            cost=batch.progress.cost,
            simulated=bool(self.providers.client.simulated),
            causes=[_ROLE_IN_A_RUN.sub(self._whose_model, cause) for cause in causes],
            interrupted=bool(batch.interruptions),
        )

    def _whose_model(self, said: re.Match[str]) -> str:
        """To the client, the writer is an agent too, and a role may have taken another's flag."""
        roles = {
            "writer's model (--model)": self.writer_model,
            "solver's model (--solver)": self.players["agent"],
            "customer's model (--user-model)": self.players["user"],
        }
        stopped = {m.name for m in roles.values() if isinstance(m.stopped, ModelError)}
        return next((f"It is the {who}" for who, m in roles.items() if m.name in stopped), said[0])

    def _resume(self, journal: Journal) -> None:
        order, domain = self.order, self.domain
        wanted: Json = {"--model": self.writer_model.name, "--seed": order.seed}
        wanted |= {"--writes": order.writes, "name": domain.name, "policy": digest(domain.policy)}
        wanted |= data_hashes(domain, self.existing)
        settings = self.folder.pin_settings(wanted, begun=bool(journal.loaded))
        self._series = digest(settings)[:6]
        self._outlines = outlines(self.tools, settings["--seed"], order.writes)
        self.writer = Writer(
            domain, self.examples, self.tools, settings["--seed"], self.writer_model.name
        )
        for outcome in journalled_outcomes(journal):
            kept = outcome.task if outcome.dropped_by is None else None
            self._note(outcome, parse_task(kept, domain) if kept else None)

    def _most_drafts(self) -> int:
        usual = max(FEWEST_DRAFTS, DRAFTS_PER_TASK * self.order.count)
        return self.order.max_drafts or (
            usual if self.kept else min(usual, DRAFTS_BEFORE_ANY_IS_KEPT)
        )

    def _top_up(self) -> None:
        while len(self.kept) + len(self._under_way) < self.order.count:
            if self._begun >= self._most_drafts():
                return
            outline = next(self._outlines)
            self._begun += 1
            if outline.number not in self.outcomes:
                self._under_way.add(outline.number)
                self._queue(outline, {"agent": self.writer_model}, self._write)

    def _queue(
        self,
        outline: Outline,
        models: Mapping[Role, Model],
        step: Callable[[Outline, CallLog], Awaitable[None]],
    ) -> None:
        async def work(calls: CallLog) -> None:
            try:
                await step(outline, calls)
            except Dropped as dropped:
                self._decide(outline, calls, dropped.task, dropped)
            except ContextTooSmall as error:
                raise ModelError(str(error)) from None

        def make_way(error: Exception) -> None:
            """Another draft takes the place of one that the provider fails on."""
            self._under_way.discard(outline.number)

        task_id = self._task_id(outline)
        job_id = digest([task_id, [model.name for model in models.values()]])
        episode = self.domain.name, "draft", task_id, 0
        self.batch.add(BatchJob(job_id, models, episode, work, make_way))

    def _task_id(self, outline: Outline) -> str:
        return f"draft-{self._series}-{outline.number}"

    async def _write(self, outline: Outline, calls: CallLog) -> None:
        task = await self.writer.write(outline, self._task_id(outline), calls.askers()["agent"])
        filters.check_draft(self.guarded, task)
        self.duplicates.refuse_copy(task)
        self._queue(outline, self.players, partial(self._solve, task))

    async def _solve(self, task: Task, outline: Outline, calls: CallLog) -> None:
        await filters.solve(self.participants, task, calls)
        filters.refuse_changed_base(self.guarded)
        # Its twin may have been kept while this episode was played.
        self.duplicates.refuse_copy(task)
        self._decide(outline, calls, task)

    def _decide(
        self, outline: Outline, calls: CallLog, task: Task | None, dropped: Dropped | None = None
    ) -> None:
        reason = self.providers.client.redact(str(dropped))
        solved = not dropped or dropped.by == Filter.UNSOLVED
        outcome = Outcome(
            number=outline.number,
            writes=[step.name for step in outline.writes],
            dropped_by=dropped.by.value if dropped else None,
            reason=shortened(reason, _LONGEST_REASON) if dropped else None,
            solver=self.players["agent"].name if solved else None,
            task=dump_tasks([task], "jsonl") if task else None,
        )
        journal_outcome(calls, outcome)
        self._note(outcome, None if dropped else task)

    def _note(self, outcome: Outcome, kept: Task | None) -> None:
        self._under_way.discard(outcome.number)
        self.outcomes[outcome.number] = outcome
        if kept:
            self.kept[outcome.number] = kept
            self.duplicates.add(kept)

    def _status(self, progress: Progress) -> str:
        dropped = len(self.outcomes) - len(self.kept)
        return f"{len(self.kept):,} of {self.order.count:,} kept, {dropped:,} dropped"


def _settings(order: Order, limits: Mapping[str, str | None]) -> Settings:
    load_env(order.sweep)
    settings = overridden(endpoint_settings(read_sweep(order.sweep)) if order.sweep else {}, limits)
    if settings.ladder:
        raise UsageError("Drafting has no ladder: give --concurrency one number.")
    return settings


def _refuse_bad_order(order: Order, domain: Domain, folder: Folder) -> None:
    syntax_of(order.out)
    if folder.path.is_dir():
        refuse_existing(order.out, "move it away to go on from its drafts, or choose another --out")
    refuse_existing(order.out)
    if not 1 <= order.count <= MOST_TASKS:
        raise UsageError(f"--draft {order.count} is out of range: give 1 to {MOST_TASKS:,}.")
    if not 0 <= (order.writes or 0) <= MOST_WRITES:
        raise UsageError(f"--writes {order.writes} is out of range: give 0 to {MOST_WRITES}.")
    if order.max_drafts is not None and order.max_drafts < order.count:
        raise UsageError(
            f"--max-drafts {order.max_drafts} cannot give {order.count:,} tasks: raise it, or "
            "lower --draft."
        )
    if domain.retrieval:
        raise UsageError(
            f"Tasks cannot be drafted for {domain.name}, whose rules are in documents that the "
            "writer is not shown: write them in a task file."
        )


def _refuse_bad_tools(domain: Domain, tasks: Sequence[Task], source: str | None) -> None:
    """`check` would refuse any task file for these, so nothing is spent on one."""
    for finding in check(domain, tasks, source=source).findings:
        if finding.task_id is None:
            raise UsageError(
                f"{domain.name} fails `tausweep check` whatever its tasks are "
                f"({finding.message}): fix that first."
            )


def _log_line(outcome: Outcome) -> str:
    return json.dumps(outcome._asdict() | {"task": json.loads(outcome.task or "null")}) + "\n"
