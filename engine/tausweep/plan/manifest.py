"""A setup's part of the run manifest: what was measured, and the files that explain it."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field
from functools import cached_property
from pathlib import Path

from pydantic import BaseModel

from tausweep.catalog.user_code import user_errors
from tausweep.episode.strategies.registry import Participants
from tausweep.episode.strategies.scripted import score_script
from tausweep.messages import RETRIEVAL, Json
from tausweep.plan import fingerprint
from tausweep.store.record import (
    Prompts,
    RoleConfig,
    Setup,
    SetupConfig,
    StoredAction,
    StoredTask,
    TaskSet,
    TwinOf,
)
from tausweep.world.disguise import Applied
from tausweep.world.domain import Domain
from tausweep.world.prompts import DEFAULT_PROMPTS
from tausweep.world.retrieval import Retrieval
from tausweep.world.task import Action, Task


@dataclass(eq=False)
class Selection:
    """The tasks of one domain that a sweep runs, out of a `split` that holds `everything`."""

    domain: Domain
    split: str
    everything: Sequence[Task]
    tasks: Sequence[Task]
    file: Path | None = None
    """The file that the domain was loaded from."""
    plain: "Selection | None" = None
    """For a twin, what it was made from. `everything` is then the plain domain's too."""
    left_out: Mapping[str, str] = field(default_factory=dict)

    @cached_property
    def twin_of(self) -> TwinOf | None:
        if self.plain is None:
            return None
        return TwinOf(
            hashes={name: self.plain.hashes[name] for name in ("database", "tools")},
            tasks={task.id: fingerprint.task_hash(task) for task in self.plain.tasks},
            left_out=dict(self.left_out),
        )

    @cached_property
    def hashes(self) -> dict[str, str]:
        return fingerprint.data_hashes(self.domain, self.everything)

    @cached_property
    def suite(self) -> TaskSet:
        disguise = self.domain.disguise
        return TaskSet(
            domain=self.domain.name,
            split=self.split,
            tools=list(self.domain.schemas["agent"]),
            user_tools=list(self.domain.schemas["user"]),
            tasks=[self._stored(task) for task in self.tasks],
            published_ids=list(disguise.published_ids) if isinstance(disguise, Applied) else [],
        )

    def _stored(self, task: Task) -> StoredTask:
        domain = self.domain
        with user_errors(f"Task {task.id} of {domain.name}"):
            goal = domain.goal(task)
            idle = score_script(domain, task, (), ())
        played = zip(task.actions, goal.results, strict=True)
        return StoredTask(
            id=task.id,
            hash=fingerprint.task_hash(task),
            instruction=task.instruction,
            actions=[_action(each, write=did.write, error=did.error) for each, did in played],
            outputs=list(task.outputs),
            setup=[_action(each) for each in task.setup],
            assertions=[asdict(each) for each in task.assertions],
            judged=list(task.judged),
            basis=list(task.basis),
            writes=sum(result.write for result in goal.results),
            noop_passes=idle.reward == 1 and not task.needs_judge,
            goal=goal.world.changes(),
            source=None if task.source is None else dict(task.source),
            written_by_model=task.written_by_model,
        )


def _action(action: Action, **outcome: bool) -> StoredAction:
    compare = None if action.compare is None else list(action.compare)
    arguments = dict(action.arguments)
    return StoredAction(
        name=action.name, arguments=arguments, by=action.by, compare=compare, **outcome
    )


def _retrieval(retrieval: Retrieval, roles: Mapping[str, RoleConfig]) -> Json:
    found: Json = {name: getattr(retrieval, name) for name in ("name", "options", "documents")}
    unusual = dict(retrieval.options)
    for role in (role for role in RETRIEVAL if role in roles):
        found[role] = roles[role].model_dump(include={"model", "sent"})
        if roles[role].model != retrieval.models[role]["model"]:
            unusual[role] = roles[role].model
    label = " ".join([retrieval.name, *(f"{key}={value}" for key, value in unusual.items())])
    return found | {"label": label}


def describe(
    selection: Selection,
    participants: Participants,
    roles: Mapping[str, RoleConfig],
    *,
    label: str,
    trials: int,
    policy: str = "published",
    persona: str | None = None,
    seed: int = 0,
    references: Sequence[str | None] = (None, None),
) -> tuple[Setup, dict[str, BaseModel]]:
    """The setup, and the files under `tasks/` that it names. `roles` are agent, user, judge.

    `references` are the agent's and the customer's strategies, as the settings name them.
    """
    domain = selection.domain
    templates = {**DEFAULT_PROMPTS, **domain.prompts}
    prompts = Prompts(
        policy=participants.policy,
        agent_system=participants.agent_system.text,
        templates={name: templates[name] for name in participants.prompt_names()},
        persona=participants.persona,
    )
    measured = SetupConfig(
        domain=domain.name,
        edition=domain.rules.edition,
        split=selection.split,
        label=label,
        agent=roles["agent"],
        user=roles["user"],
        judge=roles.get("judge"),
        policy=policy,
        persona=persona,
        seed=seed,
        rules=fingerprint.recorded_rules(domain.rules),
        retrieval=_retrieval(domain.retrieval, roles) if domain.retrieval else None,
        disguise=domain.disguise.seed if isinstance(domain.disguise, Applied) else None,
        hashes={
            "policy": fingerprint.digest(participants.policy),
            "prompts": fingerprint.prompts_hash(prompts, participants.examples),
            **selection.hashes,
        },
    )
    task_ids = [task.id for task in selection.tasks]
    code = {
        "agent": fingerprint.strategy_code(participants.agent, references[0]),
        "user": fingerprint.strategy_code(participants.customer, references[1]),
        "domain": fingerprint.domain_code((selection.plain or selection).domain, selection.file),
    }
    setup = Setup(
        id=fingerprint.setup_id(measured),
        measured=measured,
        task_ids=task_ids,
        trials=trials,
        tasks_file=fingerprint.tasks_file(measured, task_ids),
        prompts_file=fingerprint.prompts_file(prompts),
        provenance=dict(domain.provenance),
        code={role: files for role, files in code.items() if files},
        twin_of=selection.twin_of,
    )
    return setup, {setup.tasks_file: selection.suite, setup.prompts_file: prompts}
