"""What commands share: the flags of `run` and `resume`, and the argument that names a run."""

from collections.abc import Callable
from inspect import Parameter, signature
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from tausweep.config.options import FLAGS


def flag(help: str, metavar: str) -> object:
    return Option(help=help, metavar=metavar, show_default=False)


JsonFlag = Annotated[bool, Option("--json", help="Print JSON.")]
MarkdownFlag = Annotated[bool, Option("--markdown", help="Print Markdown.")]
SweepFile = Annotated[Path | None, Argument(metavar="[SWEEP.toml]", help="Flags override it.")]
PricesFile = Annotated[
    Path | None, flag("Show costs at the prices in this file's endpoint tables.", "FILE")
]
StoredRun = Annotated[str, Argument(metavar="RUN", help="A run's folder, or its mirror.")]
Margin = Annotated[float, Option(help="A drop in pass^1 to tolerate, such as 0.02 for two points.")]
MaxCostRise = Annotated[
    float | None, Option(help="Also gate on cost per episode: 0.25 tolerates a rise of 25%.")
]
MaxLatencyRise = Annotated[
    float | None, Option(help="Also gate on the agent's mean latency, in the same way.")
]


def with_sweep_flags(command: Callable[..., None]) -> Callable[..., None]:
    """Give a command that takes `**options` every flag of a sweep."""
    own = signature(command)
    parameters = [each for each in own.parameters.values() if each.kind != each.VAR_KEYWORD]
    for name, option in FLAGS.items():
        # Values stay text here, so that the settings check flags and sweep files alike.
        kind: Any = Annotated[str | None, flag(option.help, option.metavar)]
        if not option.metavar:
            kind = Annotated[bool | None, Option(help=option.help, show_default=False)]
        elif option.adds_to:
            kind = Annotated[list[str] | None, flag(f"{option.help} Repeatable.", option.metavar)]
        parameters.append(Parameter(name, Parameter.KEYWORD_ONLY, default=None, annotation=kind))
        command.__annotations__[name] = kind
    vars(command)["__signature__"] = own.replace(parameters=parameters)
    return command
