"""`run.json` and `tasks/`: all that is needed to say what a run measured, and never a key."""

from typing import Any

from pydantic import BaseModel, ConfigDict
from xxhash import xxh3_64_hexdigest

from tausweep.messages import Json, Side

FORMAT = 1


class _Stored(BaseModel):
    # A later release may add fields without a new format, and they must survive a rewrite.
    model_config = ConfigDict(extra="allow", defer_build=True)


class RoleConfig(_Stored):
    """The agent, the customer or the judge, as far as it bears on what is measured."""

    strategy: str
    model: str | None = None
    """`provider/name`, as asked for. It is None for a role that calls no model."""
    api: str | None = None
    sent: Json = {}
    """The request's fields besides the conversation and tools, as they really went out."""
    tool_names: bool | None = None
    """Whether tool results carry their tool's name, where the endpoint overrides the edition."""
    code: str | None = None
    """A hash of the file that holds a user's own function."""
    give_up_on: str | None = None
    """The exceptions of a user's own agent that are scored 0."""


class SetupConfig(_Stored):
    """Every setting that changes what is measured. Its hash is the setup's id."""

    domain: str
    edition: str
    split: str
    label: str
    agent: RoleConfig
    user: RoleConfig
    judge: RoleConfig | None = None
    policy: str = "published"
    persona: str | None = None
    seed: int = 0
    rules: Json
    hashes: dict[str, str]
    """Hashes of `policy`, `database`, `tools`, `prompts` and the split's `tasks`."""
    retrieval: Json | None = None
    """Where the domain has one: its `name`, `options`, `label`, a hash of the `documents`, and the
    `model` and `sent` of any `embedder` and `reranker`."""
    disguise: int | None = None
    """The seed of the twin that was played in place of the domain."""

    @property
    def played(self) -> tuple[str, str]:
        """The domain and split as `tausweep mock` is told them. A twin is DOMAIN~SEED."""
        return self.domain + ("" if self.disguise is None else f"~{self.disguise}"), self.split

    @property
    def roles(self) -> dict[str, RoleConfig]:
        judged = {"judge": self.judge} if self.judge else {}
        return {"agent": self.agent, "user": self.user, **judged}


class TwinOf(_Stored):
    """What a twin was made from, by which it is paired with a run that has no disguise."""

    hashes: dict[str, str]
    """Those of the plain domain's `database` and `tools`."""
    tasks: dict[str, str]
    """Each task's hash before it was disguised."""
    left_out: dict[str, str] = {}
    """For each task that was asked for and cannot be disguised safely, the reason."""


class EarlyStop(_Stored):
    """`nightly --detect` knew a setup's answer before its last trial."""

    planned_trials: int
    reason: str


class Setup(_Stored):
    """One group of a report, and the episodes planned for it: `task_ids` × `trials`."""

    id: str
    measured: SetupConfig
    task_ids: list[str]
    trials: int
    tasks_file: str
    """A `TaskSet`, by its path in the run folder."""
    prompts_file: str
    """A `Prompts`, by its path in the run folder."""
    provenance: Json = {}
    """The edition's repository, commit and data checksums."""
    reported_models: dict[str, list[str]] = {}
    """The model ids that the provider's replies named, for agent, user and judge."""
    code: dict[str, dict[str, str]] = {}
    """The hash of each of the user's own source files by its name, for agent, user and domain.
    It is not in `measured`, so that the ids of earlier releases stay."""
    simulated: bool = False
    """Its models are those of `tausweep mock`."""
    request_version: int = 1
    """How its requests are encoded, which a resume keeps to."""
    early_stop: EarlyStop | None = None
    """If it stopped early, `trials` is cut to those that it ran, so it counts as complete."""
    twin_of: TwinOf | None = None

    @property
    def planned(self) -> int:
        return len(self.task_ids) * self.trials

    @property
    def most_trials(self) -> int:
        return self.early_stop.planned_trials if self.early_stop else self.trials


class LadderStep(_Stored):
    """A launch's time at one step of a ladder. Times are seconds since the epoch."""

    step: int
    concurrency: int
    started: float
    settled: float | None = None
    """The step is measured from here. It is None if the step had too few episodes to settle."""
    ended: float


class LaunchRecord(_Stored):
    """One `run` or `resume`. Times are ISO 8601, in UTC."""

    version: str
    started: str
    ended: str | None = None
    stopped: list[str] = []
    """Why it ended early, if it did: a sentence per cause."""
    concurrency: int | None = None
    """The concurrency that was given, or None where it was automatic or a ladder."""
    ladder: list[LadderStep] = []
    peaks: dict[str, int] = {}
    """Each endpoint's concurrency past which automatic concurrency found no gain."""
    peak_in_flight: int = 0
    workers: int = 1
    cpu_seconds: float = 0.0
    endpoints: dict[str, Json] = {}
    """Each endpoint's `urls`, `rpm` and `tpm` as given, `learned` limits, `timeout`, `attempts`."""


class Rates(_Stored):
    """Dollars per million tokens or requests. Of those that apply to a call, the last counts."""

    since: float = 0
    """They apply from this time, in seconds since the epoch."""
    from_second: float = 0
    """They apply from this second of each day, in UTC."""
    above: int = -1
    """They apply to a request of more input tokens than this."""
    input: float
    cached: float
    cache_write: float
    cache_write_long: float
    output: float
    reasoning: float
    request: float


class PriceList(_Stored):
    """One model's rates on one tier. It has none where the tier's price is unknown."""

    tier: str
    source: str | None = None
    """`provider/id` in genai-prices, or the key in the endpoint's own `prices`."""
    rates: list[Rates] = []


class Record(_Stored):
    """The whole of `run.json`."""

    format: int = FORMAT
    id: str | None = None
    version: str
    created: str
    origin: str = "run"
    """The command that made it: run, import or rescore."""
    notes: list[str] = []
    settings: Json = {}
    """The sweep's settings, from which `resume` goes on."""
    sweep_file: str | None = None
    """Where they came from, which is also where `resume` looks for a `.env`."""
    setups: list[Setup]
    launches: list[LaunchRecord] = []

    @property
    def run_id(self) -> str:
        """A run that stores no id, such as an earlier release's, gets the same one each time."""
        first = self.setups[0].id if self.setups else ""
        return self.id or xxh3_64_hexdigest(f"{self.created} {first}".encode())

    @property
    def tags(self) -> dict[str, str]:
        return dict(self.settings.get("tags") or {})

    rates: dict[str, list[PriceList]] = {}
    """The rates at which each launch billed each `provider/name`, and those of its other tiers."""


class StoredAction(_Stored):
    name: str
    arguments: Json
    by: Side = "agent"
    compare: list[str] | None = None
    write: bool = False
    error: bool = False
    """This reference action fails, and so adds nothing to the goal."""


class StoredTask(_Stored):
    id: str
    hash: str
    """A hash of the instruction, set-up and criteria."""
    instruction: str
    actions: list[StoredAction]
    outputs: list[str]
    setup: list[StoredAction] = []
    assertions: list[Json] = []
    judged: list[str] = []
    basis: list[str]
    writes: int
    """How many of its reference actions are writes, failing ones included."""
    noop_passes: bool
    """An agent that does nothing passes. False where that would rest on a judge."""
    goal: dict[str, dict[str, Any]]
    """`{table: {key: record}}`, where the goal differs from the domain's base data."""
    source: Json | None = None
    written_by_model: str | None = None


class TaskSet(_Stored):
    """The tasks that a setup runs, and each side's tool schemas."""

    domain: str
    split: str
    tools: list[Json]
    user_tools: list[Json] = []
    tasks: list[StoredTask]
    published_ids: list[str] = []
    """In a twin, the ids and emails that were replaced. An agent that uses one remembers it."""


class Prompts(_Stored):
    """What a setup's models were told."""

    policy: str
    agent_system: str
    """The agent's system prompt; for few-shot, without the examples that each episode samples."""
    templates: dict[str, str]
    persona: str | None = None
