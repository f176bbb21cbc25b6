"""A few real requests to each model of a sweep, to find a faulty set-up before it costs a run."""

import asyncio
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from urllib.parse import urlsplit

from tausweep.plan.cost.estimate import prompt_tokens
from tausweep.plan.planner import PlannedSetup
from tausweep.plan.sweep import Sweep
from tausweep.preflight import checks
from tausweep.preflight.target import Failed, Probe, Probed, at_replica
from tausweep.text import role_name

_FIRST_REPLY_SECONDS = 120.0
"""This limit applies unless the sweep gives a timeout."""
_PROBED: tuple[Probed, ...] = ("agent", "user", "judge")


async def probe_sweep(sweep: Sweep) -> list[Probe]:
    probes = dict(_probes(sweep))
    budgeted = sweep.settings.budget is not None
    await asyncio.gather(*(_run(probe, cases, budgeted) for probe, cases in probes.items()))
    return list(probes)


def _probes(sweep: Sweep) -> Iterator[tuple[Probe, list[PlannedSetup]]]:
    """Each distinct model of each role, with a setup for each domain and format that it meets."""
    found: dict[tuple[Probed, str, str], dict[tuple[str, bool], PlannedSetup]] = {}
    for planned in sweep.plan:
        for by in _PROBED:
            if (model := planned.models.get(by)) is None:
                continue
            cases = found.setdefault((by, model.name, repr((model.wire.api, model.wire.sent))), {})
            case = planned.participants.domain.name, checks.writes_text(planned, by)
            rivals = cases.get(case, planned), planned
            cases[case] = max(rivals, key=lambda each: prompt_tokens(each, by))
    for (by, name, _), cases in found.items():
        first = next(iter(cases.values()))
        model = first.models_for(0)[by]
        table = sweep.settings.endpoints.get(model.endpoint.name)
        timeout = (table and table.timeout) or sweep.settings.timeout or _FIRST_REPLY_SECONDS
        label = f" ({first.agent.label})" if by == "agent" and first.agent.label else ""
        for url in model.endpoint.urls:
            host = urlsplit(url).netloc.rpartition("@")[2]
            title = f"{role_name(by).capitalize()} {name}{label} at {host}"
            probe = Probe(by, at_replica(model, url), title, timeout, model.endpoint.timeout)
            yield probe, list(cases.values())


async def _run(probe: Probe, cases: list[PlannedSetup], budgeted: bool) -> None:
    """Stop at the first failure, since the later checks would only repeat it."""
    # The last is the one whose prompts leave the least room.
    cases.sort(key=lambda planned: prompt_tokens(planned, probe.by))
    try:
        with suppress(Failed):
            for planned in cases:
                await _check_turns(probe, planned)
            with _reporting(probe, "usage"):
                checks.usage(probe, budgeted)
            with _reporting(probe, "context"):
                await checks.context(probe, cases[-1])
    finally:
        await probe.model.client.close()


async def _check_turns(probe: Probe, planned: PlannedSetup) -> None:
    measured = planned.setup.measured
    probe.episode = *measured.played, planned.tasks[0].id, 0
    for name, check in checks.turns(probe, planned):
        title = f"{name}, {measured.domain}"
        with _reporting(probe, title):
            probe.found(title, *await check())


@contextmanager
def _reporting(probe: Probe, check: str) -> Iterator[None]:
    try:
        yield
    except Failed as failure:
        probe.found(check if probe.calls else "first request", "FAILED", str(failure))
        raise
