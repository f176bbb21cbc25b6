"""A sweep: its settings, its plan and its folder, checked and ready to launch."""

import secrets
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import Any

from tausweep.config.overrides import overridden
from tausweep.config.settings import Settings
from tausweep.config.sweep_file import load_env, read_sweep
from tausweep.errors import UsageError
from tausweep.messages import Json
from tausweep.plan.cost.rates import record_rates
from tausweep.plan.ignored import refuse_misplaced, warn_of_unused
from tausweep.plan.ladder import refuse_short
from tausweep.plan.planner import PlannedSetup, make_plan
from tausweep.plan.providers import Providers
from tausweep.plan.resolve import Objects
from tausweep.plan.resume import check_compatible
from tausweep.store.moved import relocated
from tausweep.store.reader import Run, load_run
from tausweep.store.record import Record
from tausweep.store.writer import check_is_free, free_path, now
from tausweep.text import choose
from tausweep.version import __version__


@dataclass
class Sweep:
    settings: Settings
    providers: Providers
    plan: list[PlannedSetup]
    objects: Objects
    path: Path
    record: Record
    earlier: Record | None = None
    """The record as it was found, when a run is resumed."""

    @classmethod
    def new(
        cls,
        file: Path | None,
        options: Mapping[str, Any],
        objects: Objects | None = None,
        *,
        keyless: bool = False,
    ) -> "Sweep":
        load_env(file)
        settings = overridden(read_sweep(file) if file else {}, options)
        stamp = f"{datetime.now():%Y%m%d-%H%M%S}{f'-{file.stem}' if file else ''}"
        path = Path(settings.out).expanduser() if settings.out else free_path(Path("runs", stamp))
        if not keyless:
            check_is_free(path)
        record = Record(id=secrets.token_hex(8), version=__version__, created=now(), setups=[])
        record.sweep_file = str(file.resolve()) if file else None
        sweep = cls._planned(settings, options, objects or {}, path, record, keyless=keyless)
        refuse_short(settings.ladder, sweep.episodes, sweep.per_trial)
        return sweep

    @classmethod
    def resumed(
        cls,
        run: Run,
        file: Path | None,
        options: Mapping[str, Any],
        objects: Objects | None = None,
        drop: Sequence[str] = (),
        *,
        afresh: bool = False,
    ) -> "Sweep":
        """A sweep file replaces the stored settings; flags are laid over either.

        With `afresh`, the file and the flags mean just what they would for a new run.
        """
        record = run.record.model_copy(deep=True)
        if record.origin == "environment":
            raise UsageError(
                f"{run.location} holds an Environment's rollouts, so it cannot be resumed: play "
                "more into another folder."
            )
        if record.origin != "run":
            raise UsageError(
                f"{run.location} was made by `tausweep {record.origin}`, so it cannot be resumed: "
                "give that command again."
            )
        record.id = record.run_id
        stored: Json = {"settings": record.settings, "sweep_file": record.sweep_file}
        stored = relocated(stored, run, options.values())
        record.settings = stored["settings"]
        record.sweep_file = str(file.resolve()) if file else stored["sweep_file"]
        load_env(record.sweep_file)
        base = read_sweep(file) if file else {} if afresh else record.settings
        for label in drop:
            base = _without(label, base, run, record, objects or {})
        settings = overridden(base, options, extend=not afresh)
        return cls._planned(settings, options, objects or {}, run.path, record, run)

    @classmethod
    def _planned(
        cls,
        settings: Settings,
        options: Mapping[str, Any],
        objects: Objects,
        path: Path,
        record: Record,
        run: Run | None = None,
        keyless: bool = False,
    ) -> "Sweep":
        refuse_misplaced(settings, record.settings if run else None)
        providers = Providers(settings, keyless=keyless)
        plan = make_plan(settings, providers, objects, record.setups)
        if run:
            check_compatible(run, record.setups, plan)
        for planned in plan:
            for model in planned.models.values():
                where = f"[endpoints.{model.endpoint.name}.prices] in a sweep file"
                providers.check_price(
                    model, f"give it under {where} or as --price-per-hour, or set no budget"
                )
        warn_of_unused(settings, options, plan, record.settings if run else None)
        record.settings = settings.model_dump(mode="json", exclude_unset=True, exclude={"out"})
        record.setups = [planned.setup for planned in plan]
        record_rates(record, plan)
        return cls(settings, providers, plan, objects, path, record, run.record if run else None)

    @property
    def episodes(self) -> int:
        return sum(planned.setup.planned for planned in self.plan)

    @property
    def per_trial(self) -> int:
        return sum(len(planned.tasks) for planned in self.plan)

    @property
    def attended(self) -> bool:
        """A person plays the customer."""
        return any(planned.participants.customer == "human" for planned in self.plan)

    def reopened(self) -> Run:
        """The stored run, once its lock is held."""
        run = load_run(self.path)
        if run.record != self.earlier:
            raise UsageError(f"Another process has just written {self.path}: try again.")
        return run


def _without(label: str, settings: Json, run: Run, record: Record, objects: Objects) -> Json:
    """Take out an agent that has no scored episode, such as one whose model was misspelt."""
    label = choose("agent", label, dict.fromkeys(s.measured.label for s in record.setups))
    if label in run.read(["agent"])["agent"].unique().to_pylist():
        raise UsageError(f"{label} has scored episodes, so it cannot be dropped: start a new run.")
    stored = overridden(settings, {})
    plan = make_plan(stored, Providers(stored, keyless=True), objects, record.setups)
    record.setups = [setup for setup in record.setups if setup.measured.label != label]
    dropped = [planned.agent for planned in plan if planned.setup.measured.label == label]
    stored.agents = [agent for agent in stored.agents if agent not in dropped]
    return stored.model_dump(exclude_unset=True)
