"""Which groups of a baseline and a candidate belong together, and whether they may be compared."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

from tausweep.analysis.compare import twins
from tausweep.analysis.names import agent_names, agent_traits
from tausweep.analysis.tables.groups import Group
from tausweep.errors import UsageError
from tausweep.store.differences import SetupDifference, differences, listed
from tausweep.text import choose, suggest

_SHARED = "pass --shared to compare them on what they share"
_SAME_TEST = ("edition", "split", "hashes.database", "rules.")
_SEEDS_AND_NAMES = ("label", "seed", "rules.seed", "hashes.tasks")
"""Baselines may differ in these. Their tasks are matched one by one."""
_CAVEATS = {
    "user": "The customers differ, so a change may not be the agent's",
    "judge": "The judges differ, so a change may not be the agent's",
    "domain": "The domain differs, so a change may not be the agent's",
    "agent": "The agent has changed under the same label",
}
_SAME_CUSTOMER = ". To compare the agents alone, give both runs the same --user-model"
_MATCH_KEYS: tuple[Callable[[Group], object], ...] = (
    lambda group: group.setup.id,
    lambda group: (_label(group), *_traits(group)),
    lambda group: _label(group),
    lambda group: None,
)


@dataclass(frozen=True)
class Pair:
    """Every group holds the same tasks, in the same order."""

    baselines: list[Group]
    candidate: Group
    caveats: list[str]
    pinned: bool = False
    """The baseline is a night's pinned reference."""


def select(groups: Sequence[Group], name: str) -> list[Group]:
    """Find the groups of a run that have this label, model or start of a setup id."""
    names, wanted = agent_names(groups), name.strip().lower()
    ways: tuple[Callable[[Group], bool], ...] = (
        lambda group: _label(group) == name,
        lambda group: wanted in (_label(group).lower(), names[group].lower()),
        lambda group: wanted == _label(group).lower().partition("/")[2],
        lambda group: wanted == (group.setup.measured.agent.model or "none").lower(),
        lambda group: len(wanted) >= 6 and group.setup.id.startswith(wanted),
    )
    for matches in ways:
        if found := [group for group in groups if matches(group)]:
            return found
    choices = suggest(name, dict.fromkeys(names.values()))
    raise UsageError(f"{groups[0].run.location} has no agent {name!r}: {choices}.")


def narrowed(groups: Sequence[Group], domain: str | None, agent: str | None) -> list[Group]:
    """Keep the groups that `--domain` and `--agent` name."""
    if domain:
        names = dict.fromkeys(group.setup.measured.domain for group in groups)
        groups = _in(groups, choose("domain", domain, names))
    return select(groups, agent) if agent else list(groups)


def pair_up(
    baselines: Sequence[Sequence[Group]], candidate: Sequence[Group], shared: bool
) -> tuple[list[Pair], list[str]]:
    """Return the pairs, and a sentence for each group that is left out."""
    partners: dict[Group, list[Group]] = {group: [] for group in candidate}
    for night in baselines:
        _check_domains(night, candidate, shared)
        for domain in _domains(night) & _domains(candidate):
            for ours, theirs in _match(_in(night, domain), _in(candidate, domain)).items():
                partners[ours].append(theirs)
    used = {group for ours, found in partners.items() if found for group in (ours, *found)}
    left_out = [
        f"Not compared: {_where(group)}."
        for side in (*baselines, candidate)
        for group in side
        if group not in used
    ]
    pairs = []
    for group, found in partners.items():
        if found:
            _check_distinct(found, group)
            pooled, unlike = _pool(found)
            pairs.append(paired(pooled, group, shared))
            left_out += unlike
    return pairs, left_out


def _check_domains(night: Sequence[Group], candidate: Sequence[Group], shared: bool) -> None:
    before, after = _domains(night), _domains(candidate)
    if before != after and not (shared and before & after):
        remedy = _SHARED if before & after else "they share no task, and cannot be compared"
        raise UsageError(
            f"The runs' domains differ ({night[0].run.location} has {', '.join(sorted(before))}; "
            f"{candidate[0].run.location} has {', '.join(sorted(after))}): {remedy}."
        )


def _match(before: list[Group], after: list[Group]) -> dict[Group, Group]:
    """Match one domain's groups by the most specific key that is unique on both sides."""
    found: dict[Group, Group] = {}
    for key in _MATCH_KEYS:
        if key is _MATCH_KEYS[-1] and found:
            break  # two agents that are merely left over have nothing to do with each other
        old = [group for group in before if group not in found.values()]
        new = [group for group in after if group not in found]
        for group in new:
            theirs = [other for other in old if key(other) == key(group)]
            rivals = [other for other in new if key(other) == key(group)]
            if len(theirs) == len(rivals) == 1:
                found[group] = theirs[0]
    if not found:
        old_names, new_names = ("; ".join(agent_names(side).values()) for side in (before, after))
        raise UsageError(
            f"Cannot tell which agents to pair on {after[0].setup.measured.domain} (the baseline "
            f"has {old_names}, the candidate {new_names}): name one on each side, as RUN:LABEL."
        )
    return found


def paired(baselines: list[Group], candidate: Group, shared: bool) -> Pair:
    domain = candidate.setup.measured.domain
    groups = [*baselines, candidate]
    sides = [twins.plain_tasks(group) for group in groups]
    setups, unsafe = [group.setup for group in groups], []
    if disguised := twins.are_twins(groups):
        setups, unsafe = [*map(twins.undisguised, setups)], twins.left_out(groups)
    common = {task_id for task_id, _ in set.intersection(*sides)}
    others = sorted({task_id for side in sides for task_id, _ in side} - common - {*unsafe})
    changes = {d.field: d for each in setups[:-1] for d in differences(each, setups[-1])}
    if disguised and all(each.measured.agent.strategy == "few-shot" for each in setups):
        changes.pop("hashes.prompts", None)  # The examples are disguised too.
    if not common:
        raise UsageError(f"The runs have no {domain} task in common, so they cannot be compared.")
    caveats = []
    if others:
        listed = ", ".join(others[:8]) + (", …" if len(others) > 8 else "")
        caveats.append(
            f"The runs' {domain} tasks differ ({len(others)} missing or changed: {listed}; "
            f"{len(common)} shared)"
        )
    if rules := [field for field in changes if field.startswith(_SAME_TEST)]:
        caveats.append(f"The runs' {domain} rules or data differ ({', '.join(rules)})")
    if caveats and not shared:
        raise UsageError(f"{'. '.join(caveats)}: {_SHARED}.")
    caveats += _caveats(changes)
    if unsafe:
        caveats.append(
            f"Tasks that cannot be disguised are left out of both sides: {', '.join(unsafe)}"
        )
    if any(_source(group) == _source(candidate) for group in baselines):
        caveats.append("Both sides are the very same episodes")
    order = [task.id for task in candidate.tasks if task.id in common]
    aligned = [group.only(order) for group in baselines]
    return Pair(aligned, candidate.only(order), [f"{caveat}." for caveat in caveats])


def _caveats(changes: dict[str, SetupDifference]) -> Iterator[str]:
    told = (*_SAME_TEST, "hashes.tasks")
    for role, caveat in _CAVEATS.items():
        found = [d for d in changes.values() if d.role == role and not d.field.startswith(told)]
        if found and not (role == "agent" and "label" in changes):
            remedy = _SAME_CUSTOMER if role == "user" and "user.model" in changes else ""
            yield f"{caveat} ({listed(found)}){remedy}"


def _check_distinct(baselines: list[Group], candidate: Group) -> None:
    sources = [_source(group) for group in (*baselines, candidate)]
    repeated = [source for source in sources if sources.count(source) > 1]
    if repeated and len(baselines) > 1:
        raise UsageError(f"{repeated[0][0]} is given twice, and would count twice: give it once.")


def _pool(baselines: list[Group]) -> tuple[list[Group], list[str]]:
    """Keep the baselines that are like the newest, and say why each other one is left out."""
    newest, *older = sorted(baselines, key=lambda group: group.run.record.created)[::-1]
    pooled, left_out = [newest], []
    for group in older:
        # It is compared with each, since the newest may not record what two others differ in.
        found = {d.field: d for kept in pooled for d in differences(group.setup, kept.setup)}
        if unlike := [each for field, each in found.items() if field not in _SEEDS_AND_NAMES]:
            left_out.append(
                f"Left out of the baseline: {_where(group)}, which is unlike the newer "
                f"{newest.run.location} ({listed(unlike)})."
            )
        else:
            pooled.append(group)
    return [group for group in baselines if group in pooled], left_out


def _traits(group: Group) -> list[object]:
    """These traits tell apart the groups of one run that share a label."""
    return [
        value
        for name, value in agent_traits(group.setup.measured).items()
        if name not in ("seed", "disguise")
    ]


def _where(group: Group) -> str:
    return f"{_label(group)} on {group.setup.measured.domain} in {group.run.location}"


def _source(group: Group) -> tuple[str, str]:
    return str(group.run.path.resolve()), group.setup.id


def _label(group: Group) -> str:
    return group.setup.measured.label


def _domains(groups: Sequence[Group]) -> set[str]:
    return {group.setup.measured.domain for group in groups}


def _in(groups: Sequence[Group], domain: str) -> list[Group]:
    return [group for group in groups if group.setup.measured.domain == domain]
