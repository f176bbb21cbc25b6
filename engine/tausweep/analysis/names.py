"""Short names that tell groups apart."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from pathlib import Path

from tausweep.analysis.tables.groups import Group
from tausweep.store.reader import Run
from tausweep.store.record import RoleConfig, SetupConfig
from tausweep.text import shortened

_EDITIONS = {
    "tau1": "τ-bench (2024) rules",
    "tau3": "τ³-bench rules",
    "tausweep": "tausweep's rules",
}


def edition_name(edition: str) -> str:
    return _EDITIONS.get(edition, f"{edition} rules")


def _customer(who: RoleConfig) -> str:
    if who.model is None:
        return who.strategy
    return who.model if who.strategy == "llm" else f"{who.model} ({who.strategy})"


def conditions(measured: SetupConfig) -> dict[str, str]:
    """An agent was measured under these conditions, and scores are never pooled across them."""
    return {
        "edition": measured.edition,
        "split": measured.split,
        "customer": _customer(measured.user),
        "policy": measured.policy,
        "persona": shortened(measured.persona or "none", 40),
        "seed": str(measured.seed),
        "disguise": "none" if measured.disguise is None else str(measured.disguise),
        **({"retrieval": measured.retrieval["label"]} if measured.retrieval else {}),
    }


def agent_names(groups: Sequence[Group]) -> dict[Group, str]:
    """Name each group by its label, and by what sets it apart from others with that label."""
    alike: dict[tuple[str, str], list[Group]] = defaultdict(list)
    for group in groups:
        alike[group.setup.measured.domain, group.setup.measured.label].append(group)
    names = {}
    for (_, label), members in alike.items():
        every = [agent_traits(group.setup.measured) for group in members]
        varying = [key for key in every[0] if len({found[key] for found in every}) > 1]
        if every[0]["disguise"] != "none" and "disguise" not in varying:
            varying.append("disguise")  # A twin's score never stands under the bare name.
        drafts = [
            ", ".join([label, *(f"{key} {found[key]}" for key in varying)]) for found in every
        ]
        uses = Counter(zip(drafts, (group.run for group in members), strict=True))
        for group, name in zip(members, drafts, strict=True):
            names[group] = f"{name} ({group.setup.id[:8]})" if uses[name, group.run] > 1 else name
    return names


def titles(groups: Sequence[Group]) -> dict[Group, str]:
    """A title names the domain and the agent, and the run where there are several."""
    names = agent_names(groups)
    several = len({group.run for group in groups}) > 1
    return {
        group: f"{group.setup.measured.domain} · {names[group]}"
        + (f" · {group.run.location}" if several else "")
        for group in groups
    }


def run_name(run: Run) -> str:
    """A run's name is the last part of its folder or URL."""
    return Path(run.location).resolve().name


def agent_traits(measured: SetupConfig) -> dict[str, str]:
    agent = measured.agent
    return {"model": agent.model or "none", "method": agent.strategy, **conditions(measured)}
