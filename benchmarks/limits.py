"""How much of a rate limit a sweep uses, and how many of its requests are refused.

Use is measured between the 10th and 80th percentile of the requests served, which leaves out the
start and the drain. Tokens are counted as input alone, the stricter reading. Refusals count over
the whole run. The last case has Anthropic's four headers and prompts that are 95% cached. Its limit
on uncached input is the one that binds.
"""

import sys

from measuring import REPLAY, Targets, measure, options, rate_between, serving, sweep


def trial(
    provider: list[str], conditions: list[object], flags: list[object]
) -> tuple[float, float]:
    """The percentage of the limit that was used, and that of requests refused."""
    unit, limit = conditions[:2]
    samples = []
    with serving(provider, *conditions) as server:

        def watch(seconds: float) -> None:
            stats = server.stats()
            amount = stats.get("served" if unit == "--rpm" else "prompt_tokens", 0)
            free = stats["cached_tokens"] if unit == "--itpm" else 0
            samples.append((seconds, stats["served"], amount - free))

        measure(sweep(200, *flags), server.env, watch)
        stats = server.stats()
    used = 60 * rate_between(samples, 0.1, 0.8) / limit
    return 100 * used, 100 * stats["limited"] / stats["requests"]


def main() -> None:
    parser = options(__doc__)
    parser.add_argument("--rpm", type=int, default=6000)
    parser.add_argument("--tpm", type=int, default=20_000_000)
    parser.add_argument("--itpm", type=int, default=800_000)
    parser.add_argument("--only", choices=("rpm", "tpm", "itpm"), help="measure one kind of limit")
    parser.add_argument("--latency", type=float, default=0.2)
    given, targets = parser.parse_args(), Targets()
    for limit in (["--rpm", given.rpm], ["--tpm", given.tpm]):
        if given.only and limit[0] != f"--{given.only}":
            continue
        conditions = [*limit, "--latency", given.latency]
        cases = [("given", [], limit, 97, 0.5), ("learned from headers", [], [], 90, 3)]
        if given.provider is REPLAY:
            cases.append(("learned from bare 429s", ["--no-limit-headers"], [], 90, 3))
        for name, more, flags, least_used, most_refused in cases:
            used, refused = trial(given.provider, conditions + more, flags)
            targets.at_least(f"{limit[0]} {name}, % used", used, least_used)
            targets.at_most(f"{limit[0]} {name}, % refused", refused, most_refused)
    if given.provider is REPLAY and given.only in (None, "itpm"):
        quota = ["--itpm", given.itpm, "--otpm", given.itpm // 2, "--rpm", 2 * given.rpm]
        used, refused = trial(REPLAY, [*quota, "--cached", 0.95, "--latency", given.latency], [])
        targets.at_least("Anthropic's headers, 95% cached, % used", used, 90)
        targets.at_most("Anthropic's headers, 95% cached, % refused", refused, 3)
    sys.exit(targets.missed)


if __name__ == "__main__":
    main()
