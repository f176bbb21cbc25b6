"""The report as one HTML page that needs no network."""

import base64
import hashlib
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from importlib.resources import files
from pathlib import Path

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from tausweep.analysis.compare import manifest_diff
from tausweep.analysis.compare.ranking import boards as ranked_boards
from tausweep.analysis.names import agent_names, run_name, titles
from tausweep.analysis.pivots import latest, series
from tausweep.analysis.profile.usage import profile
from tausweep.analysis.summary import Summary, summarise
from tausweep.analysis.tables.groups import Group, load_all, load_groups
from tausweep.messages import Json
from tausweep.report import blocks, opening, overview
from tausweep.report.details import details
from tausweep.report.headline import warnings
from tausweep.report.html.charts import Chart, Charts, Series
from tausweep.report.html.explorer import Explorer
from tausweep.report.html.subject import Explain, Subject, gaps_in_trends, last_against_earlier
from tausweep.report.profile import usage as profile_text
from tausweep.report.profile.ladder import ladder_tables
from tausweep.report.profile.savings import savings_report
from tausweep.report.ranking import rankings
from tausweep.store.parts import saving
from tausweep.store.reader import Run
from tausweep.text import json_bytes, printable
from tausweep.version import __version__

_SCRIPTS = ("dom", "address", "board", "conversation", "alignment", "grid", "reader", "live")
_OUTCOMES = {
    "Always pass": "pass",
    "Flaky": "flaky",
    "Always fail": "fail",
    "Passed": "pass",
    "Failed": "fail",
}


def write_page(runs: Sequence[Run], file: Path, explain: Explain | None = None) -> None:
    groups = load_all(runs)
    save_page(Subject(summarise(groups), last_against_earlier(groups, None), explain), file)


def save_page(subject: Subject, file: Path) -> None:
    html = render(subject, Explorer(subject))
    with saving(file) as draft:
        draft.write_text(html, encoding="utf-8")


def render(subject: Subject, explorer: Explorer, stamp: str | None = None) -> str:
    """A page with a `stamp` asks its server for conversations. Any other holds a sample."""
    summaries, served = subject.summaries, stamp is not None
    groups, current = [summary.group for summary in summaries], latest(summaries)
    names = agent_names([summary.group for summary in current])
    hues = {name: at for at, name in enumerate(dict.fromkeys(names.values()))}
    named = [(names[each.group], hues[names[each.group]], each) for each in current]
    boards = defaultdict(list)
    for entry in named:
        boards[entry[2].group.setup.measured.domain].append(entry)
    for board in boards.values():
        board.sort(key=lambda entry: -entry[2].scores.pass_hat.get(1, -1))
    ranked = ranked_boards(current)
    ranking = list(rankings(ranked))
    places = {
        summary: f"{at + 1}{'=' * bool(board.tied_with(at))}"
        for board in ranked
        for at, summary in enumerate(board.summaries)
    }
    layouts = [block for block in overview.layouts(current) if block not in ranking]
    charts, held = Charts(), {} if served else explorer.sample()
    in_grid = sum(group.indices.size for group in explorer.groups.values())
    sampled = not served and len(held) < in_grid
    runs = list(dict.fromkeys(group.run for group in groups))
    shown_runs = dict.fromkeys(summary.group.run for summary in current)
    content = {
        "title": run_name(runs[-1]),
        "runs": runs,
        "episodes": sum(summary.scores.episodes for summary in current),
        "warnings": [*warnings(groups), *explorer.signs.notes()],
        "notes": list(overview.run_notes(summaries)),
        "named": named,
        "boards": boards,
        "ranking": ranking,
        "places": places,
        "verdict": subject.verdict,
        "changes": explorer.changes,
        "link": explorer.link,
        "charts": list(_score_charts(charts, boards, summaries)),
        "gaps": list(gaps_in_trends(summaries)),
        "outcome_links": lambda group: {
            name: explorer.link(group=group, tasks=value) for name, value in _OUTCOMES.items()
        },
        "task_links": _task_links([summary.group for summary in current], explorer),
        "tables": [*layouts, *overview.trends(summaries)],
        "titles": titles(groups),
        "profiles": [_profile(charts, run, summaries) for run in shown_runs],
        "served": served,
        "sample": (len(held), in_grid) if sampled else None,
        "data": _embedded(
            explorer.grids()
            | {"served": served, "stamp": stamp, "sampled": sampled, "episodes": held}
        ),
    }
    style = _asset("page.css") + charts.css()
    script = '"use strict";\n' + "".join(_asset(f"{name}.js") for name in _SCRIPTS)
    policy = (
        f"default-src 'none'; style-src {_hash(style)}; script-src {_hash(script)}; img-src data:; "
        f"base-uri 'none'; form-action 'none'" + ("; connect-src 'self'" if served else "")
    )
    template = _environment().get_template("page.html")
    return template.render(content, style=Markup(style), script=Markup(script), policy=policy)


def _task_links(groups: Sequence[Group], explorer: Explorer) -> Callable[[str], str | None]:
    """Find the address of a task that a table names by its domain and id."""
    tasks = {
        f"{group.setup.measured.domain} {task.id}": (group, task.id)
        for group in groups[::-1]
        for task in group.tasks
    }
    return lambda name: (
        explorer.link(group=tasks[name][0], search=tasks[name][1]) if name in tasks else None
    )


def _score_charts(
    charts: Charts, boards: Mapping[str, Sequence[Series]], summaries: Sequence[Summary]
) -> Iterator[Chart]:
    lines = series(summaries)
    history = {nights[-1]: [n for n in nights if n.scores.episodes] for nights in lines}
    for domain, board in boards.items():
        if trends := [(name, hue, history[s]) for name, hue, s in board if len(history[s]) > 1]:
            yield charts.trend(domain, trends)
        if scored := [entry for entry in board if entry[2].scores.episodes]:
            yield charts.curves(domain, scored)
        if priced := [entry for entry in scored if entry[2].scores.cost is not None]:
            yield charts.cost(domain, priced)


def _profile(charts: Charts, run: Run, summaries: Sequence[Summary]) -> Json:
    own = [summary.group for summary in summaries if summary.group.run is run]
    # A comparison may show only some of a run's agents, and a profile is of the whole run.
    found = profile(own if len(own) == len(run.record.setups) else load_groups(run))
    drawn = [charts.time(found), *charts.throughput(found.timeline)] if found.timeline else []
    return {
        "run": run,
        "bottleneck": found.bottleneck,
        "charts": [*charts.ladder(found.ladder), *drawn],
        "ladder": [blocks.Heading("Ladder"), *ladder_tables(found.ladder)] if found.ladder else [],
        "money": list(profile_text.money(found)),
        "time": list(profile_text.time(found)),
        "savings": list(savings_report(found.savings)) if found.savings else [],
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
        version=__version__,
        interval=overview.INTERVAL,
        show=blocks,
        manifest=manifest_diff,
        details=details,
        pair_name=opening.name,
        type=type,
    )
    return environment


def _embedded(data: Json) -> Markup:
    """Write JSON that cannot end the script element that holds it."""
    return Markup(json_bytes(data).decode().replace("<", "\\u003c"))


def _asset(name: str) -> str:
    return (files("tausweep.report.html") / "templates" / name).read_text("utf-8")


def _hash(text: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()}'"
