"""What `tausweep run` prints before anything is spent: `--dry-run` and `--probe`."""

import asyncio
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence

from tausweep.messages import RETRIEVAL, ROLES
from tausweep.plan.sweep import Sweep
from tausweep.plan.warnings import setting_warnings
from tausweep.preflight.forecast import Forecast, Share, forecast, total
from tausweep.preflight.past_run import PastRun
from tausweep.preflight.probe import probe_sweep
from tausweep.preflight.target import Probe
from tausweep.report.blocks import Block, Heading, Note, TableBlock, count, dollars
from tausweep.report.terminal import show
from tausweep.runner.process.signals import tell
from tausweep.store.reader import load_run
from tausweep.store.record import RoleConfig, SetupConfig
from tausweep.text import role_name

_GUESSED = (
    "the size of these prompts and the length of published GPT-4o and GPT-4.1 conversations. It "
    "can be off by a factor of two, and by more for a model that reasons, a slow server or an "
    "agent of your own"
)


def print_estimate(sweep: Sweep, like: str | None) -> None:
    past_run = PastRun(load_run(like)) if like else None
    expected = forecast(sweep, past_run)
    blocks = [*_plan(sweep), Heading("Estimate")]
    if not expected.shares:
        show([*blocks, Note("No model is called, so it costs nothing.")])
        return
    shares = expected.shares
    blocks += [_usage(shares), *_cost(sweep, shares), *_time(sweep, expected)]
    show([*blocks, *_basis(shares, past_run)])


def print_probe(sweep: Sweep) -> int:
    """Return the exit status."""
    tell("Probing each model with a few requests…")
    probes = asyncio.run(probe_sweep(sweep))
    show(_findings(probes))
    return int(any(probe.failed for probe in probes))


def _plan(sweep: Sweep) -> Iterator[Block]:
    rows = []
    for planned in sweep.plan:
        setup, measured = planned.setup, planned.setup.measured
        customer = _named(measured.user) + (f", {measured.persona}" if measured.persona else "")
        numbers = len(setup.task_ids), setup.trials, setup.planned
        variant = f", {measured.retrieval['label']}" if measured.retrieval else ""
        variant += "" if measured.disguise is None else f", disguise {measured.disguise}"
        names = f"{measured.domain} {measured.split}{variant}", measured.label, customer
        rows.append([*names, *(f"{number:,}" for number in numbers)])
    yield Heading(f"Plan: {count(sweep.episodes, 'episode')}")
    yield TableBlock(["domain", "agent", "customer", "tasks", "trials", "episodes"], rows, labels=3)
    yield from (Note(warning, warning=True) for warning in setting_warnings(sweep))


def _named(role: RoleConfig) -> str:
    return "+".join(part for part in (role.model, role.strategy) if part and part != "llm")


def _usage(shares: Sequence[Share]) -> TableBlock:
    grouped: dict[tuple[str, str], list[Share]] = defaultdict(list)
    for role in (*ROLES, *RETRIEVAL):
        for share in (share for share in shares if share.by == role):
            grouped[role_name(role), share.model.name].append(share)
    rows = [
        [
            *names,
            *(_amount(total(members, field)) for field in ("requests", "input", "output")),
            *(_dollars(members, field) for field in ("cached_cost", "cost")),
        ]
        for names, members in (*grouped.items(), (("all", ""), shares))
    ]
    return TableBlock(
        ["role", "model", "requests", "input", "output", "$ cached", "$ uncached"],
        rows,
        labels=2,
    )


def _cost(sweep: Sweep, shares: Sequence[Share]) -> Iterator[Note]:
    cached, uncached = total(shares, "cached_cost"), total(shares, "cost")
    endpoints = (share.model.endpoint for share in shares)
    hourly = {
        each.name: each.price_per_hour for each in endpoints if each.price_per_hour is not None
    }
    others = [share for share in shares if share.model.endpoint.name not in hourly]
    if unpriced := [share.model for share in others if share.use.price is None]:
        known = f" The others come to {dollars(uncached)} uncached." if uncached else ""
        yield Note(
            f"Cost: unknown, as there is no price for {_listed(m.name for m in unpriced)}: "
            f"give it under [endpoints.{unpriced[0].endpoint.name}.prices].{known}"
        )
    elif hourly:
        rates = _listed(f"{dollars(price)} an hour for {name}" for name, price in hourly.items())
        rest = f", and about {dollars(cached)} with prompt caching elsewhere" if others else ""
        yield Note(f"Cost: {rates}{rest}.")
    else:
        yield Note(
            f"Cost: about {dollars(cached)} with prompt caching, {dollars(uncached)} without."
        )
    if (budget := sweep.settings.budget) and max(cached, uncached) > budget:
        likely = "will probably" if min(cached, uncached) > budget else "may"
        yield Note(f"The budget of {dollars(budget)} {likely} stop it early.", warning=True)


def _time(sweep: Sweep, expected: Forecast) -> Iterator[Note]:
    if sweep.attended or expected.bound is None:
        yield Note("Time: unknown, as a person plays the customer.")
        return
    seconds, cause = expected.bound
    yield Note(f"Time: about {_duration(seconds)}, set by {cause}.")
    if expected.unlimited:
        yield Note(
            f"No rate limit is known for {_listed(expected.unlimited)}, and one may make it take "
            "far longer: give --rpm and --tpm to see."
        )
    if (deadline := sweep.settings.deadline) and seconds > deadline:
        late = f"The deadline of {_duration(deadline)} will probably stop it early."
        yield Note(late, warning=True)


def _basis(shares: Sequence[Share], past_run: PastRun | None) -> Iterator[Note]:
    if past_run is None:
        yield Note(
            f"This is a guess from {_GUESSED}. For a better one, run a few tasks, "
            "and give --like RUN."
        )
        return
    where = past_run.run.location
    based = [(share, share.basis) for share in shares if share.basis]
    if based:
        episodes = sum(past_run.episodes[each] for each in {basis.id for _, basis in based})
        yield Note(
            f"This is from {count(episodes, 'episode')} of {where}: its tokens, cache hits and "
            "reply times, at the planned models' prices. Other tasks take more or less."
        )
    if uncached := [_role(share) for share, _ in based if share.cache_guessed]:
        yield Note(
            f"That run shows no cache hits for {_listed(uncached)}, so the saving from prompt "
            "caching is a guess."
        )
    if unlike := [_role(s) for s, basis in based if not _alike(s, basis.measured)]:
        yield Note(
            f"That run had another model, strategy or policy for {_listed(unlike)}, so their "
            "figures can be off by a factor of two or more."
        )
    if any(basis.simulated for _, basis in based):
        yield Note("That run's models were simulated, and real ones take far more.", warning=True)
    if guessed := [_role(share) for share in shares if not share.basis]:
        yield Note(
            f"{where} counts no tokens for {_listed(guessed)}, so that is a guess from {_GUESSED}.",
            warning=True,
        )


def _alike(share: Share, earlier: SetupConfig) -> bool:
    planned = share.planned.setup.measured
    same_config = earlier.roles.get(share.by) == planned.roles.get(share.by)
    return same_config and (share.by != "agent" or earlier.policy == planned.policy)


def _role(share: Share) -> str:
    return f"the {role_name(share.by)} on {share.planned.setup.measured.domain}"


def _findings(probes: Sequence[Probe]) -> Iterator[Block]:
    told = set()
    for probe in probes:
        yield Heading(probe.title)
        for check, verdict, detail in probe.findings:
            repeated = verdict == "FAILED" and (check, detail) in told
            told.add((check, detail))
            text = f"{verdict}: {check}. {'As above.' if repeated else detail}"
            yield Note(text, warning=verdict != "ok")
    failed = sum(probe.failed for probe in probes)
    yield Heading(
        f"The probe failed for {failed} of {len(probes)}" if failed else "The probe passed"
    )
    yield Note(_spent(probes) if probes else "No model is called.")


def _spent(probes: Sequence[Probe]) -> str:
    calls = [call for probe in probes for call in probe.calls]
    if not calls:
        return "No request was answered, so nothing was spent."
    usages = [call.reply.usage for call in calls if call.reply.usage]
    tokens = count(sum(usage.input + usage.output for usage in usages), "token")
    if len(usages) < len(calls):
        tokens = f"over {tokens}" if usages else "an unknown number of tokens"
    costs = [call.cost for call in calls if call.cost is not None]
    cost = dollars(sum(costs))
    if len(costs) < len(calls):
        cost = f"{cost} for those that are priced" if costs else "an unknown cost"
    return f"It took {count(len(calls), 'request')}, {tokens} and {cost}."


def _dollars(shares: Sequence[Share], field: str) -> str:
    known = all(share.use.price for share in shares)
    return dollars(total(shares, field) if known else None)


def _listed(names: Iterable[str]) -> str:
    return ", ".join(sorted(set(names)))


def _amount(number: float) -> str:
    for unit, size in (("B", 1e9), ("M", 1e6)):
        if number >= size:
            return f"{number / size:,.1f}{unit}"
    return f"{float(f'{number:.3g}'):,.0f}"


def _duration(seconds: float) -> str:
    for unit, size in (("days", 86400), ("hours", 3600), ("minutes", 60)):
        if seconds >= 2 * size:
            return f"{round(seconds / size, 1):,g} {unit}"
    return count(max(1, round(seconds)), "second")
