"""Start-up, throughput under latency, memory in flight, and growth with the size of a sweep."""

import statistics
import sys

from measuring import TAUSWEEP, Targets, measure, options, rate_between, serving, sweep


def start_up(provider: list[str], targets: Targets) -> None:
    helps = [measure([*TAUSWEEP, "--help"], {}).wall for _ in range(5)]
    targets.at_most("--help, seconds", statistics.median(helps), 0.5)
    firsts = [first_request(provider) for _ in range(5)]
    targets.at_most("first request, seconds after the command", statistics.median(firsts), 1)


def first_request(provider: list[str]) -> float:
    seen = []
    with serving(provider) as server:

        def watch(seconds: float) -> None:
            if not seen and server.stats()["requests"]:
                seen.append(seconds)

        measure(sweep(50), server.env, watch, every=0.01)
    return seen[0]


def throughput(provider: list[str], targets: Targets) -> None:
    samples = []
    with serving(provider, "--latency", 1) as server:

        def watch(seconds: float) -> None:
            served = server.stats()["served"]
            samples.append((seconds, served, served))

        measure(sweep(3000, "--concurrency", 1000), server.env, watch, every=0.2)
    # By 60% of the requests the last episode has not yet started, so 1,000 are still in flight.
    share = 100 * rate_between(samples, 0.1, 0.6) / 1000
    targets.at_least("1,000 in flight at 1 s, % of the 1,000 requests a second", share, 95)


def memory(provider: list[str], targets: Targets) -> None:
    for in_flight, latency, most in ((2000, 1, 600), (10_000, 3, 1000)):
        with serving(provider, "--latency", latency) as server:
            cost = measure(sweep(2 * in_flight, "--concurrency", in_flight), server.env)
            waiting = server.stats()["peak_in_flight"]
        targets.at_most(
            f"{in_flight:,} in flight ({waiting:,} seen at once), MB", cost.megabytes, most
        )


def growth(provider: list[str], targets: Targets) -> None:
    """The smaller sweep is run before and after the larger, since a machine's speed drifts."""
    costs = []
    for episodes in (20_000, 200_000, 20_000):
        with serving(provider) as server:
            cost = measure(sweep(episodes, "--concurrency", 256), server.env)
        costs.append((cost.megabytes, 1000 * cost.cpu / episodes))
        print(f"{episodes:,} episodes: {costs[-1][0]:.0f} MB, {costs[-1][1]:.2f} ms of CPU each")
    for at, what in enumerate(("memory", "CPU per episode")):
        ratio = costs[1][at] / statistics.mean((costs[0][at], costs[2][at]))
        targets.at_most(f"200,000 episodes against 20,000, {what}", ratio, 1.1)


PARTS = {part.__name__: part for part in (start_up, throughput, memory, growth)}


def main() -> None:
    parser = options(__doc__)
    parser.add_argument("--only", choices=PARTS, action="append")
    given, targets = parser.parse_args(), Targets()
    for name in given.only or PARTS:
        PARTS[name](given.provider, targets)
    sys.exit(targets.missed)


if __name__ == "__main__":
    main()
