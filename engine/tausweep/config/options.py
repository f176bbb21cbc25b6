"""The one table of a sweep's options, which are both flags and keywords of `tausweep.run`.

A new option is a row here and a field of the same name in `Settings` or `AgentSettings`. This
module is read for `--help`, so it imports nothing slow.
"""

from typing import NamedTuple


class Option(NamedTuple):
    metavar: str
    """It is empty for a switch, which has a `--no-` form too."""
    help: str
    adds_to: str | None = None
    """The list in `Settings` that the option fills. Such an option can be repeated."""
    env: bool = False
    """`Environment` takes it too."""


FLAGS = {
    # What is measured.
    "domain": Option("NAME", "A domain's name or path.", "domains"),
    "model": Option("MODEL", "The agent's model, as provider/name.", "agents"),
    "user_model": Option(
        "MODEL",
        "The customer's model. By default it is the benchmark's own; on hotel and your own "
        "domains, it is the first --model.",
        "customers",
        env=True,
    ),
    "agent": Option(
        "STRATEGY",
        "tool-calling, act, react, few-shot, reference, noop, or your own, as module:function, "
        "file.py:function or a2a:URL.",
        "agents",
    ),
    "user": Option(
        "STRATEGY", "llm, react, verify, reflection, human, or your own.", "customers", env=True
    ),
    "judge": Option("MODEL", "The judge's model, or none.", env=True),
    "trials": Option("N", "How many times each task is run."),
    "split": Option("NAME", "Which of the domain's splits to run.", env=True),
    "task_ids": Option("IDS", "Only these tasks, as in 3,7,10-19."),
    "num_tasks": Option("N", "Only the first N tasks of each domain."),
    "tasks": Option("FILE", "Your own tasks: JSON, JSON Lines or YAML.", env=True),
    "policy": Option("POLICY", "published, none, a variant or a file.", "policies", env=True),
    "persona": Option(
        "TEXT", "none, impatient, confused, terse, pushy, a file or text.", "personas", env=True
    ),
    "retrieval": Option("NAME", "How to search documents, such as bm25.", "retrievals", env=True),
    "disguise": Option("SEED", "Rename ids and people, so that memory cannot help.", env=True),
    "temperature": Option("X", "The agent's temperature; `default` sends none."),
    "reasoning_effort": Option("EFFORT", "The agent's reasoning effort."),
    "max_tokens": Option("N", "The most tokens in a reply of the agent."),
    "examples": Option("FILE", "Conversations for the few-shot agent."),
    "give_up_on": Option("NAMES", "Exceptions of your own agent that score 0, with commas."),
    "keep": Option("prompts", "Also store each request of your own agent."),
    "seed": Option("N", "Seeds the choice of few-shot examples, and τ³'s requests.", env=True),
    "max_steps": Option("N", "Replaces the benchmark's step limit.", env=True),
    "max_errors": Option("N", "Replaces the benchmark's limit on tool errors.", env=True),
    # How it is run.
    "concurrency": Option("N", "Episodes in flight, or a ladder: 32,128. Default: automatic."),
    "rpm": Option("N", "Requests a minute, for each endpoint.", env=True),
    "tpm": Option("N", "Input plus output tokens a minute, for each endpoint.", env=True),
    "tier": Option("NAME", "The vendor's service tier, such as flex; or standard.", env=True),
    "price_per_hour": Option("USD", "What the agent's server costs an hour."),
    "budget": Option("USD", "US dollars for the whole run, across resumes; or none.", env=True),
    "deadline": Option("TIME", "Stop after this long, such as 6h; or none."),
    "stream": Option("", "Stream replies. Default: only where it is needed.", env=True),
    "timeout": Option(
        "TIME", "The time limit on a request, or a stream's silence. Default: 10m.", env=True
    ),
    "workers": Option("N", "How many processes to run, under Ray."),
    "ray": Option("ADDRESS", "The address of a Ray cluster; or none."),
    "tag": Option("KEY=VALUE", "A label for the results, such as commit=1a2b3c.", "tags"),
    "mirror": Option("URL", "Also upload the run, to s3://… or the like; or none."),
    "out": Option("RUN", "The run's folder. Default: a new one under runs/.", env=True),
}
# Endpoints are tables, so they have no flag.
OPTIONS = (*FLAGS, "endpoints")
ENVIRONMENT_OPTIONS = (*(name for name, option in FLAGS.items() if option.env), "endpoints")
LISTS = {name: option.adds_to for name, option in FLAGS.items() if option.adds_to}
