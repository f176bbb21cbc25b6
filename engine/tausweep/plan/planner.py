"""The planner turns settings into setups, and checks each before anything is spent."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import product
from pathlib import Path
from typing import Any, NamedTuple

from pydantic import BaseModel

from tausweep.config.settings import (
    AgentSettings,
    CustomerSettings,
    ModelSettings,
    RetrievalSettings,
    Settings,
)
from tausweep.episode.strategies.registry import (
    AGENTS,
    BASELINES,
    CUSTOMERS,
    SCRIPTED,
    Participants,
)
from tausweep.errors import UsageError
from tausweep.messages import RETRIEVAL, Role
from tausweep.models.limits.rejections import ROLE_FLAGS
from tausweep.models.model import Model
from tausweep.models.providers.endpoint import REQUEST_VERSION
from tausweep.plan import resolve, retrieval
from tausweep.plan.manifest import Selection, describe
from tausweep.plan.providers import Providers
from tausweep.store.record import RoleConfig, Setup
from tausweep.text import role_name
from tausweep.world.rules import Rules
from tausweep.world.task import Task


@dataclass(eq=False)
class PlannedSetup:
    """A setup that is ready to play."""

    setup: Setup
    files: dict[str, BaseModel]
    participants: Participants
    tasks: Sequence[Task]
    models: dict[Role, Model]
    agent: AgentSettings
    stored: dict[str, int] = field(default_factory=dict)
    """Each task has a bit for every trial that an earlier launch scored."""
    _seeded: dict[int, dict[Role, Model]] = field(default_factory=dict)

    def models_for(self, trial: int) -> dict[Role, Model]:
        """The models, with the trial's seed where the edition sends one."""
        rules = self.participants.domain.rules
        if rules.seed is None:
            return self.models
        if trial not in self._seeded:
            seed = rules.trial_seed(trial)
            self._seeded.pop(trial - 8, None)
            self._seeded[trial] = {
                by: model if by in ("judge", *RETRIEVAL) else model.variant({}, seed=seed)
                for by, model in self.models.items()
            }
        return self._seeded[trial]


class Job(NamedTuple):
    planned: PlannedSetup
    task: Task
    trial: int


def jobs(planned: PlannedSetup) -> Iterator[Job]:
    """What is left to play, trial by trial, so that a run that stops early is balanced."""
    for trial in range(planned.setup.trials):
        for task in planned.tasks:
            if not planned.stored.get(task.id, 0) >> trial & 1:
                yield Job(planned, task, trial)


def make_plan(
    settings: Settings, providers: Providers, objects: resolve.Objects, stored: Sequence[Setup] = ()
) -> list[PlannedSetup]:
    """The agents of `stored` setups go on spelling their requests as they began."""
    if not settings.domains:
        raise UsageError("No domain is chosen: give --domain, such as hotel, airline or retail.")
    selections = [resolve.select(entry, settings, objects, stored) for entry in settings.domains]
    if not settings.agents:
        raise UsageError("No agent is chosen: give --model, such as openai/gpt-4o.")
    versions = {setup.measured.label: setup.request_version for setup in stored}
    planner = _Planner(settings, providers, objects, versions)
    plan: dict[str, PlannedSetup] = {}
    labelled: dict[tuple[str, ...], RoleConfig] = {}
    variants = retrieval.variants(selections, settings.retrievals)
    for (selection, entry), agent in product(variants, settings.agents):
        policies = [agent.policy] if agent.policy else settings.policies
        customers = settings.customers or [CustomerSettings()]
        for policy, customer, persona in product(policies, customers, settings.personas):
            planned = planner.plan(selection, entry, agent, policy, customer, persona)
            measured = planned.setup.measured
            name = (measured.domain, measured.split, measured.label)
            if labelled.setdefault(name, measured.agent) != measured.agent:
                raise UsageError(
                    f"Two agents are called {measured.label}: give each a label in a sweep file."
                )
            if plan.setdefault(planned.setup.id, planned).tasks != planned.tasks:
                raise UsageError(f"{measured.domain} is listed twice: merge its task_ids.")
    providers.check_tables()
    return list(plan.values())


@dataclass
class _Planner:
    settings: Settings
    providers: Providers
    objects: resolve.Objects
    request_versions: dict[str, int]

    def plan(
        self,
        selection: Selection,
        entry: RetrievalSettings,
        agent: AgentSettings,
        policy: str,
        customer: CustomerSettings,
        persona: str,
    ) -> PlannedSetup:
        domain = selection.domain
        agent_name, agent_strategy = self._agent(agent)
        baseline = agent_name in BASELINES
        user_name = user_strategy = SCRIPTED
        if customer.strategy or not baseline:
            chosen = customer.strategy or "llm"
            user_name, user_strategy = resolve.strategy("customer", chosen, CUSTOMERS, self.objects)
        if agent.model is None and agent_name in AGENTS and not baseline:
            raise UsageError(f"The {agent_name} agent has no model: give --model.")

        models: dict[Role, Model] = {}
        if agent.model and not baseline:
            models["agent"] = self.providers.model(agent, domain.rules.agent_params, domain.rules)
        if user_name not in (SCRIPTED, "human") and (
            model := self._customer(customer, domain.rules)
        ):
            models["user"] = model
        elif user_name in CUSTOMERS and user_name != "human":
            raise UsageError("The customer has no model: give --user-model.")
        if model := self._judge(selection, baseline):
            models["judge"] = model
        if not baseline:
            models |= retrieval.prepare(domain, entry, self.providers)

        policy_name, policy_text = resolve.policy(policy, domain)
        persona_name, persona_text = resolve.persona("none" if user_name == SCRIPTED else persona)
        uses_examples = agent_name in AGENTS and AGENTS[agent_name].uses_examples
        give_up_on = None if agent_name in AGENTS else agent.give_up_on
        participants = Participants(
            domain=domain,
            policy=policy_text,
            agent=agent_strategy,
            customer=user_strategy,
            persona=persona_text,
            examples=resolve.examples(agent.examples, domain) if uses_examples else (),
            judged="judge" in models,
            agent_has_model="agent" in models,
            agent_failures=give_up_on.split(",") if give_up_on else (),
        )
        label = self._label(agent, role_config(agent_name, models.get("agent")), policy_name)
        version = self.request_versions.get(label, REQUEST_VERSION)
        if version != REQUEST_VERSION:
            models = {
                by: Model(each.client, each.endpoint, replace(each.request, version=version))
                for by, each in models.items()
            }
        roles = {
            "agent": role_config(
                agent_name, models.get("agent"), resolve.code_hash(agent_strategy)
            ),
            "user": role_config(user_name, models.get("user"), resolve.code_hash(user_strategy)),
        }
        roles |= {by: role_config(by, models[by]) for by in ("judge", *RETRIEVAL) if by in models}
        roles["agent"].give_up_on = give_up_on
        setup, files = describe(
            selection,
            participants,
            roles,
            label=label,
            trials=self.settings.trials,
            policy=policy_name,
            persona=persona_name,
            seed=self.settings.seed or 0,
            references=(agent.strategy, customer.strategy),
        )
        setup.request_version = version
        return PlannedSetup(setup, files, participants, selection.tasks, models, agent)

    def _agent(self, agent: AgentSettings) -> tuple[str, Any]:
        if agent.strategy.lower().startswith(resolve.A2A):
            return resolve.remote_agent(agent.strategy, has_model=bool(agent.model))
        return resolve.strategy("agent", agent.strategy, AGENTS, self.objects)

    def _label(self, agent: AgentSettings, played: RoleConfig, policy: str) -> str:
        """Functions of one name are told apart by as much of their paths as it takes."""
        if agent.label or ":" not in agent.strategy or played.strategy.startswith(resolve.A2A):
            return _label(agent, played.model, played.strategy, policy)
        alike = (a for a in self.settings.agents if a.model == agent.model and not a.label)
        names = {each.strategy: _short_names(each.strategy) for each in alike}
        for name in names[agent.strategy]:
            label = _label(agent, played.model, name, policy)
            sharing = [strategy for strategy in names if name in names[strategy]]
            # A stored agent is listed first, and keeps its label when another joins it.
            stored = label in self.request_versions and sharing[0] == agent.strategy
            if stored or len(sharing) == 1:
                break
        return label

    def _customer(self, customer: CustomerSettings, rules: Rules) -> Model | None:
        if customer.model is None and customer.strategy and ":" in customer.strategy:
            return None
        return self._defaulted(customer, "user", rules)

    def _judge(self, selection: Selection, baseline: bool) -> Model | None:
        judge = self.settings.judge
        needed = any(task.needs_judge for task in selection.tasks)
        if not needed or (judge is None and baseline) or self.settings.judge_is_off:
            return None
        model = self._defaulted(judge or ModelSettings(), "judge", selection.domain.rules)
        if model is None:
            raise UsageError(f"Some tasks of {selection.domain.name} need a judge: give --judge.")
        return model

    def _defaulted(self, given: ModelSettings, role: str, rules: Rules) -> Model | None:
        """The edition's model unless one is given; else the first agent's, for all alike."""
        edition = rules.user_model if role == "user" else rules.judge_model
        params = rules.user_params if role == "user" else rules.judge_params
        if given.model:
            return self.providers.model(given, params, rules)
        name = edition or next((a.model for a in self.settings.agents if a.model), None)
        if name is None:
            return None
        try:
            return self.providers.model(given.model_copy(update={"model": name}), params, rules)
        except UsageError as error:
            who, flag = role_name(role), ROLE_FLAGS[role]
            raise UsageError(
                f"{str(error).rstrip('.')}, or replace the {who}, {name}, with {flag}."
            ) from None


def role_config(strategy: str, model: Model | None, code: str | None = None) -> RoleConfig:
    if model is None:
        return RoleConfig(strategy=strategy, code=code)
    return RoleConfig(
        strategy=strategy,
        model=model.name,
        api=model.wire.api,
        sent=model.wire.sent,
        tool_names=model.endpoint.tool_names,
        code=code,
    )


def _short_names(strategy: str) -> list[str]:
    """`agent`, then `v1.py:agent`, then `old/v1.py:agent`, and so on."""
    where, _, function = strategy.rpartition(":")
    parts = Path(where).parts
    return [function, *(f"{'/'.join(parts[-n:])}:{function}" for n in range(1, len(parts) + 1))]


def _label(agent: AgentSettings, model: str | None, strategy: str, policy: str) -> str:
    parts = [agent.label] if agent.label else [model, strategy]
    if policy != "published" and not (agent.label and agent.policy):
        parts.append(f"policy={policy}")
    return "+".join(part for part in parts if part and part != "tool-calling")
