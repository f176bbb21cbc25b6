"""tausweep, the bare-aiohttp floor and each installed peer, on the published GPT-4o conversations.

Each harness runs a short and a long sweep, and a figure per episode is their difference, which
leaves out start-up. The harnesses take turns within each round, so that drift hits them alike.
"""

import json
import statistics
import sys
from pathlib import Path
from typing import NamedTuple

from measuring import Targets, measure, options, serving, spread, sweep
from peers import OFFLINE, Peer, installed

US, FLOOR = "tausweep", "bare aiohttp"
EPISODES, CONCURRENCY = 4000, 256
REQUESTS_PER_EPISODE = 3944 / 200


class Figures(NamedTuple):
    episode_ms: float
    request_ms: float
    per_second: float
    megabytes: float
    start_up: float
    """CPU seconds of the short sweep, less its episodes'."""


def harness(peer: Peer, provider: list[str]) -> Figures:
    runs = []
    for episodes in peer.sizes:
        with serving(provider, *["--any-task"] * peer.other_tasks) as server:
            cost = measure(peer.command(server.url, episodes), server.env | OFFLINE)
            runs.append((cost, server.stats()["served"]))
        # Some exit 0 even when every request has failed.
        if runs[-1][1] < 5 * episodes:
            raise SystemExit(f"{peer.name} did not run its episodes:\n{cost.output[-2000:]}")
    (short, few), (long, many) = runs
    more, cpu = peer.sizes[1] - peer.sizes[0], long.cpu - short.cpu
    return Figures(
        1000 * cpu / more,
        1000 * cpu / (many - few),
        more / (long.wall - short.wall),
        long.megabytes,
        short.cpu - peer.sizes[0] * cpu / more,
    )


def floor(script: Path, provider: list[str]) -> Figures:
    with serving(provider) as server:
        cost = measure([sys.executable, script.resolve(), server.url, EPISODES, CONCURRENCY], {})
    timed = json.loads(cost.output)
    each = timed["cpu_ms_per_episode"]
    rest = cost.cpu - each * EPISODES / 1000
    return Figures(each, each / REQUESTS_PER_EPISODE, timed["episodes_per_s"], cost.megabytes, rest)


def chart(found: dict[str, list[Figures]], file: Path) -> None:
    from matplotlib.figure import Figure

    medians = {
        name: statistics.median(f.episode_ms for f in rounds) for name, rounds in found.items()
    }
    names = sorted(medians, key=medians.get, reverse=True)
    figure = Figure(figsize=(7.5, 1 + 0.38 * len(names)), layout="constrained")
    axes = figure.subplots()
    colours = ["#2563eb" if name == US else "#a8b0bd" for name in names]
    bars = axes.barh(names, [medians[name] for name in names], color=colours, height=0.62)
    labels = [f"{medians[n]:,.{int(medians[n] < 100)}f} ms" for n in names]
    axes.bar_label(bars, labels, padding=5)
    axes.set(xscale="log", xlim=(1, 4 * max(medians.values())))
    axes.set_xlabel("CPU per airline episode, in milliseconds (log scale; less is better)")
    axes.spines[["top", "right", "left"]].set_visible(False)
    axes.tick_params(axis="y", length=0)
    figure.savefig(file, metadata={"Date": None})


def main() -> None:
    parser = options(__doc__)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--peer-rounds", type=int, default=3)
    parser.add_argument("--floor", type=Path, default=Path(__file__).with_name("floor.py"))
    parser.add_argument("--chart", type=Path, help="an SVG file to draw")
    given = parser.parse_args()
    us = Peer(US, lambda _, n: sweep(n, "--concurrency", CONCURRENCY), (200, 200 + EPISODES))
    peers = installed() if given.peer_rounds else []
    found: dict[str, list[Figures]] = {name: [] for name in (FLOOR, US, *(p.name for p in peers))}
    for number in range(given.rounds):
        found[FLOOR].append(floor(given.floor, given.provider))
        for peer in (us, *(peers if number < given.peer_rounds else ())):
            found[peer.name].append(harness(peer, given.provider))
        print(f"round {number + 1} of {given.rounds} is done", file=sys.stderr)

    print(
        "| | CPU ms an episode | CPU ms a request | Episodes a second | Peak MB | Start-up CPU s |"
    )
    print("|---|--:|--:|--:|--:|--:|")
    for name, rounds in found.items():
        digits = (1, 3, 0, 0, 1) if name in (US, FLOOR) else (0, 1, 2, 0, 1)
        cells = [spread(*pair) for pair in zip(zip(*rounds, strict=True), digits, strict=True)]
        print(f"| {name} | {' | '.join(cells)} |")

    def ratios(over: str, under: str) -> list[float]:
        return [
            a.episode_ms / b.episode_ms for a, b in zip(found[over], found[under], strict=False)
        ]

    targets = Targets()
    print(f"\nAgainst the floor, round by round: {spread(ratios(US, FLOOR))}")
    own = [a.request_ms - b.request_ms for a, b in zip(found[US], found[FLOOR], strict=True)]
    print(f"The engine's own CPU per request, above the floor, in ms: {spread(own, 3)}")
    targets.at_most(
        "CPU per episode, times the floor's", statistics.median(ratios(US, FLOOR)), 1.75
    )
    against = {peer.name: statistics.median(ratios(peer.name, US)) for peer in peers}
    for name, ratio in sorted(against.items(), key=lambda pair: pair[1]):
        targets.at_least(f"{name}'s CPU per episode, times ours", ratio, 100)
    if not peers:
        print("No peer was measured: docs/design/performance.md says how to name them.")
    elif given.chart:
        chart(found, given.chart)
    sys.exit(targets.missed)


if __name__ == "__main__":
    main()
