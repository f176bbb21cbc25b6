"""Flags, or the keywords of `tausweep.run`, override a sweep file or a stored run's settings."""

import os
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any

from tausweep.config.options import LISTS, OPTIONS
from tausweep.config.settings import AgentSettings, Settings, as_list
from tausweep.config.sweep_file import anchored
from tausweep.config.validation import Place, dotted, hint, validated
from tausweep.episode.strategies.registry import BASELINES
from tausweep.errors import UsageError
from tausweep.messages import Json
from tausweep.world.domain import Domain

_PLAIN = (Settings.model_fields.keys() & OPTIONS) - {"judge"}
_OF_AGENTS = [
    name for name in OPTIONS if name in AgentSettings.model_fields and name not in {*LISTS, *_PLAIN}
]


def refuse_unknown(options: Mapping[str, Any], known: Collection[str]) -> None:
    if unknown := [name for name in options if name not in known]:
        raise UsageError(f"{unknown[0]} is not an option: {hint(unknown[0], known)}.")


def overridden(base: Json, options: Mapping[str, Any], *, extend: bool = False) -> Settings:
    """With `extend`, as on `resume`, domains and agents are added to those of `base`."""
    refuse_unknown(options, OPTIONS)
    given = {name: value for name, value in options.items() if value is not None}
    for name, value in given.items():
        # A filter that matched nothing must not stand for the default, which is often everything.
        if isinstance(value, list | tuple | str) and not value:
            raise UsageError(f"{_flag(name)} is empty: give it a value, or leave it out.")
    merged = _checked(base).model_dump(exclude_unset=True)
    tables = [table for key in ("domains", "agents", "customers") for table in merged.get(key, ())]
    for name in _PLAIN & given.keys():
        # A flag also overrules what a single domain, model or endpoint says.
        for table in (*tables, merged.get("judge") or {}, *merged.get("endpoints", {}).values()):
            if name != "price_per_hour":  # That flag leaves the customer's server as it is.
                table.pop(name, None)
        merged[name] = given[name]
    for name, key in LISTS.items():
        if name in given and key not in ("agents", "customers", "tags"):
            kept = merged.get(key, Settings.model_fields[key].default) if extend else []
            merged[key] = _distinct([*kept, *_picked(merged.get(key, ()), given[name])])
    if "tag" in given:
        merged["tags"] = merged.get("tags", {}) | _checked({"tags": given["tag"]}).tags
    merged["agents"] = _agents(merged.get("agents", []), given, extend)
    merged["customers"] = _crossed(
        merged.get("customers", []), given.get("user_model"), given.get("user")
    )
    if "judge" in given:
        merged["judge"] = {**(merged.get("judge") or {}), **_table(given["judge"])}
    return anchored(_checked(merged), Path.cwd())


def _flag(name: str) -> str:
    return f"--{name.replace('_', '-')}"


def _checked(settings: Json) -> Settings:
    def flag(place: Place) -> str:
        name = str(place[-1] if place[-1] in _OF_AGENTS else place[0])
        return _flag(name) if name in OPTIONS else dotted(place)

    return validated(settings, flag)


def _agents(listed: list[Json], given: Json, extend: bool) -> list[Json]:
    models, strategies = given.get("model"), given.get("agent")
    if extend and models and not strategies:
        # A new model is tried with each strategy that the run already has.
        ways = (each.get("strategy", "tool-calling") for each in listed)
        strategies = [way for way in dict.fromkeys(ways) if way not in BASELINES]
        known = {each.get(key) for each in listed for key in ("label", "model")}
        models = [m for m in as_list(models) if not isinstance(m, str) or m not in known]
        added = _crossed([], models, strategies) if models else []
        # It also takes the parameters that all the others have in common.
        modelled = [each for each in listed if each.get("model")]
        shared = {name: {each.get(name) for each in modelled} for name in _OF_AGENTS}
        common = {name: values.pop() for name, values in shared.items() if len(values) == 1}
        agents = listed + [{k: v for k, v in common.items() if v is not None} | a for a in added]
    else:
        agents = _crossed(listed, models, strategies)
        agents = listed + [each for each in agents if each not in listed] if extend else agents
    if "policy" in given and not extend:
        agents = [{k: v for k, v in each.items() if k != "policy"} for each in agents]
    for name in set(_OF_AGENTS) & set(given):
        agents = [{**each, name: given[name]} for each in agents]
    return agents


def _crossed(listed: list[Json], models: Any, strategies: Any) -> list[Json]:
    """Pair each model with each strategy. A model that the file describes keeps its parameters."""
    if models:
        chosen = []
        for model in map(_table, as_list(models)):
            name = model.get("model") if len(model) == 1 else None
            described = [
                each for each in listed if name and name in (each.get("label"), each.get("model"))
            ]
            chosen += described or [model]
        listed = chosen
    if not strategies:
        return listed
    return _distinct(
        [_with_strategy(each, way) for each in listed or [{}] for way in as_list(strategies)]
    )


def _with_strategy(table: Json, strategy: str) -> Json:
    if strategy == table.get("strategy", "tool-calling"):
        return table
    if strategy in BASELINES:
        return {"strategy": strategy}
    label = {"label": f"{table['label']}+{strategy}"} if "label" in table else {}
    return {**table, "strategy": strategy, **label}


def _picked(listed: Any, names: Any) -> list[Any]:
    """A domain that the file describes keeps its split and tasks."""
    described = {each["name"]: each for each in listed if isinstance(each, dict)}
    return [described.get(name, name) if isinstance(name, str) else name for name in as_list(names)]


def _table(model: Any) -> Json:
    return dict(model) if isinstance(model, Mapping) else {"model": model}


def _distinct(items: list[Any]) -> list[Any]:
    return [item for at, item in enumerate(items) if item not in items[:at]]


def by_name(options: Mapping[str, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
    """Settings are plain data, so objects are set aside under names that stand for them."""
    objects: dict[str, Any] = {}

    def name(value: Any) -> Any:
        if isinstance(value, list | tuple | range):
            return [name(each) for each in value]
        if isinstance(value, os.PathLike):
            return os.fspath(value)
        if isinstance(value, Domain):
            key = value.name
        elif callable(value):
            key = f"{value.__module__}:{getattr(value, '__name__', type(value).__name__)}"
        else:
            return value
        if objects.setdefault(key, value) is not value:
            raise UsageError(f"Two different objects are both called {key}: rename one.")
        return key

    return {option: name(value) for option, value in options.items()}, objects
