"""These settings are the shape of a sweep file, and of `settings` in `run.json`."""

import json
import re
from typing import Annotated, Any, Literal, TypeVar

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, PlainSerializer

from tausweep.messages import Json
from tausweep.models.providers.endpoint import Api, provider_name
from tausweep.secret_patterns import SECRET_NAME

MOST_TRIALS = 100_000
_SECONDS = {"": 1, "s": 1, "m": 60, "h": 3600, "d": 86400}


def _seconds(value: Any) -> Any:
    if not isinstance(value, str):
        return value
    text = "".join(value.lower().split())
    if not re.fullmatch(r"(\d+(\.\d+)?[smhd])+|\d+(\.\d+)?", text):
        raise ValueError("should be seconds, or a time such as 90m or 1h30m")
    return sum(float(n) * _SECONDS[unit] for n, unit in re.findall(r"([\d.]+)([smhd]?)", text))


def as_list(value: Any) -> list[Any]:
    return list(value) if isinstance(value, list | tuple) else [value]


def _ids(value: Any) -> Any:
    """Ids come as a list, or as text with commas. Even numbers become strings."""
    items = value.split(",") if isinstance(value, str) else as_list(value)
    ids = [str(item).strip() if isinstance(item, int | str) else item for item in items]
    return list(dict.fromkeys(filter(None, ids))) if all(isinstance(i, str) for i in ids) else ids


def _tags(value: Any) -> Any:
    """Tags are a table, or KEY=VALUE texts. A number, such as a pull request's, becomes text."""
    if isinstance(value, dict):
        return {key: str(each) if type(each) is int else each for key, each in value.items()}
    pairs = [str(each).partition("=") for each in as_list(value)]
    for key, equals, rest in pairs:
        if not (key.strip() and equals):
            raise ValueError(f"give a tag as KEY=VALUE, and not as {key + equals + rest!r}")
    return {key.strip(): rest for key, _, rest in pairs}


def _named(key: str) -> BeforeValidator:
    """A bare string stands for a table with that one key."""
    return BeforeValidator(lambda value: {key: value} if isinstance(value, str) else value)


def _class_names(value: Any) -> str:
    """A module before a name is dropped."""
    listed = ",".join(map(str, as_list(value)))
    names = {name.rpartition(".")[2] for name in listed.replace(",", " ").split()}
    if not (names and all(map(str.isidentifier, names))):
        raise ValueError("must be the names of exception classes, such as MaxTurnsExceeded")
    return ",".join(sorted(names))


def _folded(value: Any) -> Any:
    return value.strip().lower() if isinstance(value, str) else value


def _removable(value: Any) -> Any:
    """`none` undoes what a sweep file or an earlier launch set."""
    if isinstance(value, str):
        return None if _folded(value) == "none" else value.strip()
    return value


def _steps(value: Any) -> Any:
    """Several concurrencies are a ladder. They are given as a list, or as text with commas."""
    steps = value.split(",") if isinstance(value, str) else as_list(value)
    if any(re.fullmatch(r"0\d\d", str(step)) for step in steps[1:]):
        raise ValueError("has commas between a ladder's steps, so write a thousand as 1000")
    return steps


def _dollars(value: Any) -> Any:
    return value.removeprefix("$") if isinstance(value, str) else value


def _no_keys(fields: Json) -> Json:
    for name, value in fields.items():
        if isinstance(value, dict):
            _no_keys(value)
        elif SECRET_NAME.search(name) and isinstance(value, str):
            raise ValueError(
                f"holds {name}, which would be stored with the run: keep the key in a variable, "
                "and name that in the endpoint's key_env"
            )
    return fields


def _no_header_keys(headers: dict[str, str]) -> dict[str, str]:
    for name, value in headers.items():
        if SECRET_NAME.search(name.strip()) and "${" not in value:
            raise ValueError(
                f"spells out {name}, which would be stored with the run: write ${{VARIABLE}} in "
                "place of the secret"
            )
    return headers


def _no_password(url: str) -> str:
    if "@" in url or "?" in url:
        raise ValueError(
            "holds a password or query, which would be stored with the run: use key_env, a "
            "header, or the HTTPS_PROXY variable"
        )
    return url


def _not_boolean(value: Any) -> Any:
    if isinstance(value, bool):
        raise ValueError("should be a number")
    return value


def _as_json(fields: Json) -> Json:
    try:
        json.dumps(fields, allow_nan=False)
    except RecursionError:
        raise ValueError("nests too deeply") from None
    except (TypeError, ValueError):
        raise ValueError("holds a value that JSON cannot store, such as nan or a date") from None
    return fields


def _by_provider_name(tables: Any) -> Any:
    if not isinstance(tables, dict):
        return tables
    folded = {provider_name(str(name)): table for name, table in tables.items()}
    if len(folded) < len(tables):
        raise ValueError("has two tables for one endpoint: merge them")
    return folded


# Without this, a list of a million wrong entries would make a million errors.
_FAIL_FAST = Field(fail_fast=True)
_T = TypeVar("_T")
Several = Annotated[list[_T], _FAIL_FAST, BeforeValidator(as_list)]
Positive = Annotated[float, Field(gt=0, allow_inf_nan=False), BeforeValidator(_not_boolean)]
Count = Annotated[int, Field(ge=1, lt=2**63), BeforeValidator(_not_boolean)]
Concurrency = Annotated[
    list[Count],
    _FAIL_FAST,
    Field(min_length=1),
    BeforeValidator(_steps),
    PlainSerializer(lambda steps: steps[0] if len(steps) == 1 else steps),
]
Duration = Annotated[Positive, BeforeValidator(_seconds)]
Name = Annotated[str, Field(min_length=1)]
Names = Annotated[Several[Name], Field(min_length=1)]
TaskIds = Annotated[list[str], _FAIL_FAST, BeforeValidator(_ids), Field(min_length=1)]
Url = Annotated[str, AfterValidator(_no_password)]
NonNegative = Annotated[float, Field(ge=0, allow_inf_nan=False)]
TierName = Annotated[Name, BeforeValidator(_folded)]
PerHour = Annotated[NonNegative, BeforeValidator(_dollars), BeforeValidator(_not_boolean)]
WireName = Annotated[Api, BeforeValidator(_folded)]
Temperature = Annotated[NonNegative | Literal["default"], BeforeValidator(_folded)]
Share = Annotated[
    Annotated[NonNegative, Field(le=1)] | Literal["default"], BeforeValidator(_folded)
]


class SettingsTable(BaseModel):
    model_config = ConfigDict(extra="forbid", str_strip_whitespace=True, defer_build=True)


class Prices(SettingsTable):
    """Prices are in dollars per million tokens."""

    input: NonNegative
    output: NonNegative
    cached: NonNegative | None = None
    cache_write: NonNegative | None = None


class EndpointSettings(SettingsTable):
    preset: Name | None = None
    base_url: Several[Url] | None = None
    key_env: Name | None = None
    region: Name | None = None
    project: Name | None = None
    scope: Name | None = None
    headers: Annotated[dict[str, str], AfterValidator(_no_header_keys)] | None = None
    api: WireName | None = None
    cache: bool | None = None
    tool_names: bool | None = None
    anthropic_version: Name | None = None
    proxy: Url | None = None
    ca_file: Name | None = None
    rpm: Positive | None = None
    tpm: Positive | None = None
    quota: Annotated[Literal["shared", "per-model"], BeforeValidator(_folded)] | None = None
    concurrency: Count | None = None
    tier: TierName | None = None
    stream: bool | None = None
    timeout: Duration | None = None
    attempts: Count | None = None
    patience: Duration | None = None
    prices: dict[str, Prices] | None = None
    price_per_hour: PerHour | None = None


class ModelSettings(SettingsTable):
    """`"default"` for a sampling parameter sends none, and so leaves it to the provider."""

    model: Name | None = None
    temperature: Temperature | None = None
    top_p: Share | None = None
    max_tokens: Count | None = None
    reasoning_effort: Annotated[Name, BeforeValidator(_folded)] | None = None
    parallel_tool_calls: bool | None = None
    api: WireName | None = None
    tier: TierName | None = None
    extra: Annotated[Json, AfterValidator(_as_json), AfterValidator(_no_keys)] = {}


class AgentSettings(ModelSettings):
    label: Name | None = None
    strategy: Name = "tool-calling"
    policy: Name | None = None
    """It replaces the sweep's `policies` for this agent."""
    examples: Name | None = None
    """A JSON Lines file of few-shot examples, in place of the domain's."""
    give_up_on: Annotated[str, BeforeValidator(_class_names)] | None = None
    """The exceptions of a user's own agent that are scored 0, sorted and joined by commas."""
    keep: Annotated[Literal["prompts"], BeforeValidator(_folded)] | None = None


class CustomerSettings(ModelSettings):
    strategy: Name | None = None
    """None means `llm`, unless the agent is a baseline, whose customer is scripted."""


class RetrievalSettings(SettingsTable):
    """Any other key is an option of the configuration, which the domain checks."""

    model_config = ConfigDict(extra="allow")

    name: Name
    embedder: Annotated[ModelSettings, _named("model")] | None = None
    reranker: Annotated[ModelSettings, _named("model")] | None = None


class DomainSettings(SettingsTable):
    """What is not given here comes from the sweep."""

    name: Name
    split: Name | None = None
    task_ids: TaskIds | None = None
    num_tasks: Count | None = None
    tasks: Name | None = None


class Settings(SettingsTable):
    # What is measured: domains × agents × policies × customers × personas × trials.
    domains: Several[Annotated[DomainSettings, _named("name")]] = []
    agents: Several[Annotated[AgentSettings, _named("model")]] = []
    customers: Several[Annotated[CustomerSettings, _named("model")]] = []
    judge: Annotated[ModelSettings, _named("model")] | None = None
    policies: Names = ["published"]
    personas: Names = ["none"]
    retrievals: Annotated[
        Several[Annotated[RetrievalSettings, _named("name")]],
        Field(min_length=1, validate_default=True),
    ] = ["default"]  # type: ignore[list-item]
    trials: Annotated[Count, Field(le=MOST_TRIALS)] = 1
    split: Name | None = None
    task_ids: TaskIds | None = None
    num_tasks: Count | None = None
    tasks: Name | None = None
    seed: Annotated[int, Field(ge=0, lt=2**63)] | None = None
    disguise: Annotated[int, Field(ge=0, lt=2**63), BeforeValidator(_not_boolean)] | None = None
    max_steps: Count | None = None
    max_errors: Count | None = None

    # How it is run.
    endpoints: Annotated[dict[str, EndpointSettings], BeforeValidator(_by_provider_name)] = {}
    concurrency: Concurrency | None = None
    rpm: Positive | None = None
    tpm: Positive | None = None
    tier: TierName | None = None
    stream: bool | None = None
    timeout: Duration | None = None
    price_per_hour: PerHour | None = None
    budget: Annotated[Positive | None, BeforeValidator(_dollars), BeforeValidator(_removable)] = (
        None
    )
    deadline: Annotated[Duration | None, BeforeValidator(_removable)] = None
    workers: Count | None = None
    ray: Annotated[Name | None, BeforeValidator(_removable)] = None
    tags: Annotated[dict[Name, str], BeforeValidator(_tags)] = {}
    mirror: Annotated[Name | None, BeforeValidator(_removable)] = None
    out: Name | None = None

    @property
    def judge_is_off(self) -> bool:
        return self.judge is not None and _folded(self.judge.model) == "none"

    @property
    def ladder(self) -> list[int]:
        """The ladder's steps, or none if one concurrency or none is given."""
        return self.concurrency if self.concurrency and len(self.concurrency) > 1 else []

    @property
    def fixed_concurrency(self) -> int | None:
        return self.concurrency[0] if self.concurrency and not self.ladder else None
