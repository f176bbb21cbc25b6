"""The flags of `tau2 run`, with its defaults, and those that tausweep cannot honour."""

import json
import sys
from argparse import SUPPRESS, ArgumentParser, ArgumentTypeError, Namespace
from typing import Any

from tausweep import UsageError

DOMAINS = ("airline", "retail", "telecom", "telecom-workflow", "banking_knowledge")
_MODEL = "gpt-4.1-2025-04-14"
_COMMANDS = {
    "view": "tausweep view RUN",
    "evaluate-trajs": "tausweep rescore RUN",
    "review": "tausweep triage RUN",
    "submit": "tausweep export RUN --format submission",
}
_REFUSED = {
    "--timeout": "a limit on an episode's time would let a slow provider fail the model",
    "--enforce-communication-protocol": "text beside a tool call is always allowed",
    "--auto-review": "`tausweep triage RUN --judge MODEL` reviews a run afterwards",
    "--reasoning-effort": "it is for voice, and text mode reads it from --agent-llm-args",
    "--audio-native": "tausweep has only the text mode",
}
_RETRIED = "a failed request is retried, so no conversation is played again"
_LOGGED = "every reply and event is in the run's folder"
_NOT_NEEDED = {
    **dict.fromkeys(("--max-retries", "--retry-delay"), _RETRIED),
    **dict.fromkeys(("--log-level", "--verbose-logs", "--llm-log-mode"), _LOGGED),
    **dict.fromkeys(("--user-persona", "--hallucination-retries"), "only voice mode reads it"),
    **dict.fromkeys(("--review-mode", "--review-model"), "only --auto-review reads it"),
}


def parse(argv: list[str]) -> Namespace:
    command = argv[0] if argv else "--help"
    if command not in ("run", "-h", "--help"):
        remedy = f"use `{_COMMANDS[command]}`" if command in _COMMANDS else "give `tau2 run …`"
        raise UsageError(f"`tausweep tau2` has only the command run, not {command!r}: {remedy}.")
    args, unknown = _parser().parse_known_args(argv[1:] if command == "run" else [command])
    for flag in (flag for flag in _REFUSED if flag in args):
        raise UsageError(f"{flag} cannot be honoured, as {_REFUSED[flag]}. Leave it out.")
    if unknown:
        flag = unknown[0].partition("=")[0]
        raise UsageError(f"{flag} is no flag of `tau2 run` in text mode: leave it out.")
    if args.domain not in DOMAINS:
        fault = (
            f"--domain {args.domain} is not in tausweep" if args.domain else "--domain is needed"
        )
        raise UsageError(f"{fault}: give one of {', '.join(DOMAINS)}.")
    for role, usual in (("agent", "llm_agent"), ("user", "user_simulator")):
        if (given := getattr(args, role)) != usual:
            raise UsageError(
                f"--{role} {given} cannot be honoured: give {usual}, or run your own with "
                f"`tausweep run --{role} FILE.py:FUNCTION`."
            )
    for flag in (flag for flag in _NOT_NEEDED if flag in args):
        print(f"{flag} has no effect: {_NOT_NEEDED[flag]}.", file=sys.stderr)
    return args


def _parser() -> ArgumentParser:
    parser = ArgumentParser(
        prog="tausweep tau2 run",
        description="Run with the flags of τ³-bench's `tau2 run`, and leave its results file.",
        epilog=f"Accepted, with no effect: {', '.join(_NOT_NEEDED)}.",
    )
    add = parser.add_argument
    add("--domain", "-d", help=", ".join(DOMAINS))
    add("--num-trials", type=int, default=1)
    for role, usual in (("agent", "llm_agent"), ("user", "user_simulator")):
        add(f"--{role}", default=usual, help=f"only {usual}")
        add(f"--{role}-llm", default=_MODEL, help=f"by LiteLLM's name (default: {_MODEL})")
        add(f"--{role}-llm-args", type=_object, default={"temperature": 0.0}, metavar="JSON")
    add("--task-set-name", help="the domain's own, telecom_small or telecom_full")
    add("--task-split-name", default="base")
    add("--task-ids", nargs="+")
    add("--num-tasks", type=int)
    add("--max-steps", type=int, default=200)
    add("--max-errors", type=int, default=10)
    add("--seed", type=int, default=300)
    add("--retrieval-config", help="for banking_knowledge (default: alltools)")
    add("--retrieval-config-kwargs", type=_object, default={}, metavar="JSON")
    add("--save-to", help="a folder under data/simulations, for results.json and the run")
    add("--auto-resume", action="store_true", help="resume that run without asking")
    add("--max-concurrency", type=int, default=3, help="episodes in flight")
    add("--workers", type=int, default=0, help="multiplies --max-concurrency, in one process")
    add("--provider-limit", type=_limits, default={}, help="such as openai=40,gemini=20")
    for flag in (*_REFUSED, *_NOT_NEEDED):
        add(flag, dest=flag, nargs="?", default=SUPPRESS, help=SUPPRESS)
    return parser


def _object(text: str) -> dict[str, Any]:
    """The text is never repeated in a message, since it may hold a key."""
    try:
        parsed = json.loads(text)
    except (ValueError, RecursionError):
        parsed = None
    if not isinstance(parsed, dict):
        raise ArgumentTypeError("""give a JSON object, such as '{"name": 1}'""")
    return parsed


def _limits(text: str) -> dict[str, int]:
    pairs = (each.partition("=") for each in text.split(",") if each.strip())
    try:
        return {name.strip(): int(limit) for name, _, limit in pairs}
    except ValueError:
        raise ArgumentTypeError("give PROVIDER=NUMBER, with commas between") from None
