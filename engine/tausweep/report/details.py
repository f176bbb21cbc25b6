"""One group's section of a report: its scores, their intervals, and how episodes ended."""

from collections.abc import Iterator, Mapping

from tausweep.analysis.annotations import Classes
from tausweep.analysis.names import conditions, edition_name
from tausweep.analysis.pass_k import Counts
from tausweep.analysis.summary import Summary, dropped_stops
from tausweep.report.blocks import (
    Block,
    Note,
    TableBlock,
    count,
    decimal,
    ks_shown,
    percent,
    some,
    span,
)
from tausweep.report.headline import cost, not_yet_known, size


def details(summary: Summary) -> Iterator[Block]:
    scores, measured = summary.scores, summary.group.setup.measured
    under = conditions(measured)
    # Nobody has published the policy of `hotel`, or of a user's own domain.
    own = (measured.edition, measured.policy) == ("tausweep", "published")
    policy = "the domain's own" if own else measured.policy
    yield Note(
        f"Agent {measured.agent.model or 'with no model'} ({measured.agent.strategy}); customer "
        f"{under['customer']}; {edition_name(measured.edition)}; tasks: {measured.split} split; "
        f"policy: {policy}" + (f"; retrieval: {under['retrieval']}" if measured.retrieval else "")
    )
    yield Note(f"{size(scores)}; cost {cost(scores)}")
    if not scores.episodes:
        yield from _timeouts(summary)
        return
    yield _scores(summary)
    yield from not_yet_known(scores)
    yield from _beside(summary)
    yield from _leaderboard(summary)
    yield from _tasks(summary)
    yield from _endings(summary)
    yield from _timeouts(summary)
    yield from _triage(summary)


def _scores(summary: Summary) -> TableBlock:
    scores = summary.scores
    header = ["k", "pass^k", "95% interval", "pass@k", "95% interval"]
    rows = [
        [
            str(k),
            decimal(scores.pass_hat.get(k)),
            span(scores.pass_hat_interval.get(k)),
            decimal(scores.pass_at.get(k)),
            span(scores.pass_at_interval.get(k)),
            *([span(scores.bounds[k])] if scores.bounds else []),
        ]
        for k in ks_shown(scores.trials)
    ]
    if scores.bounds:
        header = ["k", "pass^k so far", "95% interval", "pass@k so far", "95% interval"]
        header.append("pass^k if the rest fail–pass")
    return TableBlock(header, rows)


def _beside(summary: Summary) -> Iterator[Block]:
    found, ours = summary.details, summary.scores.pass_hat
    noop = found.noop
    rows = [("This run", ours), ("Doing nothing", dict.fromkeys(ours, noop.score))]
    notes = []
    if noop.tasks:
        notes.append(f"An agent that does nothing passes {count(noop.tasks, 'task')}.")
        if noop.pass_hat_on_the_rest:
            rows.append(
                ("This run, without the tasks that doing nothing passes", noop.pass_hat_on_the_rest)
            )
    if recount := found.departures_failed:
        rows.append(("This run, failing the episodes that departed", recount.pass_hat))
        notes.append(
            f"{count(recount.episodes, 'episode')} departed from the benchmark's own harness: we "
            "carried on after an odd reply that it would have handled otherwise."
        )
    if recount := found.upstream_dropped:
        rows.append(("This run, as the benchmark's own harness counts it", recount.pass_hat))
        stops = [stop for stop in dropped_stops(summary.group) if stop in found.stops]
        notes.append(
            f"The benchmark's own harness would leave out {count(recount.episodes, 'episode')} "
            f"that we score 0 ({', '.join(stops)})."
        )
    for figure in found.published:
        rows.append((f"Published: {figure.source}", figure.pass_hat))
        if figure.with_policy:
            rows.append((f"Published: {figure.source}, with the policy", figure.with_policy))
        if figure.caveats:
            notes.append(
                f"Compare with the {figure.source} with care: {'; '.join(figure.caveats)}."
            )
    ks = ks_shown(max(len(ours), 1))
    ks += sorted({k for figure in found.published for k in figure.pass_hat} - set(ks))
    cells = [[name, *(decimal(row[k]) if k in row else "–" for k in ks)] for name, row in rows]
    yield TableBlock(["pass^k, for k =", *map(str, ks)], cells)
    yield from map(Note, dict.fromkeys(notes))


def _leaderboard(summary: Summary) -> Iterator[Block]:
    found, scores = summary.details.leaderboard, summary.scores
    if found is None:
        return
    if found.rank is None or found.rank_interval is None:
        yield Note(f"No entry of the leaderboard is comparable: {'; '.join(found.obstacles)}.")
        return
    best, worst = found.rank_interval
    ours = "This run (simulated)" if summary.group.setup.simulated else "This run"
    yield Note(
        f"{ours} would rank {found.rank} of {len(found.entries) + 1} among the leaderboard's "
        f"comparable entries of {found.as_of}"
        + (f", or from {best} to {worst} within its interval." if best < worst else ".")
    )
    rows = [[name, decimal(value), ""] for name, value in found.entries.items()]
    interval = span(scores.pass_hat_interval[1])
    rows.insert(found.rank - 1, [ours, decimal(scores.pass_hat[1]), interval])
    near = [[str(n), *row] for n, row in enumerate(rows, 1) if n == 1 or abs(n - found.rank) <= 2]
    yield TableBlock(["Rank", "Entry", "pass^1", "95% interval"], near, labels=2)


def _tasks(summary: Summary) -> Iterator[Block]:
    found = summary.details
    kinds = {"Always pass": found.always_pass, "Flaky": found.flaky}
    kinds["Always fail"] = found.always_fail
    trials = summary.group.tally.trials
    if trials.max() == 1:
        yield Note("No task has two scored trials, so none can be called steady or flaky.")
        kinds = {"Passed": found.always_pass, "Failed": found.always_fail}
    elif not summary.scores.complete:
        yield Note(f"These lists go by the trials scored so far, {_range(trials)} a task.")
    for name, ids in kinds.items():
        yield Note(
            f"{name}: {count(len(ids), 'task')}" + (f" ({some(ids, room=120)})" if ids else "")
        )
    yield TableBlock(
        ["Database writes needed", "Tasks", "pass^1"],
        [[str(each.writes), f"{each.tasks:,}", decimal(each.pass_1)] for each in found.by_writes],
    )


def _range(trials: Counts) -> str:
    fewest, most = trials[trials > 0].min(), trials.max()
    return f"{fewest} to {most}" if fewest < most else str(most)


def _endings(summary: Summary) -> Iterator[Block]:
    found, episodes = summary.details, summary.scores.episodes
    yield _shares("Ending", found.stops, episodes)
    if found.flags:
        yield _shares("Flag", found.flags, episodes)
    if crashes := found.replayed_after_crash:
        yield Note(
            f"{count(crashes, 'episode')} had another try after the agent crashed, which may "
            "flatter it. To score a crash 0, name its exception with --give-up-on.",
            True,
        )
    if "truncated" in found.flags:
        cap = f"{found.output_cap} tokens" if found.output_cap else "the provider's default"
        rate = percent(found.flags["truncated"] / episodes)
        yield Note(f"In {rate} of episodes a reply was cut off. The agent's output cap is {cap}.")
    if any(flag.startswith("suspected_") for flag in found.flags):
        yield Note("The suspected_ flags are guesses from the text. No flag changes a reward.")


def _timeouts(summary: Summary) -> Iterator[Block]:
    if late := summary.details.timeouts:
        listed = ", ".join(f"{model} {number:,}" for model, number in late.items())
        yield Note(f"Some requests timed out, perhaps on replies that never ended: {listed}.")


def _triage(summary: Summary) -> Iterator[Block]:
    failures = summary.scores.episodes - summary.scores.successes
    if found := summary.details.triage:
        yield from class_tables(found)
        if found.episodes < failures:
            yield Note(
                f"Triage covers {found.episodes:,} of {failures:,} failures: run it again.", True
            )
    if faults := summary.details.model_labelled_faults:
        yield from fault_tables(faults.authors, faults.types)
        yield Note(f"Model-labelled by {', '.join(faults.judges)}.")


def class_tables(found: Classes) -> Iterator[Block]:
    yield _shares("Why it failed", found.classes, found.episodes)
    yield Note(
        f"Of these, {found.cosmetic:,} differ from the goal only in a list's order or in "
        f"spelling, and in {found.customer_suspected:,} the customer may be to blame."
    )


def fault_tables(authors: Mapping[str, int], types: Mapping[str, int]) -> Iterator[Block]:
    for name, counts in (("At fault", authors), ("Fault type", types)):
        if counts:
            yield _shares(f"{name} (model-labelled)", counts, sum(counts.values()))


def _shares(name: str, counts: Mapping[str, int], whole: int) -> TableBlock:
    rows = [[key, f"{number:,}", percent(number / whole)] for key, number in counts.items()]
    return TableBlock([name, "Episodes", "Share"], rows)
