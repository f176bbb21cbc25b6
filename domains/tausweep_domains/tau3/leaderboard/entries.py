"""pass^1 of the leaderboard's entries, in percent, for reports to place a run among.

The figures are Sierra Research's and its submitters', from `web/leaderboard/public/submissions` in
sierra-research/tau2-bench at the pinned commit. These are the standard text entries on today's
tasks. All have the same customer, and an agent's reasoning effort is in brackets.
"""

from tausweep_domains.common.tools import Json
from tausweep_domains.tau3.rules import RULES

CUSTOMER = "gpt-5.2"
BASE_TASKS = {"airline": 50, "retail": 114, "telecom": 114, "banking": 97}

_OLDER_DOMAINS = ("airline", "retail", "telecom")
_OLDER = {
    "Claude Opus 4.5 (high)": (84.0, 79.61, 92.32),
    "Claude Sonnet 4.5": (72.0, 72.37, 84.87),
    "GPT-5.2 (high)": (83.0, 81.58, 89.69),
    "GPT-5.2 (none)": (52.5, 75.0, 57.24),
    "GLM-5": (82.5, 73.68, 86.84),
    "Qwen3.5-397B-A17B": (81.5, 84.43, 97.81),
    "Gemini 3 Flash (high)": (82.5, 76.75, 91.23),
    "Gemini 3 Pro (high)": (80.5, 75.88, 91.01),
}
_BANKING = {
    "alltools": {
        "Qwen 3.8 Max (xhigh)": 55.15,
        "Claude Opus 5 (max)": 48.71,
        "Grok 4.5 (high)": 47.94,
        "GPT-5.6-sol (xhigh)": 46.91,
        "GPT-5.5 (xhigh)": 44.59,
        "Muse Spark 1.1 (xhigh)": 40.46,
        "Claude Opus 4.7 (max)": 40.21,
        "Claude Opus 4.8 (max)": 39.69,
        "Claude Fable 5 (max)": 39.69,
        "GPT-5.4 (xhigh)": 39.43,
        "Kimi K3 (max)": 37.11,
        "GLM-5.2 (xhigh)": 37.11,
        "GPT-5.2 (high)": 32.22,
        "Claude Opus 4.6 (max)": 27.32,
        "Gemini 3.1 Pro Preview (high)": 26.03,
        "Inkling (max)": 25.0,
        "Claude Opus 4.5 (high)": 24.74,
        "Grok 4.2 (high)": 18.04,
        "Grok 4 fast (high)": 15.72,
        "Gemini 2.5 Pro (high)": 13.66,
        "Grok 4.1 fast (high)": 13.14,
    },
    "terminal_use": {
        "Gemini 3 Flash (high)": 27.32,
        "Claude Sonnet 4.5": 25.26,
        "Gemini 3 Pro (high)": 18.04,
    },
    "qwen_embeddings": {"GPT-5.2 (none)": 12.63},
    "openai_embeddings": {"Qwen3.5-397B-A17B": 9.79, "GLM-5": 9.79},
}


def leaderboard(domain: str) -> Json:
    """For a domain's `provenance`: the entries, and the conditions that they were measured in."""
    if domain == "banking":
        boards = _BANKING
    else:
        boards = {"": {model: row[_OLDER_DOMAINS.index(domain)] for model, row in _OLDER.items()}}
    return {
        "as_of": "August 2026",
        "split": "base",
        "tasks": BASE_TASKS[domain],
        "user_model": CUSTOMER,
        "judge_model": RULES.judge_model if domain in ("retail", "banking") else None,
        "rules": {"max_steps": RULES.max_steps, "max_errors": RULES.max_errors},
        "percent_by_retrieval": boards,
    }
