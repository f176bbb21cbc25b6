"""What programs may rely on. `public_api.txt` only ever gains lines."""

import dataclasses
import inspect
from pathlib import Path

import typer

import tausweep
from tausweep.cli.app import build
from tausweep.config.overrides import OPTIONS
from tausweep.config.settings import Settings
from tausweep.store.schema import EPISODES
from tausweep.world.database import Table
from tausweep.world.world import Result

MEMBERS = {
    tausweep.AgentView: "random call episode_id model_name base_url api_key mcp_url",
    tausweep.CustomerView: "random",
    tausweep.Database: "disguised",
    tausweep.DataSource: "read provenance",
    tausweep.Domain: "new_world split splits task prompt with_retrieval",
    tausweep.FetchContext: "embed rerank embedder",
    tausweep.Environment: "reset close task_ids reset_sync close_sync",
    tausweep.Message: "system user assistant text from_openai to_openai",
    tausweep.Run: "episodes calls complete errors",
    tausweep.Tool: "name schema",
    tausweep.World: "call changes hash fork db",
    tausweep.Rollout: "step fork messages tools world done stop reward chat components cut_off "
    "step_sync",
    Table: "edit find",
    Result: "text error",
}
MADE_BY_US = (
    tausweep.FetchContext,
    tausweep.Rollout,
    tausweep.Run,
    tausweep.World,
    tausweep.AgentView,
    tausweep.CustomerView,
)


def arguments(name, function):
    for place, each in enumerate(inspect.signature(function).parameters.values()):
        position = "" if each.kind in (each.KEYWORD_ONLY, each.VAR_KEYWORD) else f" at {place}"
        optional = each.default is not each.empty or each.kind.name.startswith("VAR")
        yield f"{name}({each.name}){position}{'' if optional else ' required'}"


def python_names():
    for name in tausweep.__all__:
        yield name
        found = getattr(tausweep, name)
        is_error = isinstance(found, type) and issubclass(found, Exception)
        if callable(found) and not is_error and found not in MADE_BY_US:
            yield from arguments(name, found)
        elif dataclasses.is_dataclass(found):
            yield from (f"{name}.{f.name}" for f in dataclasses.fields(found) if f.name[0] != "_")
    for owner, members in MEMBERS.items():
        for member in members.split():
            name, found = f"{owner.__name__}.{member}", getattr(owner, member)
            yield name
            if inspect.isfunction(found) or inspect.ismethod(found):
                yield from (line for line in arguments(name, found) if "(self)" not in line)
    yield from (f"run({option}=)" for option in OPTIONS)


def flags(command, path="tausweep"):
    yield path
    for parameter in command.params:
        yield from (f"{path} {name}" for name in parameter.opts if name.startswith("--"))
    for name, child in getattr(command, "commands", {}).items():
        yield from flags(child, f"{path} {name}")


def stored_names():
    schema = Settings.model_json_schema()
    for table in (schema, *schema["$defs"].values()):
        yield from (f"sweep file {table['title']}.{key}" for key in table["properties"])
    for column in EPISODES:
        item = getattr(column.type, "value_type", column.type)
        members = [(f"{column.name}.{f.name}", f.type) for f in getattr(item, "fields", ())]
        for name, kind in members or [(column.name, column.type)]:
            yield f"column {name}: {kind}"


def offered():
    return {*python_names(), *flags(typer.main.get_command(build())), *stored_names()}


def test_the_public_surface_is_exactly_what_is_pinned():
    pinned = set(Path(__file__).with_name("public_api.txt").read_text().splitlines())
    assert sorted(pinned - offered()) == [], "a released name may not change or go"
    assert sorted(offered() - pinned) == [], "pin these, if they are to be kept for ever"
