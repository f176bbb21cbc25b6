"""`tausweep tau-bench`: the command line of τ-bench's own `run.py`."""

import argparse
import io
import json
import shlex
import sys
from collections import Counter
from datetime import datetime, timedelta
from math import comb
from pathlib import Path
from typing import Any

import tausweep
from tausweep_domains.common.litellm_names import endpoint, load_env, preset

INCOMPLETE, INTERRUPTED = 3, 130


def main(argv: list[str]) -> int:
    """Run with the flags of τ-bench's run.py, and leave its results file."""
    args = _parser().parse_args(argv)
    flags = Counter(word.partition("=")[0] for word in argv if word.startswith("--"))
    for flag in (flag for flag, times in flags.items() if times > 1):
        print(f"{flag} is given again, so only the last one is used.", file=sys.stderr)
    options, last = _options(args)
    file = _results_path(args)
    folder = file.with_suffix("")
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")
    print(args)
    print(f"Loading user with strategy: {args.user_strategy}")
    tasks = args.task_ids or f"{args.start_index} to {last}"
    print(f"Running tasks {tasks} (checkpoint path: {file})", flush=True)
    try:
        run = tausweep.run(out=folder, **options)
    except KeyboardInterrupt:
        _say_how_to_go_on("Interrupted", folder, file)
        return INTERRUPTED
    if not run.complete:
        _say_how_to_go_on("Incomplete", folder, file)
        return INCOMPLETE
    tausweep.export_run(run, file)
    _print_results(json.loads(file.read_bytes()), args.num_trials)
    print(f"\n📄 Results saved to {file}\n")
    print(f"The run is in {shlex.quote(str(folder))}.", file=sys.stderr)
    return 0


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="tausweep tau-bench", description=main.__doc__)
    add = parser.add_argument
    add("--num-trials", type=int, default=1)
    add("--env", choices=["retail", "airline"], default="retail")
    add("--model", required=True, help="the agent's model")
    add("--model-provider", required=True, help="its provider, by LiteLLM's name")
    add("--user-model", default="gpt-4o", help="the customer's model")
    add("--user-model-provider", help="required, unless the customer is human")
    agents = ["tool-calling", "act", "react", "few-shot"]
    add("--agent-strategy", choices=agents, default="tool-calling")
    add("--temperature", type=float, default=0.0, help="the agent's")
    add("--task-split", choices=["train", "test", "dev"], default="test")
    add("--start-index", type=int, default=0)
    add("--end-index", type=int, default=-1, help="one past the last task, or -1 for all")
    add("--task-ids", type=int, nargs="+", help="in place of the range")
    add("--log-dir", default="results", help="for the results file and the run's folder")
    add("--max-concurrency", type=int, default=1, help="episodes in flight")
    add("--seed", type=int, default=10, help="for few-shot draws")
    add("--shuffle", type=int, default=0, help="no effect: no episode depends on the order")
    add("--user-strategy", choices=["human", "llm", "react", "verify", "reflection"], default="llm")
    add("--few-shot-displays-path", help="by default, the published examples")
    return parser


def _options(args: argparse.Namespace) -> tuple[dict[str, Any], int]:
    """The keywords of `tausweep.run`, and where the range of tasks ends."""
    load_env()
    human = args.user_strategy == "human"
    if not (human or args.user_model_provider):
        raise tausweep.UsageError("The customer has no provider: give --user-model-provider.")
    size = len(tausweep.load_domain(args.env).split(args.task_split))
    last = size if args.end_index == -1 else min(args.end_index, size)
    task_ids = args.task_ids or range(max(args.start_index, -1), last)
    if not task_ids:
        raise tausweep.UsageError(
            f"No task lies between --start-index {args.start_index} and --end-index "
            f"{args.end_index}: the split has tasks 0 to {size - 1}."
        )
    providers = [args.model_provider, *([] if human else [args.user_model_provider])]
    options = {
        "domain": args.env,
        "split": args.task_split,
        "task_ids": None if task_ids == range(size) else task_ids,
        "trials": args.num_trials,
        "model": _model(args.model_provider, args.model),
        "agent": args.agent_strategy,
        # As the edition's default, 0 is not sent to a model that refuses a temperature.
        "temperature": args.temperature or None,
        "examples": args.few_shot_displays_path if args.agent_strategy == "few-shot" else None,
        "user_model": None if human else _model(args.user_model_provider, args.user_model),
        "user": args.user_strategy,
        "seed": abs(args.seed),
        "concurrency": args.max_concurrency,
        "endpoints": {preset(each): table for each in providers if (table := endpoint(each))},
    }
    return options, last


def _model(provider: str, name: str) -> str:
    return f"{preset(provider)}/{name.removeprefix(f'{provider}/')}"


def _results_path(args: argparse.Namespace) -> Path:
    model, user_model = (name.rpartition("/")[2] for name in (args.model, args.user_model))
    name = (
        f"{args.agent_strategy}-{model}-{args.temperature}_range_{args.start_index}-"
        f"{args.end_index}_user-{user_model}-{args.user_strategy}"
    )
    started = datetime.now()
    while True:
        file = Path(args.log_dir, f"{name}_{started:%m%d%H%M%S}.json")
        if not (file.exists() or file.with_suffix("").exists()):
            return file
        started += timedelta(seconds=1)


def _say_how_to_go_on(state: str, folder: Path, file: Path) -> None:
    if not (folder / "run.json").exists():
        return
    run, out = shlex.quote(str(folder)), shlex.quote(str(file))
    print(
        f"{state}: some episodes are not scored, and a results file would count them as failures, "
        f"so none is written. To finish the run and write it:\n"
        f"  tausweep resume {run}\n  tausweep export {run} --out {out}",
        file=sys.stderr,
    )


def _print_results(entries: list[dict[str, Any]], trials: int) -> None:
    passes: Counter[int] = Counter()
    for entry in entries:
        passes[entry["task_id"]] += entry["reward"] == 1
        print("✅" if entry["reward"] == 1 else "❌", f"task_id={entry['task_id']}", entry["info"])
        print("-----")
    print(f"🏆 Average reward: {passes.total() / len(entries)}")
    print("📈 Pass^k")
    for k in range(1, trials + 1):
        chances = [comb(passed, k) / comb(trials, k) for passed in passes.values()]
        print(f"  k={k}: {sum(chances) / len(chances)}")
