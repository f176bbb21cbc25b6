"""`tausweep tau2 run`: the command line of τ³-bench's own `tau2 run`, in text mode."""

import json
import os
import shlex
import sys
from argparse import Namespace
from collections import Counter
from datetime import datetime
from math import comb
from pathlib import Path
from typing import Any

import tausweep
from tausweep_domains.tau3.command.flags import parse
from tausweep_domains.tau3.command.options import run_options

INCOMPLETE, INTERRUPTED = 3, 130


def main(argv: list[str]) -> int:
    """Run with the flags of τ³-bench's `tau2 run`, and leave its results file."""
    args = parse(argv)
    options = run_options(args)
    name = args.save_to or _new_name(args)
    file = _simulations() / name / "results.json"
    folder = file.with_name("run")
    resume = _resumes(args, options, folder, file)
    try:
        run = tausweep.run(out=folder, resume=resume, **options)
    except KeyboardInterrupt:
        _say_how_to_go_on("Interrupted", folder, name)
        return INTERRUPTED
    if not run.complete:
        _say_how_to_go_on("Incomplete", folder, name)
        return INCOMPLETE
    _print_metrics(_save(run, file, args)["simulations"], args.num_trials)
    print(f"Results saved to {file}")
    print(f"The run is in {shlex.quote(str(folder))}.", file=sys.stderr)
    return 0


def _simulations() -> Path:
    return Path(os.environ.get("TAU2_DATA_DIR") or "data", "simulations")


def _new_name(args: Namespace) -> str:
    agent, user = (name.rpartition("/")[2] for name in (args.agent_llm, args.user_llm))
    name = f"{datetime.now():%Y%m%d_%H%M%S}_{args.domain}_{args.agent}_{agent}_{args.user}_{user}"
    while (_simulations() / name).exists():
        name += "_"
    return name


def _resumes(args: Namespace, options: dict[str, Any], folder: Path, file: Path) -> bool:
    if not (folder / "run.json").exists():
        if file.exists():
            raise tausweep.UsageError(
                f"{file} was not written by tausweep, so it cannot be resumed: give another "
                f"--save-to. `tausweep import {shlex.quote(str(file))}` reads it as a run."
            )
        return False
    # A resume would add these as further setups, but a results file holds only one.
    stored = tausweep.load_run(folder).record.settings
    for flags, key, now in (
        ("--domain", "domains", {"name": options["domain"]}),
        ("--domain", "policies", options["policy"]),
        ("--agent-llm or --agent-llm-args", "agents", options["model"]),
        ("--retrieval-config or its kwargs", "retrievals", options["retrieval"]),
    ):
        if stored.get(key) != [now]:
            raise tausweep.UsageError(
                f"{folder} holds a run with another {flags}: put it back, or give another "
                "--save-to."
            )
    if not args.auto_resume:
        print(f"{folder} already holds a run. Resume it? (y/n)", file=sys.stderr)
        if sys.stdin.readline().strip().lower() != "y":
            raise tausweep.UsageError(
                "It was not resumed: give --auto-resume or another --save-to."
            )
    return True


def _say_how_to_go_on(state: str, folder: Path, name: str) -> None:
    if (folder / "run.json").exists():
        print(
            f"{state}: some episodes are not scored, and upstream's pass^k would leave them out, "
            "so no results file is written. To finish the run and write it, give the same command "
            f"with:\n  --save-to {shlex.quote(name)} --auto-resume",
            file=sys.stderr,
        )


def _save(run: "tausweep.Run", file: Path, args: Namespace) -> Any:
    """The models keep the script's spelling, by which upstream matches one file with another."""
    [draft] = tausweep.export_run(run, file.with_suffix(".draft"))
    results = json.loads(draft.read_bytes())
    results["info"]["agent_info"]["llm"] = args.agent_llm
    results["info"]["user_info"]["llm"] = args.user_llm
    draft.write_text(json.dumps(results, indent=2), "utf-8")
    draft.replace(file)
    return results


def _print_metrics(simulations: list[dict[str, Any]], trials: int) -> None:
    passes: Counter[str] = Counter()
    for simulation in simulations:
        passes[simulation["task_id"]] += simulation["reward_info"]["reward"] == 1
    print(f"Average Reward: {passes.total() / len(simulations):.4f}")
    for k in range(1, trials + 1):
        chances = [comb(passed, k) / comb(trials, k) for passed in passes.values()]
        print(f"Pass^{k}: {sum(chances) / len(chances):.3f}")
