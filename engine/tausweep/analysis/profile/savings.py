"""The changes that would have cut a run's bill, from its calls and the rates that it stored."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from tausweep.analysis.profile.bill import Bill, Saving
from tausweep.analysis.profile.caching import cache_savings
from tausweep.analysis.tables.rates import rates_at

_LEAST_SHARE = 0.001


def savings(bill: Bill) -> list[Saving]:
    cost = float(bill["cost"].sum())
    if cost == 0:
        return []
    if bill.rated:
        found = [*_tiers(bill, cost), *cache_savings(bill)]
    else:
        change = f"The run lacks the rates or tokens of {bill.whose} calls"
        found = [Saving("unknown", bill.model, change, "--prices FILE gives the rates", None)]
    found += _other_measurements(bill, cost)
    return [each for each in found if each.dollars is None or each.dollars > _LEAST_SHARE * cost]


def merged(found: Sequence[Saving]) -> list[Saving]:
    """Join the same change to several roles of one model, and put the largest first."""
    joined: dict[Saving, float | None] = {}
    for each in found:
        before = joined.get(key := replace(each, dollars=None), 0.0)
        joined[key] = None if before is None or each.dollars is None else before + each.dollars
    whole = (replace(each, dollars=dollars) for each, dollars in joined.items())
    return sorted(whole, key=lambda each: (each.changes_measurement, -(each.dollars or 0)))


def _tiers(bill: Bill, cost: float) -> Iterator[Saving]:
    lists = bill.record.rates.get(bill.model, [])
    # Where prices changed on a resume, a tier's latest list stands for it.
    latest = {each.tier: each for each in lists}
    used = {id(bill.rates.table[at]) for at in np.unique(bill.rates.which)}
    paid = {each.tier for each in lists if not used.isdisjoint(map(id, each.rates))}
    for tier, listed in latest.items():
        if paid == {tier} or not (listed.rates or paid <= {"standard", "priority"}):
            continue
        rates = replace(rates_at(listed, bill.tokens), long=bill.rates.long)
        everywhere = all(
            any(each.tier == tier and each.rates for each in bill.record.rates.get(role.model, ()))
            for setup in bill.record.setups
            for role in setup.measured.roles.values()
            if role.model
        )
        how = f'tier = "{tier}" in {bill.whose} table, as --tier {tier} is for every model'
        how = f"--tier {tier}" if everywhere or tier == "standard" else how
        saved = _known(cost - rates.cost(bill.tokens).sum())
        change = f"The {tier} tier, {'which is slower' if listed.rates else 'if the model has it'}"
        yield Saving("tier", bill.model, change, how, saved)


def _other_measurements(bill: Bill, cost: float) -> Iterator[Saving]:
    def bound(kind: str, change: str, how: str, dollars: float) -> Saving:
        return Saving(kind, bill.model, change, how, _known(dollars), True, True)

    if bill.by == "user":
        yield bound("customer", "A cheaper or self-hosted customer", "--user-model", cost)
    elif bill.by == "judge":
        yield bound("judge", "A cheaper or self-hosted judge", "--judge", cost)
    if np.nansum(thought := bill["reasoning_tokens"]):
        how = (
            "--reasoning-effort"
            if bill.by == "agent"
            else f"reasoning_effort in {bill.whose} table"
        )
        dollars = (thought * bill.rates["reasoning"]).sum()
        yield bound("reasoning", f"Less of {bill.whose} reasoning", how, dollars)


def _known(dollars: float) -> float | None:
    return float(dollars) if np.isfinite(dollars) else None
