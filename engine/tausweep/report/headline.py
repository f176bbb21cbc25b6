"""What comes first in every report: what is missing, what is simulated, and the bare scores."""

from collections.abc import Iterator, Sequence

import numpy as np

from tausweep.analysis.names import titles
from tausweep.analysis.profile.unscored import unscored_costs
from tausweep.analysis.scores import Scores, score
from tausweep.analysis.status import how_to_finish, statuses, without_remedy
from tausweep.analysis.tables.calls import load_calls
from tausweep.analysis.tables.groups import Group
from tausweep.analysis.tables.repriced import RepricedRun, models_of
from tausweep.report.blocks import (
    Block,
    Heading,
    Note,
    TableBlock,
    count,
    decimal,
    dollars,
    ks_shown,
    some,
)
from tausweep.store.reader import Run
from tausweep.text import role_name

_LEANS = "Such a score leans toward its verdict; `tausweep resume` runs the remaining trials."


def warnings(groups: Sequence[Group]) -> Iterator[Block]:
    yield from incomplete(groups)
    if text := simulated(groups):
        yield Note(text, warning=True)
    yield from cautions(groups)


def simulated(groups: Sequence[Group]) -> str:
    labels = [group.setup.measured.label for group in groups if group.setup.simulated]
    if not labels:
        return ""
    named = f" ({some([*dict.fromkeys(labels)], room=40)})" * (len(labels) < len(groups))
    return f"Simulated models{named}: these scores and costs say nothing about real ones."


def incomplete(groups: Sequence[Group], remedy: str | None = None) -> Iterator[Block]:
    names, runs = titles(groups), {group.run.location: group.run for group in groups}
    for status in statuses(groups):
        if status.complete:
            continue
        yield Note(
            f"INCOMPLETE: {status.episodes:,} of {count(status.planned, 'episode')} scored.",
            warning=True,
        )
        for group in groups:
            if group.run.location == status.path and not group.complete:
                yield Note(f"{names[group]}: {_bounds(score(group))}")
        yield from _unfinished(runs[status.path])
        for cause in status.causes:
            yield Note(f"Why: {cause if remedy else without_remedy(cause)}")
        yield Note(remedy or how_to_finish(runs[status.path]))


def _unfinished(run: Run) -> Iterator[Block]:
    costs = unscored_costs(run)
    # The journal has only the prices that were paid.
    paid = " as billed" * isinstance(run, RepricedRun)
    if known := sum(filter(None, costs)):
        amount = f"{'over ' * (None in costs)}{dollars(known)}{paid}"
        yield Note(f"Unfinished episodes have cost {amount}, on top of the costs below.")


def cautions(groups: Sequence[Group]) -> Iterator[Block]:
    names = titles(groups)
    stopped = [group for group in groups if group.setup.early_stop]
    if len({group.run for group in stopped}) > 1:
        yield Note(f"{len(stopped)} scores come from an early stop. {_LEANS}")
        stopped = []
    for group in groups:
        if group in stopped and (stop := group.setup.early_stop):
            yield Note(
                f"{names[group]} stopped after {group.setup.trials} of {stop.planned_trials} "
                f"trials, as {stop.reason}. {_LEANS}"
            )
        for role, models in group.setup.reported_models.items():
            if len(models) > 1:
                whose = role_name(role)
                text = f"the {whose}'s replies came from several models ({', '.join(models)})"
                yield Note(f"{names[group]}: {text}, and this score mixes them.", warning=True)
    yield from _disguised(groups)
    yield from _model_written(groups)
    yield from _repriced(groups)


def _disguised(groups: Sequence[Group]) -> Iterator[Block]:
    twins = {(g.setup.measured.domain, g.setup.measured.disguise): g.setup.twin_of for g in groups}
    for (domain, seed), origin in twins.items():
        if origin:
            text = f"{domain} is disguised with seed {seed}, so this is no leaderboard score."
            if unsafe := [f"{task} ({why})" for task, why in origin.left_out.items()]:
                text += f" These tasks cannot be disguised, and are left out: {some(unsafe, 300)}."
            yield Note(text)


def _model_written(groups: Sequence[Group]) -> Iterator[Block]:
    writers = {task.hash: task.written_by_model for group in groups for task in group.tasks}
    if marked := list(filter(None, writers.values())):
        yield Note(
            f"Model-written tasks: {len(marked):,} of {len(writers):,}, by "
            f"{', '.join(dict.fromkeys(marked))}. Drafting favours tasks that its solver can do."
        )


def _repriced(groups: Sequence[Group]) -> Iterator[Block]:
    if runs := [group.run for group in groups if isinstance(group.run, RepricedRun)]:
        kept = {model for run in runs for model in models_of(run) if model not in run.prices}
        others = f", except for {', '.join(sorted(kept))}, which it does not price" if kept else ""
        yield Note(f"Costs are at the prices in {runs[0].source}{others}.")


def short_report(groups: Sequence[Group], retried: bool = False) -> Iterator[Block]:
    """`retried` adds the run's retries, which takes a pass over all its calls."""
    yield from warnings(groups)
    for group, title in titles(groups).items():
        scores = score(group)
        ks, so_far = ks_shown(scores.trials), "" if scores.complete else " so far"
        yield Heading(title)
        yield Note(f"{size(scores)}; cost {cost(scores)}")
        if scores.episodes:
            rows = [
                [name + so_far, *(decimal(values.get(k)) for k in ks)]
                for name, values in (("pass^k", scores.pass_hat), ("pass@k", scores.pass_at))
            ]
            yield TableBlock(["k", *map(str, ks)], rows)
        yield from not_yet_known(scores)
    if retried:
        yield from _retries(groups)


def _retries(groups: Sequence[Group]) -> Iterator[Block]:
    calls = load_calls(groups[0], ["attempts", "retry_wait"])
    number = int(np.nansum(calls["attempts"] - 1, dtype=np.float64))
    whole = np.nansum(groups[0].rows.numbers["duration"])
    if number and whole:
        share = min(1.0, np.nansum(calls["retry_wait"]) / whole)
        yield Note(
            f"{number:,} {'retry' if number == 1 else 'retries'} took {share:.0%} of the scored "
            "episodes' time. `tausweep profile` has the details."
        )


def size(scores: Scores) -> str:
    plan = f"{count(scores.tasks, 'task')} × {count(scores.trials, 'trial')}"
    return plan if scores.complete else f"{plan}, only {scores.episodes:,} scored"


def cost(scores: Scores) -> str:
    if scores.cost is not None:
        each = f"{dollars(scores.cost_per_episode)} per episode"
        if scores.cost_per_success is not None:
            each += f", {dollars(scores.cost_per_success)} per success"
        which = "" if scores.complete else " for the scored episodes"
        return f"{dollars(scores.cost)}{which} ({each})"
    if not scores.unpriced_requests:
        known = f" (the known part is {dollars(scores.priced_cost)})"
        return f"unknown{known if scores.priced_cost else ''}"
    rest = f"; the others cost {dollars(scores.priced_cost)}" if scores.priced_cost else ""
    return (
        f"unknown ({scores.unpriced_requests:,} of {count(scores.requests, 'request')} "
        f"unpriced{rest})"
    )


def not_yet_known(scores: Scores) -> Iterator[Block]:
    first = len(scores.pass_hat) + 1
    if first <= scores.trials:
        later = " and above are" if first < scores.trials else " is"
        yield Note(f"pass^{first}{later} not yet known: too few trials are scored.")


def _bounds(scores: Scores) -> str:
    assert scores.bounds is not None
    worst, best = scores.bounds[1]
    return (
        f"pass^1 will be between {decimal(worst)} (if the rest fail) and {decimal(best)} "
        "(if they pass)."
    )
