"""The report as one HTML page that needs no network."""

import base64
import hashlib
from collections import defaultdict
from collections.abc import Iterator, Sequence
from importlib.resources import files
from pathlib import Path

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from tausweep.analysis.compare import manifest_diff
from tausweep.analysis.names import agent_names, run_name, titles
from tausweep.analysis.pivots import latest, series
from tausweep.analysis.profile.usage import profile
from tausweep.analysis.summary import Summary, summarise
from tausweep.analysis.tables.groups import load_all
from tausweep.messages import Json
from tausweep.report import blocks, overview
from tausweep.report import profile as profile_text
from tausweep.report.details import details
from tausweep.report.headline import warnings
from tausweep.report.html.charts import HUES, Chart, Charts, Series
from tausweep.report.html.explorer import Explorer
from tausweep.store.parts import saving
from tausweep.store.reader import Run
from tausweep.text import json_bytes, printable
from tausweep.version import __version__

_SCRIPTS = ("dom.js", "conversation.js", "grid.js")


def write_page(runs: Sequence[Run], file: Path) -> None:
    save_page(summarise(load_all(runs)), file)


def save_page(summaries: Sequence[Summary], file: Path) -> None:
    html = render(summaries, Explorer([summary.group for summary in latest(summaries)]))
    with saving(file) as draft:
        draft.write_text(html, encoding="utf-8")


def render(summaries: Sequence[Summary], explorer: Explorer, served: bool = False) -> str:
    """A page that is `served` asks its server for conversations. Any other holds a sample."""
    groups, current = [summary.group for summary in summaries], latest(summaries)
    names = agent_names([summary.group for summary in current])
    hues = {name: at % HUES for at, name in enumerate(dict.fromkeys(names.values()))}
    named = [(names[each.group], hues[names[each.group]], each) for each in current]
    charts, held = Charts(), {} if served else explorer.sample()
    runs = list(dict.fromkeys(group.run for group in groups))
    shown_runs = dict.fromkeys(summary.group.run for summary in current)
    content = {
        "title": run_name(runs[-1]),
        "runs": runs,
        "episodes": sum(summary.scores.episodes for summary in current),
        "warnings": list(warnings(groups)),
        "notes": list(overview.run_notes(summaries)),
        "named": named,
        "charts": list(_score_charts(charts, named, summaries)),
        "tables": [*overview.layouts(current), *overview.trends(summaries)],
        "titles": titles(groups),
        "profiles": [_profile(charts, run, summaries) for run in shown_runs],
        "served": served,
        "held": len(held),
        "data": _embedded(explorer.grids() | {"served": served, "episodes": held}),
    }
    style = _asset("page.css") + charts.css()
    script = '"use strict";\n' + "".join(map(_asset, _SCRIPTS))
    policy = (
        f"default-src 'none'; style-src {_hash(style)}; script-src {_hash(script)}; img-src data:; "
        f"base-uri 'none'; form-action 'none'" + ("; connect-src 'self'" if served else "")
    )
    template = _environment().get_template("page.html")
    return template.render(content, style=Markup(style), script=Markup(script), policy=policy)


def _score_charts(
    charts: Charts, named: Sequence[Series], summaries: Sequence[Summary]
) -> Iterator[Chart]:
    history = {nights[-1]: [n for n in nights if n.scores.episodes] for nights in series(summaries)}
    domains = defaultdict(list)
    for entry in named:
        if entry[2].scores.episodes:
            domains[entry[2].group.setup.measured.domain].append(entry)
    for domain, own in domains.items():
        yield charts.curves(domain, own)
        if priced := [entry for entry in own if entry[2].scores.cost is not None]:
            yield charts.cost(domain, priced)
        if trends := [(name, hue, history[s]) for name, hue, s in own if len(history[s]) > 1]:
            yield charts.trend(domain, trends)


def _profile(charts: Charts, run: Run, summaries: Sequence[Summary]) -> Json:
    found = profile([summary.group for summary in summaries if summary.group.run is run])
    drawn = [charts.time(found), *charts.throughput(found.timeline)] if found.timeline else []
    return {
        "run": run,
        "bottleneck": found.bottleneck,
        "charts": drawn,
        "money": list(profile_text.money(found)),
        "time": list(profile_text.time(found)),
    }


def _environment() -> Environment:
    environment = Environment(
        loader=PackageLoader("tausweep.report.html"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        finalize=lambda value: printable(value) if type(value) is str else value,
    )
    environment.globals.update(
        version=__version__, show=blocks, evidence=manifest_diff, details=details, type=type
    )
    return environment


def _embedded(data: Json) -> Markup:
    """Write JSON that cannot end the script element that holds it."""
    return Markup(json_bytes(data).decode().replace("<", "\\u003c"))


def _asset(name: str) -> str:
    return (files("tausweep.report.html") / "templates" / name).read_text("utf-8")


def _hash(text: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()}'"
