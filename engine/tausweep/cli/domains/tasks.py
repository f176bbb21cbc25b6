"""`tausweep tasks`."""

import secrets
import sys
from contextlib import redirect_stdout
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from tausweep.cli.options import flag

if TYPE_CHECKING:
    from tausweep.synthesis.drafting import Order


def _count(help: str) -> object:
    return typer.Option(min=1, max=10**9, metavar="N", help=help, show_default=False)


def command(
    domain: Annotated[str, typer.Argument(help="A domain's name or path.")],
    split: Annotated[str | None, typer.Option(help="The split to write.")] = None,
    generate: Annotated[
        int | None, typer.Option(metavar="N", help="Write this many fresh tasks instead.")
    ] = None,
    seed: Annotated[
        int | None,
        typer.Option(
            help="One seed gives the same tasks, or outlines to draft. Default: a secret."
        ),
    ] = None,
    writes: Annotated[
        int | None, typer.Option(help="The writes that each fresh task needs. Default: a mix.")
    ] = None,
    out: Annotated[
        Path | None, typer.Option(help="A new .json, .jsonl or .yaml file. Default: print JSON.")
    ] = None,
    draft: Annotated[int | None, flag("Have a model write this many new tasks.", "N")] = None,
    model: Annotated[str | None, flag("The writer, as provider/name.", "MODEL")] = None,
    solver: Annotated[
        str | None, flag("The agent that must pass each draft. Default: the writer.", "MODEL")
    ] = None,
    user_model: Annotated[
        str | None, flag("The solver's customer. Default: the solver.", "MODEL")
    ] = None,
    max_drafts: Annotated[int | None, _count("The most drafts. Default: 5 for each task.")] = None,
    max_tokens: Annotated[int | None, _count("The most tokens in any model's reply.")] = None,
    sweep: Annotated[
        Path | None, flag("Take endpoints, prices and rate limits from this sweep file.", "FILE")
    ] = None,
    budget: Annotated[str | None, flag("US dollars for drafting, across tries.", "USD")] = None,
    concurrency: Annotated[str | None, flag("Drafts in flight. Default: automatic.", "N")] = None,
    rpm: Annotated[str | None, flag("Requests a minute, for each endpoint.", "N")] = None,
    tpm: Annotated[str | None, flag("Tokens a minute, for each endpoint.", "N")] = None,
) -> None:
    """Write a domain's tasks, or fresh ones, as a file for `run --tasks`.

    If --draft is stopped early, it exits 3 or 130, and the same command goes on. It exits 1 if
    it reaches --max-drafts with too few tasks.
    """
    from tausweep.catalog.domains import load_domain
    from tausweep.catalog.user_code import user_errors
    from tausweep.errors import UsageError
    from tausweep.tasks.read import syntax_of
    from tausweep.tasks.write import dump_tasks, generate_tasks, write_new

    models: dict[str, Any] = {"model": model, "solver": solver, "user_model": user_model}
    limits = {"budget": budget, "concurrency": concurrency, "rpm": rpm, "tpm": tpm}
    others: dict[str, Any] = {"max_drafts": max_drafts, "max_tokens": max_tokens, "sweep": sweep}
    given = {
        f"--{name.replace('_', '-')}": value
        for name, value in (models | limits | others).items()
        if value is not None
    }
    if draft is not None:
        if generate is not None or split is not None:
            raise UsageError("Drafts are new tasks: give --draft without --generate or --split.")
        if empty := [name for name, value in given.items() if not str(value).strip()]:
            raise UsageError(f"{empty[0]} is empty: give it a value, or leave it out.")
        if model is None:
            raise UsageError("Drafting needs a writer: give --model, such as openai/gpt-4o.")
        if out is None:
            raise UsageError("Drafts are paid for, so they go to a file: give --out tasks.yaml.")
        from tausweep.synthesis.drafting import Order

        order = Order(count=draft, out=out, seed=seed, writes=writes, **(others | models))
        raise typer.Exit(_draft(domain, order, limits))
    if given:
        raise UsageError(f"{next(iter(given))} is for drafting: add --draft N, or leave it out.")
    if generate is None and (seed, writes) != (None, None):
        raise UsageError("--seed and --writes are for fresh tasks: add --generate N or --draft N.")
    if generate is not None and split is not None:
        raise UsageError("Fresh tasks belong to no split: give --split or --generate, not both.")
    syntax = syntax_of(out) if out else "json"
    loaded, drawn = load_domain(domain), secrets.randbits(96) if seed is None else seed
    with user_errors(f"The tasks of {loaded.name}"):
        if generate is None:
            tasks = loaded.split(split)
        else:
            tasks = generate_tasks(loaded, generate, drawn, writes)
    text = dump_tasks(tasks, syntax)
    if out:
        write_new(out, text)
        print(f"Wrote {len(tasks)} tasks to {out}.", file=sys.stderr)
    else:
        sys.stdout.buffer.write(text.encode())
    if generate is not None and seed is None:
        print(f"To make the same tasks again, keep this private: --seed {drawn}", file=sys.stderr)


def _draft(domain: str, order: "Order", limits: dict[str, str | None]) -> int:
    from tausweep.catalog.domains import load_domain
    from tausweep.report.terminal import show
    from tausweep.runner.batch import exit_status
    from tausweep.synthesis.drafting import Drafting
    from tausweep.synthesis.report import drafting_report

    # What a domain prints is not a result.
    with redirect_stdout(sys.stderr):
        drafted = Drafting(load_domain(domain), order, limits, source=domain).run()
    show(drafting_report(drafted))
    if drafted.causes:
        return exit_status(drafted.causes, interrupted=drafted.interrupted)
    return int(len(drafted.tasks) < order.count)
