"""The scores that τ-bench's authors published, for reports to show beside a run's.

The paper (arXiv 2406.12045) and the repository's leaderboard (its README at the pinned commit) are
separate runs with different customers, so they are never mixed.
"""

from tausweep_domains.common.tools import Json

_TEST_TASKS = {"retail": 115, "airline": 50}
_CALLING = "tool-calling"

_PAPER = {
    ("gpt-4o", _CALLING): {"retail": 0.612, "airline": 0.352},
    ("claude-3-opus", _CALLING): {"retail": 0.442, "airline": 0.347},
    ("gpt-3.5-turbo", _CALLING): {"retail": 0.200, "airline": 0.108},
    ("meta-llama-3-70b-instruct", "react"): {"retail": 0.148, "airline": 0.144},
}
# gpt-4o with and without the policy. On airline the ablation's baseline is not the table's 0.352.
_ABLATION = {"retail": (0.612, 0.568), "airline": (0.332, 0.108)}
_LEADERBOARD = {
    "airline": {
        ("claude-3-5-sonnet-20241022", _CALLING): (0.460, 0.326, 0.263, 0.225),
        ("gpt-4o", _CALLING): (0.420, 0.273, 0.220, 0.200),
        ("claude-3-5-sonnet-20240620", _CALLING): (0.360, 0.224, 0.169, 0.139),
        ("gpt-4o-mini", _CALLING): (0.225, 0.140, 0.110, 0.100),
        ("gpt-4o", "act"): (0.365, 0.217, 0.160, 0.140),
        ("gpt-4o", "react"): (0.325, 0.233, 0.185, 0.160),
    },
    "retail": {
        ("claude-3-5-sonnet-20241022", _CALLING): (0.692, 0.576, 0.509, 0.462),
        ("gpt-4o", _CALLING): (0.604, 0.491, 0.430, 0.383),
        ("claude-3-5-sonnet-20240620", _CALLING): (0.626, 0.506, 0.435, 0.387),
    },
}


def published_scores(domain: str) -> list[Json]:
    def entry(source: str, agent: tuple[str, str], *pass_hat: float) -> Json:
        return {
            "source": source,
            "split": "test",
            "tasks": _TEST_TASKS[domain],
            "model": agent[0],
            "strategy": agent[1],
            "policy": "published",
            "user_model": "gpt-4-0613" if source == "paper" else None,
            "pass_hat": {str(k): value for k, value in enumerate(pass_hat, 1)},
        }

    with_policy, without = _ABLATION[domain]
    ablated = {"policy": "none", "with_policy": {"1": with_policy}}
    return [
        *(entry("paper", agent, scores[domain]) for agent, scores in _PAPER.items()),
        entry("paper", ("gpt-4o", _CALLING), without) | ablated,
        *(entry("leaderboard", agent, *scores) for agent, scores in _LEADERBOARD[domain].items()),
    ]
