"""What commands share: the flags of `run` and `resume`, and the argument that names a run."""

import inspect
from collections.abc import Callable
from typing import Annotated, Any

from typer import Argument, Option


def flag(help: str, metavar: str) -> object:
    return Option(help=help, metavar=metavar, show_default=False)


Several = list[str] | None
Text = str | None
StoredRun = Annotated[str, Argument(metavar="RUN", help="A run's folder, or its mirror.")]

# What is measured.
Domain = Annotated[Several, flag("A domain's name or path. Repeatable.", "NAME")]
Model = Annotated[Several, flag("The agent's model, as provider/name. Repeatable.", "MODEL")]
UserModel = Annotated[Several, flag("The customer's model. Repeatable.", "MODEL")]
Agent = Annotated[
    Several,
    flag(
        "tool-calling, act, react, few-shot, reference, noop, or your own, as module:function or "
        "file.py:function. Repeatable.",
        "STRATEGY",
    ),
]
User = Annotated[
    Several, flag("llm, react, verify, reflection, human, or your own. Repeatable.", "STRATEGY")
]
Judge = Annotated[Text, flag("The judge's model, or none.", "MODEL")]
Trials = Annotated[Text, flag("Tries of each task.", "N")]
Split = Annotated[Text, flag("Which of the domain's splits.", "NAME")]
TaskIds = Annotated[Text, flag("Only these tasks, as in 3,7,10-19.", "IDS")]
NumTasks = Annotated[Text, flag("Only the first N tasks of each domain.", "N")]
Tasks = Annotated[Text, flag("Your own tasks: JSON, JSON Lines or YAML.", "FILE")]
Policy = Annotated[Several, flag("published, none, a variant or a file. Repeatable.", "POLICY")]
Persona = Annotated[
    Several,
    flag("none, impatient, confused, terse, pushy, a file or your words. Repeatable.", "TEXT"),
]
Retrieval = Annotated[
    Several, flag("How the agent reaches documents, such as bm25. Repeatable.", "NAME")
]
Temperature = Annotated[Text, flag("The agent's; `default` sends none.", "X")]
ReasoningEffort = Annotated[Text, flag("The agent's.", "EFFORT")]
MaxTokens = Annotated[Text, flag("The agent's output cap.", "N")]
Examples = Annotated[Text, flag("Conversations for the few-shot agent.", "FILE")]
Seed = Annotated[Text, flag("For few-shot draws, and τ³'s request seeds.", "N")]
MaxSteps = Annotated[Text, flag("In place of the edition's step limit.", "N")]
MaxErrors = Annotated[Text, flag("In place of the edition's limit on tool errors.", "N")]

# How it is run.
Concurrency = Annotated[Text, flag("Episodes in flight. By default it finds itself.", "N")]
Rpm = Annotated[Text, flag("Requests a minute, for each endpoint.", "N")]
Tpm = Annotated[Text, flag("Input plus output tokens a minute, for each endpoint.", "N")]
Budget = Annotated[Text, flag("US dollars for the whole run, across resumes; or none.", "USD")]
Deadline = Annotated[Text, flag("Stop after this long, such as 6h; or none.", "TIME")]
Timeout = Annotated[Text, flag("The limit on one request. Default: 10m.", "TIME")]
Workers = Annotated[Text, flag("Processes, under Ray.", "N")]
Ray = Annotated[Text, flag("The address of a Ray cluster; or none.", "ADDRESS")]
Mirror = Annotated[Text, flag("Also upload the run, to s3://… or the like; or none.", "URL")]
Out = Annotated[Text, flag("The run's folder. Default: a new one under runs/.", "RUN")]


def _shared(
    *,
    domain: Domain = None,
    model: Model = None,
    user_model: UserModel = None,
    agent: Agent = None,
    user: User = None,
    judge: Judge = None,
    trials: Trials = None,
    split: Split = None,
    task_ids: TaskIds = None,
    num_tasks: NumTasks = None,
    tasks: Tasks = None,
    policy: Policy = None,
    persona: Persona = None,
    retrieval: Retrieval = None,
    temperature: Temperature = None,
    reasoning_effort: ReasoningEffort = None,
    max_tokens: MaxTokens = None,
    examples: Examples = None,
    seed: Seed = None,
    max_steps: MaxSteps = None,
    max_errors: MaxErrors = None,
    concurrency: Concurrency = None,
    rpm: Rpm = None,
    tpm: Tpm = None,
    budget: Budget = None,
    deadline: Deadline = None,
    timeout: Timeout = None,
    workers: Workers = None,
    ray: Ray = None,
    mirror: Mirror = None,
    out: Out = None,
) -> None:
    """Values stay text here, so that the settings check flags and sweep files alike."""


def with_sweep_flags(command: Callable[..., None]) -> Callable[..., None]:
    """Give a command that takes `**options` every flag of a sweep."""
    own = inspect.signature(command)
    named = [each for each in own.parameters.values() if each.kind != each.VAR_KEYWORD]
    flags = inspect.signature(_shared).parameters.values()
    described: Any = command
    described.__signature__ = own.replace(parameters=[*named, *flags])
    described.__annotations__ |= _shared.__annotations__
    return command
