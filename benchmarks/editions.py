"""CPU per model request on each τ³ domain, against the 2024 airline's.

The mock plays every domain's reference actions. Each figure is the difference between a sweep of
about 30,000 requests and one of a single trial, so start-up is left out.
"""

import statistics
import sys

from measuring import TAUSWEEP, Targets, measure, serving, spread

DOMAINS = ("airline", "tau3-airline", "tau3-retail", "tau3-telecom")
REQUESTS, REPEATS = 30_000, 3


def play(domain: str, trials: int) -> tuple[float, float]:
    """CPU seconds, and requests."""
    models = [
        word for flag in ("--model", "--user-model", "--judge") for word in (flag, "openai/gpt-4o")
    ]
    flags = ["--domain", domain, "--trials", trials, "--concurrency", 256, "--out", "run"]
    with serving([*TAUSWEEP, "mock", "--domain", domain]) as server:
        return measure([*TAUSWEEP, "run", *models, *flags], server.env).cpu, server.stats()[
            "served"
        ]


def per_request(domain: str) -> float:
    cpu, requests = play(domain, 1)
    more_cpu, more_requests = play(domain, round(REQUESTS / requests))
    return 1e6 * (more_cpu - cpu) / (more_requests - requests)


if __name__ == "__main__":
    rounds = [{domain: per_request(domain) for domain in DOMAINS} for _ in range(REPEATS)]
    targets = Targets()
    for name in DOMAINS:
        print(f"{name}: {spread([each[name] for each in rounds], 0)} µs per request")
    for name in DOMAINS[1:]:
        ratio = statistics.median(each[name] / each["airline"] for each in rounds)
        targets.at_most(f"{name} against airline", ratio, 1.25)
    sys.exit(targets.missed)
