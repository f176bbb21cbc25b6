"""Settings that are well formed, but would not do what they say."""

import sys
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from tausweep.config.settings import ModelSettings, Settings
from tausweep.errors import UsageError
from tausweep.messages import Json
from tausweep.plan.planner import PlannedSetup
from tausweep.text import printable

# LiteLLM and the vendors' SDKs act on these arguments themselves, and never send them.
_ENDPOINT_SETTINGS = {
    "base_url": ("base_url", "api_base", "azure_endpoint", "aws_bedrock_runtime_endpoint"),
    "attempts": ("num_retries", "max_retries", "retry_policy", "retry_strategy"),
    "timeout": ("timeout", "request_timeout", "stream_timeout", "force_timeout"),
    "headers": ("extra_headers", "default_headers", "headers", "organization"),
    "preset": ("custom_llm_provider",),
    "prices": ("input_cost_per_token", "output_cost_per_token"),
    "ca_file": ("ssl_verify",),
    "cache": ("cache_control_injection_points",),
    "concurrency": ("max_parallel_requests",),
    "rpm": ("rpm",),
    "tpm": ("tpm",),
}
_CLIENT_ARGUMENTS = {
    **{
        name: f"set {setting} under [endpoints.NAME] instead"
        for setting, names in _ENDPOINT_SETTINGS.items()
        for name in names
    },
    **dict.fromkeys(
        (
            *("drop_params", "additional_drop_params", "allowed_openai_params", "mock_response"),
            *("api_version", "deployment_id", "extra_query", "aws_region_name", "aws_profile_name"),
            *("vertex_project", "vertex_location", "vertex_credentials"),
        ),
        "remove it",
    ),
}


def refuse_misplaced(settings: Settings, stored: Json | None = None) -> None:
    """A run that was started with such a setting goes on with it, as it was `stored`."""
    allowed = set(_misplaced(Settings.model_validate(stored or {})))
    for problem in _misplaced(settings):
        if problem not in allowed:
            raise UsageError(problem)


def _misplaced(settings: Settings) -> Iterator[str]:
    files = [domain.tasks or settings.tasks for domain in settings.domains]
    for domain, file in zip(settings.domains, files, strict=True):
        # The sweep's split is in use while any domain has no file.
        if file and (split := domain.split or (all(files) and settings.split)):
            yield (
                f"A task file has no splits, so the split {split!r} would be ignored: give --split "
                "or --tasks, not both. --task-ids picks from a file."
            )
    for role, table in _model_tables(settings):
        where = f"The extra fields of {table.model or f'the {role}'}"
        for name, value in table.extra.items():
            if name in _CLIENT_ARGUMENTS:
                yield (
                    f"{where} hold {name}, which is an argument of LiteLLM and no field of a "
                    f"request: {_CLIENT_ARGUMENTS[name]}."
                )
            # Gemini's Chat API does read a field of this name.
            elif name == "extra_body" and not (isinstance(value, dict) and [*value] == ["google"]):
                field = next(iter(value), "NAME") if isinstance(value, dict) else "NAME"
                yield (
                    f"{where} hold extra_body, which the server would not unpack: move its fields "
                    f"up a level, as in extra = {{ {field} = … }}."
                )


def _model_tables(settings: Settings) -> Iterator[tuple[str, ModelSettings]]:
    yield from (("agent", agent) for agent in settings.agents)
    yield from (("customer", customer) for customer in settings.customers)
    if settings.judge:
        yield "judge", settings.judge


def warn_of_unused(
    settings: Settings,
    options: Mapping[str, Any],
    plan: Sequence[PlannedSetup],
    stored: Json | None,
) -> None:
    """These are not refused, since one sweep file serves many commands."""
    for warning in dict.fromkeys([*_unused(settings, options, plan), *_repriced(settings, stored)]):
        print(printable(warning), file=sys.stderr)


def _repriced(settings: Settings, stored: Json | None) -> Iterator[str]:
    def prices(of: Settings) -> Json:
        given = {name: (each.prices, each.price_per_hour) for name, each in of.endpoints.items()}
        return {name: each for name, each in given.items() if any(each)} | {"": of.price_per_hour}

    if stored is not None and prices(settings) != prices(Settings.model_validate(stored)):
        yield "The changed prices apply to new replies only: stored ones keep the cost they had."


def _unused(
    settings: Settings, options: Mapping[str, Any], plan: Sequence[PlannedSetup]
) -> Iterator[str]:
    def given(tables: Sequence[ModelSettings]) -> bool:
        return any(each.model_fields_set & ModelSettings.model_fields.keys() for each in tables)

    asked = {role for planned in plan for role in planned.models}
    if "agent" not in asked and (options.get("model") or given(settings.agents)):
        yield "The agent's model and parameters are not used: no agent here is given a model."
    if "user" not in asked and given(settings.customers):
        yield "The customer's model and parameters are not used: no customer here asks a model."
    if "judge" not in asked and settings.judge and not settings.judge_is_off:
        yield "The judge is not used: none of these tasks needs one."
    if {*map(str.lower, settings.personas)} != {"none"} and not any(
        p.participants.persona for p in plan
    ):
        yield "The persona is not used: a baseline's customer is scripted."
    if any(each.examples for each in settings.agents) and not any(
        p.participants.examples for p in plan
    ):
        yield "The examples are not used: only the few-shot agent reads them."
    if settings.policies != ["published"] and all(each.policy for each in settings.agents):
        yield "The sweep's policies are not used: every agent has its own."
    for role, table in _model_tables(settings):
        for name in sorted(table.model_fields_set & table.extra.keys()):
            yield f"The {role}'s {name} is not used: its extra fields set {name} too."
    for planned in plan:
        wanted, found = settings.num_tasks, len(planned.tasks)
        if wanted and found < wanted and not any(each.num_tasks for each in settings.domains):
            domain = planned.participants.domain.name
            yield f"--num-tasks is {wanted}, but {domain} has only {found} here."
