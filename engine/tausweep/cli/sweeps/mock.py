"""`tausweep mock`."""

import math
from pathlib import Path
from typing import Annotated

import typer
from typer import Option

from tausweep.cli.options import flag

RECORDED, RECORDED_DOMAIN = "tau1/airline/recorded-gpt-4o.json.gz", "airline"


def _number(description: str, metavar: str, least: int = 0, most: float = math.inf) -> object:
    """Typer's own `min` and `max` would print `x>=0` in the help, and let NaN through."""

    def check(value: float | None) -> float | None:
        if value is not None and not (least <= value <= most and value < math.inf):
            allowed = f"from {least} to {most}" if most < math.inf else f"of {least} or more"
            raise typer.BadParameter(f"give a number {allowed}.")
        return value

    return Option(callback=check, help=description, metavar=metavar)


def command(
    file: Annotated[
        str | None,
        typer.Argument(
            metavar="FILE", help="With --replay: a τ-bench results file.", show_default=RECORDED
        ),
    ] = None,
    domain: Annotated[
        list[str] | None,
        Option(
            help="A name or a path. Repeatable.",
            metavar="NAME",
            show_default="all whose data is on disk",
        ),
    ] = None,
    split: Annotated[str | None, flag("Play this split only.", "NAME")] = None,
    tasks: Annotated[Path | None, flag("Play the tasks in this file.", "FILE")] = None,
    replay: Annotated[bool, Option("--replay", help="Play back recorded conversations.")] = False,
    any_task: Annotated[
        bool, Option("--any-task", help="With --replay: ignore the task, for timing only.")
    ] = False,
    slip: Annotated[
        float, _number("Slip rate of models whose name gives none.", "SHARE", most=1)
    ] = 0.0,
    seed: Annotated[int, Option(help="Decides slips, faults and latencies.", metavar="N")] = 0,
    latency: Annotated[float, _number("Mean seconds per reply, ±50%.", "SECONDS")] = 0.0,
    rpm: Annotated[int | None, _number("Requests per minute.", "N", least=1)] = None,
    tpm: Annotated[
        int | None, _number("Input plus output tokens per minute.", "N", least=1)
    ] = None,
    itpm: Annotated[
        int | None, _number("Uncached input tokens per minute, as at Anthropic.", "N", least=1)
    ] = None,
    otpm: Annotated[
        int | None, _number("Output tokens per minute, as at Anthropic.", "N", least=1)
    ] = None,
    cached: Annotated[
        float | None, _number("Share of every prompt that is cached.", "SHARE", most=1)
    ] = None,
    limit_headers: Annotated[bool, Option(help="Send x-ratelimit and retry-after.")] = True,
    faults: Annotated[float, _number("Share of requests that fail.", "SHARE", most=1)] = 0.0,
    outage: Annotated[
        tuple[float, float] | None,
        flag("Answer 503 for a time, in seconds from the first request.", "AFTER FOR"),
    ] = None,
    quota: Annotated[int | None, _number("Replies until the credit runs out.", "N")] = None,
    key: Annotated[str | None, flag("Answer 401 to any other key.", "KEY")] = None,
    port: Annotated[int, _number("0 takes any free port.", "N", most=65535)] = 8400,
    lifetime: Annotated[float | None, _number("Stop after this many seconds.", "SECONDS")] = None,
) -> None:
    """Serve simulated models on loopback, as an OpenAI-compatible provider.

    The models are reference, noop, slip-RATE and slip-RATE-KIND. Prints its base URL.
    """
    from tausweep.catalog.domains import load_domain
    from tausweep.errors import UsageError
    from tausweep.mock.library import Library
    from tausweep.mock.provider import Conditions, Provider
    from tausweep.mock.replay import Replay, read_recordings
    from tausweep.mock.server import Server
    from tausweep.mock.simulation import Simulation

    if file and not replay:
        raise UsageError(f"Add --replay to play back {file}, or give tasks with --tasks.")
    if any_task and not replay:
        raise UsageError("--any-task only serves recordings: add --replay.")
    if replay and slip:
        raise UsageError("Recorded conversations cannot slip: leave out --slip or --replay.")
    if replay and len(domain or ()) > 1:
        raise UsageError("--replay plays one domain: give the --domain that was recorded.")
    if tpm and (itpm or otpm):
        raise UsageError("--tpm is OpenAI's kind of limit: give it, or else --itpm and --otpm.")
    if outage and not all(0 <= seconds < math.inf for seconds in outage):
        raise UsageError("--outage takes two numbers of seconds, 0 or more, as in --outage 5 30.")
    recordings = read_recordings(file or RECORDED) if replay else None
    names = domain or ([RECORDED_DOMAIN] if replay else [])
    library = Library([load_domain(name) for name in names], split, tasks)
    responder = (
        Replay(recordings, library, any_task=any_task)
        if recordings
        else Simulation(library, seed=seed, slip=slip)
    )
    conditions = Conditions(
        latency=latency,
        rpm=rpm,
        tpm=tpm,
        itpm=itpm,
        otpm=otpm,
        cached=cached,
        limit_headers=limit_headers,
        faults=faults,
        outage=outage,
        quota=quota,
        key=key,
        seed=seed,
    )
    server = Server(Provider(responder, conditions), port)
    print(server.url, flush=True)
    server.serve(lifetime)
