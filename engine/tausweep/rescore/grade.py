"""This module grades a run's conversations under other tasks or another judge, into a new run."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, suppress
from dataclasses import asdict, dataclass
from functools import partial
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from tausweep.episode.conversation import Conversation
from tausweep.episode.judge import judge as ask_judge
from tausweep.episode.playback import Diverged
from tausweep.episode.reward import Check, score
from tausweep.errors import UsageError
from tausweep.messages import Call, Json
from tausweep.plan.fingerprint import digest, episode_id
from tausweep.replay import stored
from tausweep.replay.history import SYSTEMS, SYSTEMS_FILE
from tausweep.rescore.plan import NO_JUDGE, SetupRescoring, TaskChanges, make_plan, of_domain
from tausweep.rescore.rows import conversation_of, merged, standing_verdicts
from tausweep.runner.batch import Batch, BatchJob, providers_for
from tausweep.runner.job.attempt import error_kind
from tausweep.runner.job.call_log import CallLog
from tausweep.runner.job.rows import make_row
from tausweep.runner.process.signals import run_with_signals
from tausweep.runner.progress import Progress
from tausweep.store.parts import write_table
from tausweep.store.reader import Run, is_url, load_run
from tausweep.store.record import LaunchRecord, Record, Setup
from tausweep.store.writer import RunWriter, check_is_free, error_entry, free_path, now
from tausweep.version import __version__

_TOTALS = ("reward", "priced_cost", "unpriced_requests")


@dataclass
class RescoreResult:
    run: str
    source: str
    tasks: TaskChanges
    complete: bool = False
    episodes: int = 0
    now_pass: int = 0
    now_fail: int = 0
    judge_requests: int = 0
    """These are the requests that the judge answered in this launch."""
    judge_cost: float | None = 0.0
    causes: Sequence[str] = ()
    interrupted: bool = False


class Rescore:
    """Making one spends and writes nothing. Running it again continues where it stopped."""

    def __init__(
        self,
        source: Run,
        *,
        tasks: Path | None,
        judge: str | None,
        domain: str | None,
        out: Path | None,
        limits: Mapping[str, str | None],
    ) -> None:
        if judge and judge.lower() == NO_JUDGE:
            judge = NO_JUDGE
        self.source, self.providers = source, providers_for(source, limits)
        groups = of_domain(stored.scored_groups(source), domain, tasks)
        self.rescorings, changes = make_plan(groups, tasks, judge, self.providers)
        first = next(iter(self.rescorings.values()))
        # The recipe leaves out setups and trials, which grow when the source is resumed.
        self.recipe = digest(
            [source.record.created, first.source.setup.id, first.setup.id, judge, domain]
        )
        self.path = out.expanduser() if out else self._default_path()
        self.record = self._new_record(tasks, judge, changes)
        self.result = RescoreResult(str(self.path), source.location, changes)
        self.done: set[str] = set()
        self._unplayable: list[str] = []
        self._earlier()

    def _default_path(self) -> Path:
        """The same command always gets the same path, and so finds its earlier work."""
        path = self.source.path
        path = path.resolve() if path.name in ("", "..") else path
        folder = Path("runs") if is_url(self.source.location) else path.parent
        return folder / f"{path.name}-rescored-{self.recipe[:8]}"

    def _new_record(self, tasks: Path | None, judge: str | None, changes: TaskChanges) -> Record:
        old = self.source.record
        settings = {name: value for name, value in old.settings.items() if name != "mirror"}
        if tasks:
            settings["tasks"] = str(tasks.expanduser().resolve())
        if judge and judge != (settings.get("judge") or {}).get("model"):
            settings["judge"] = {"model": judge}
        how = filter(None, (tasks and f"the tasks in {tasks.name}", judge and f"the judge {judge}"))
        note = f"Rescored from {self.source.location}, with {' and '.join(map(str, how))}."
        if aside := changes.set_aside:
            note += f" {aside:,} of its tasks are set aside."
        rescored = {"source": self.source.location, "recipe": self.recipe, **asdict(changes)}
        return Record.model_validate(
            {
                "version": __version__,
                "created": now(),
                "origin": "rescore",
                "notes": [*old.notes, note],
                "settings": settings,
                "sweep_file": old.sweep_file,
                "setups": [each.setup for each in self.rescorings.values()],
                "rates": old.rates,
                "rescored": rescored,
            }
        )

    def _earlier(self) -> Run | None:
        """Open the run that this same command wrote before, if there is one."""
        if not (self.path / "run.json").exists():
            check_is_free(self.path)
            return None
        run = load_run(self.path)
        same = getattr(run.record, "rescored", {}).get("recipe") == self.recipe
        if not same or {s.id for s in run.record.setups} - {s.id for s in self.record.setups}:
            raise UsageError(
                f"{self.path} already holds another run: choose another --out, such as "
                f"{free_path(self.path)}."
            )
        return run

    def run(self) -> RescoreResult:
        with closing(RunWriter(self.path, self.providers.client.redact)) as writer:
            progress = self._load_progress(writer)
            jobs = self._jobs(writer)
            batch = Batch(
                self.providers,
                writer.journal,
                jobs,
                progress=progress,
                requests_each=1,
                on_tick=writer.tick,
            )
            concurrency = self.providers.settings.fixed_concurrency
            launch = LaunchRecord(version=__version__, started=now(), concurrency=concurrency)
            self.record.launches.append(launch)
            files = {n: file for each in self.rescorings.values() for n, file in each.files.items()}
            try:
                writer.write_record(self.record, files)
                self._copy_system_prompts()
            except OSError as error:
                raise writer.unwritable(error) from None
            run_with_signals(batch)
            writer.drain()
            self._end(writer, batch, launch)
        return self.result

    def _copy_system_prompts(self) -> None:
        """An import keeps its system prompts by episode, and `export` needs them."""
        if (file := self.source.path / SYSTEMS_FILE).exists():
            keys = self._episodes(("episode_id", "setup", "task_id", "trial"))
            renamed = {row["episode_id"]: key for key, _, row in keys}
            rows = [
                row | {"episode_id": renamed[row["episode_id"]]}
                for row in pq.read_table(file, schema=SYSTEMS).to_pylist()
                if row["episode_id"] in renamed
            ]
            write_table(self.path, SYSTEMS_FILE, pa.Table.from_pylist(rows, SYSTEMS))

    def _load_progress(self, writer: RunWriter) -> Progress:
        """Count what earlier launches stored. What it cost beyond the source is the judge's."""
        progress, earlier = Progress(), self._earlier()
        if earlier is None:
            return progress
        self.record.created, self.record.launches = earlier.record.created, earlier.record.launches
        setups = {setup.id: setup for setup in self.record.setups}
        for old in earlier.record.setups:
            setups[old.id].reported_models = old.reported_models
            setups[old.id].simulated = old.simulated
        rows = stored.episodes(earlier, ("episode_id", *_TOTALS))
        totals = {key: values for key, *values in map(dict.values, rows)}
        for key, _, row in self._episodes(("setup", "task_id", "trial", *_TOTALS)):
            if key in totals:
                reward, cost, unpriced = totals[key]
                self._count(row, reward)
                progress.spent += cost - row["priced_cost"]
                progress.unpriced += unpriced - row["unpriced_requests"]
        self.done = set(totals)
        journal = writer.journal
        journal.release([key for key in totals if journal.loaded.pop(key, None)])
        return progress

    def _episodes(
        self, columns: Sequence[str] | None
    ) -> Iterator[tuple[str, SetupRescoring, Json]]:
        """Yield the source's rows that still apply, each with its id in the new run."""
        for row in stored.episodes(self.source, columns):
            rescoring = self.rescorings.get(row["setup"])
            if rescoring and row["task_id"] in rescoring.tasks:
                yield episode_id(rescoring.setup.id, row["task_id"], row["trial"]), rescoring, row

    def _jobs(self, writer: RunWriter) -> Iterator[BatchJob | None]:
        for key, rescoring, row in self._episodes(None):
            job = None
            if key not in self.done:
                failed = partial(_record_failure, writer, key, rescoring.setup, row)
                try:
                    conversation = conversation_of(rescoring, row)
                except Diverged as error:
                    failed(error)
                    self._unplayable.append(f"task {row['task_id']}: {error}")
                    continue
                keep = partial(self._keep, writer, rescoring, row, conversation)
                if rescoring.model and rescoring.needs_asking(row):
                    episode = row["domain"], row["split"], row["task_id"], row["trial"]
                    work = partial(_judge, conversation, keep)
                    job = BatchJob(key, {"judge": rescoring.model}, episode, work, failed)
                else:
                    keep(standing_verdicts(rescoring, row), [])
            yield job

    def _keep(
        self,
        writer: RunWriter,
        rescoring: SetupRescoring,
        old: Json,
        conversation: Conversation,
        verdicts: list[Check],
        calls: list[Call],
    ) -> None:
        setup, scored = rescoring.setup, score(conversation, verdicts)
        row = make_row(setup, old["trial"], conversation, scored, calls, started=0, duration=0)
        writer.store(merged(old, row))
        self._count(old, scored.reward)
        for name in filter(None, (call.reply.model for call in calls)):
            if name not in setup.reported_models.setdefault("judge", []):
                setup.reported_models["judge"].append(name)

    def _count(self, old: Json, reward: float) -> None:
        self.result.episodes += 1
        self.result.now_pass += reward > old["reward"]
        self.result.now_fail += reward < old["reward"]

    def _end(self, writer: RunWriter, batch: Batch, launch: LaunchRecord) -> None:
        result, client = self.result, self.providers.client
        result.episodes -= writer.unstored
        planned = sum(setup.planned for setup in self.record.setups)
        result.complete = result.episodes == planned
        result.judge_requests, result.judge_cost = batch.progress.requests, batch.progress.cost
        result.interrupted = bool(batch.interruptions)
        if not result.complete:
            result.causes = launch.stopped = self._causes(writer, batch)
        launch.ended, launch.peak_in_flight = now(), batch.scheduler.status().peak_in_flight
        launch.endpoints = client.describe()
        for each in self.rescorings.values():
            if each.model and each.model.endpoint.name in client.simulated:
                each.setup.simulated = True
        # On a full disk, the record that is there already is enough to go on from.
        with suppress(OSError):
            writer.write_record(self.record)

    def _causes(self, writer: RunWriter, batch: Batch) -> list[str]:
        causes = batch.causes()
        if writer.failure and not batch.halted:
            causes.append(str(writer.unwritable(writer.failure)))
        if self._unplayable:
            causes.append(
                f"{len(self._unplayable):,} conversations no longer play as stored, such as in "
                f"{self._unplayable[0]}. `tausweep rescore` with no flag shows how they differ."
            )
        if not all(
            each.source.only(list(each.tasks)).complete for each in self.rescorings.values()
        ):
            causes.append(f"{self.source.location} is itself incomplete.")
        return causes


def _record_failure(writer: RunWriter, key: str, setup: Setup, row: Json, error: Exception) -> None:
    cause = {
        "kind": error_kind(error),
        "by": None if isinstance(error, Diverged) else "judge",
        "type": type(error).__name__,
        "error": str(error),
    }
    writer.record_error(error_entry(key, setup, row["task_id"], row["trial"], **cause))


async def _judge(conversation: Conversation, keep: partial[None], calls: CallLog) -> None:
    keep(await ask_judge(conversation, calls.askers()["judge"]), calls.made)
