"""Charts as inline SVG, coloured by the page's stylesheet. Legends are the page's own HTML."""

import io
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any
from xml.etree import ElementTree

import matplotlib.style
import numpy as np
from markupsafe import Markup
from matplotlib.axes import Axes
from matplotlib.backends.backend_svg import FigureCanvasSVG
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter, FuncFormatter, MaxNLocator

from tausweep.analysis.names import run_name
from tausweep.analysis.profile.ladder import Step
from tausweep.analysis.profile.usage import Profile, Timeline
from tausweep.analysis.summary import Summary
from tausweep.report.profile.usage import rates, time_spent
from tausweep.store.reader import Run

_HUES, _MARKERS = 8, "osD"
"""Each eight series take another shape, as the stylesheet's dots do."""
# Stand-in colours, which become CSS variables, so that one drawing suits light and dark.
_TEXT, _GRID, _CARD = "#010101", "#020202", "#040404"
_SERIES = [f"#0303{at:02}" for at in range(_HUES)]
_VARIABLES = {_TEXT: "--muted", _GRID: "--line", _CARD: "--card"}
_VARIABLES |= {colour: f"--hue{at}" for at, colour in enumerate(_SERIES)}
_STYLE: dict[Any, Any] = {
    "svg.fonttype": "none", "text.parse_math": False, "font.size": 9.5,
    "text.color": _TEXT, "axes.labelcolor": _TEXT, "xtick.color": _TEXT, "ytick.color": _TEXT,
    "axes.edgecolor": _GRID, "grid.color": _GRID, "axes.facecolor": "none",
    "figure.facecolor": "none", "axes.grid": True, "axes.grid.axis": "y", "axes.axisbelow": True,
    "axes.spines.top": False, "axes.spines.right": False, "axes.spines.left": False,
    "xtick.major.size": 0, "ytick.major.size": 0, "xtick.major.pad": 6, "lines.linewidth": 1.8,
    "lines.markersize": 4,
}  # fmt: skip
_MARKED_POINTS, _MOST_BANDS = 16, 4
_WIDE, _SMALL = (5.6, 2.8), (3.8, 2.2)

Series = tuple[str, int, Summary]
"""A series is a name, its hue and its scores."""


@dataclass(frozen=True)
class Chart:
    title: str
    caption: str
    svg: Markup
    legend: Sequence[tuple[str, int]] = ()


class Charts:
    """This draws a page's charts, and gathers their styles, as the page forbids inline ones."""

    def __init__(self) -> None:
        self._classes: dict[str, str] = {}
        self._drawn = 0

    def css(self) -> str:
        rules = "\n".join(f".{name} {{ {style} }}" for style, name in self._classes.items())
        for colour, variable in _VARIABLES.items():
            rules = rules.replace(colour, f"var({variable})")
        return rules

    def curves(self, domain: str, series: Sequence[Series]) -> Chart:
        with self._axes("k", "pass^k") as axes:
            for _, hue, summary in series:
                ks, values = zip(*summary.scores.pass_hat.items(), strict=True)
                intervals = list(summary.scores.pass_hat_interval.values())
                _banded(axes, ks, values, intervals if len(series) <= _MOST_BANDS else [], hue)
            for level in {summary.details.noop.score for _, _, summary in series}:
                axes.axhline(level, color=_TEXT, linestyle=(0, (3, 3)), linewidth=1)
            axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
            caption = "All k trials pass. The dashed line is doing nothing."
            caption += " Bands are 95% intervals." * (len(series) <= _MOST_BANDS)
            return self._chart(axes, f"Reliability on {domain}", caption, _legend(series))

    def cost(self, domain: str, series: Sequence[Series]) -> Chart:
        with self._axes("Cost per episode", "pass^1") as axes:
            costs = [summary.scores.cost_per_episode or 0.0 for _, _, summary in series]
            for at, ((_, hue, summary), cost) in enumerate(zip(series, costs, strict=True), 1):
                colour, marker = _look(hue)
                point = cost, summary.scores.pass_hat[1]
                axes.plot([cost] * 2, summary.scores.pass_hat_interval[1], color=colour, alpha=0.45)
                axes.plot(*point, marker, color=colour, markersize=11, clip_on=False, zorder=3 + at)
                style = {"color": _CARD, "size": 7, "weight": "bold", "zorder": 3.5 + at}
                axes.text(*point, str(at), style, ha="center", va="center_baseline")
            axes.set(xlim=(0, max(costs) * 1.15 or 1), ylim=(0, 1.03))
            axes.xaxis.set_major_locator(MaxNLocator(5))
            axes.xaxis.set_major_formatter(FuncFormatter(lambda value, _: f"${value:g}"))
            title, caption = f"Cost against success on {domain}", "Up and to the left is better."
            legend = [(f"{at}. {name}", hue) for at, (name, hue) in enumerate(_legend(series), 1)]
            return self._chart(axes, title, caption, legend)

    def trend(self, domain: str, series: Sequence[tuple[str, int, Sequence[Summary]]]) -> Chart:
        runs = {night.group.run for _, _, nights in series for night in nights}
        order = sorted(runs, key=lambda run: (run.record.created, run.path))
        with self._axes("", "pass^1") as axes:
            for _, hue, nights in series:
                places = [order.index(night.group.run) for night in nights]
                values = [night.scores.pass_hat[1] for night in nights]
                _banded(axes, places, values, [n.scores.pass_hat_interval[1] for n in nights], hue)
            ticks = range(0, len(order), len(order) // 6 + 1)
            axes.set_xticks(ticks, _run_labels([order[at] for at in ticks]))
            legend = [(name, hue) for name, hue, _ in series]
            return self._chart(axes, f"Trend on {domain}", "Run by run, oldest first.", legend)

    def time(self, profile: Profile) -> Chart:
        assert profile.time is not None
        spent = time_spent(profile.time)
        shares = [profile.time.share(seconds) for seconds in spent.values()]
        with self._axes("", "", _SMALL) as axes:
            bars = axes.barh(list(spent), shares, height=0.55, color=_SERIES[0])
            axes.bar_label(bars, [f"{share:.0%}" for share in shares], padding=4)
            axes.set(xlim=(0, 1.25), xticks=[])
            axes.invert_yaxis()
            axes.grid(visible=False)
            axes.spines["bottom"].set_visible(False)
            return self._chart(axes, "Where the time went", "Summed over episodes.")

    def throughput(self, timeline: Timeline) -> Iterator[Chart]:
        for name, values in rates(timeline).items():
            if not any(values):
                continue
            with self._axes("Seconds", "", _SMALL) as axes:
                edges = np.arange(len(values) + 1) * timeline.step
                axes.stairs(values, edges, fill=True, color=_SERIES[0], alpha=0.16)
                axes.stairs(values, edges, baseline=None, color=_SERIES[0], linewidth=1.6)
                axes.set(xlim=(0, edges[-1]), ylim=(0, None))
                axes.locator_params(nbins=5)
                chart = self._chart(axes, f"{name} a second", "By when each reply arrived.")
            yield chart

    def ladder(self, steps: Sequence[Step]) -> Iterator[Chart]:
        figures = (
            ("Replies by concurrency", "replies_per_second", "Per second; the peak is ringed."),
            ("Output by concurrency", "output_tokens_per_second", "Output tokens a second."),
            ("Customer's wait by concurrency", "wait_p95", "The 95th percentile, in seconds."),
        )
        for title, field, caption in figures:
            known = [step for step in steps if getattr(step, field) is not None]
            points = sorted((step.concurrency, getattr(step, field), step.peak) for step in known)
            if not points:
                continue
            with self._axes("Episodes in flight", "", _SMALL) as axes:
                across, up, _ = zip(*points, strict=True)
                axes.plot(across, up, color=_SERIES[0], marker="o")
                for x, y, _ in (p for p in points if p[2] and field == "replies_per_second"):
                    axes.plot(x, y, "o", color=_SERIES[0], fillstyle="none", markersize=11)
                axes.set(xscale="log", ylim=(0, 1.15 * max(up) or 1))
                axes.set_xticks(across, [f"{each:,}" for each in across])
                axes.minorticks_off()
                chart = self._chart(axes, title, caption)
            yield chart

    @contextmanager
    def _axes(self, across: str, up: str, size: tuple[float, float] = _WIDE) -> Iterator[Axes]:
        self._drawn += 1
        # The same defaults whatever the user's matplotlibrc, and ids that no other chart has.
        with matplotlib.style.context(["default", _STYLE | {"svg.hashsalt": str(self._drawn)}]):
            axes = Figure(figsize=size, layout="constrained").add_subplot()
            axes.set(xlabel=across, ylabel=up)
            yield axes

    def _chart(
        self, axes: Axes, title: str, caption: str, legend: Sequence[tuple[str, int]] = ()
    ) -> Chart:
        if axes.get_ylim()[1] >= 1000:
            axes.yaxis.set_major_formatter(EngFormatter(sep=""))
        drawing = io.StringIO()
        FigureCanvasSVG(axes.figure).print_figure(drawing, format="svg")  # type: ignore[arg-type]
        root = ElementTree.fromstring(drawing.getvalue())
        for element in list(root.iter()):
            self._restyle(element)
        root.attrib = {"viewBox": root.attrib["viewBox"], "role": "img", "aria-label": title}
        return Chart(title, caption, Markup(ElementTree.tostring(root, "unicode")), legend)

    def _restyle(self, element: ElementTree.Element) -> None:
        element.tag = element.tag.rpartition("}")[2]
        element.attrib = {name.rpartition("}")[2]: v for name, v in element.attrib.items()}
        element[:] = [child for child in element if not child.tag.endswith(("metadata", "style"))]
        if element.tag == "g":
            element.attrib.pop("id", None)
        if style := element.attrib.pop("style", None):
            element.set("class", self._classes.setdefault(style, f"s{len(self._classes)}"))


def _banded(
    axes: Axes,
    places: Sequence[int],
    values: Sequence[float],
    intervals: Sequence[tuple[float, float]],
    hue: int,
) -> None:
    colour, marker = _look(hue)
    if len(intervals) > 1:
        low, high = zip(*intervals, strict=True)
        axes.fill_between(places, low, high, color=colour, alpha=0.14, linewidth=0)
    elif intervals:
        axes.plot([places[0]] * 2, intervals[0], color=colour, alpha=0.45)
    axes.plot(places, values, color=colour, marker=marker if len(places) <= _MARKED_POINTS else "")
    axes.set_ylim(0, 1.03)


def _look(hue: int) -> tuple[str, str]:
    return _SERIES[hue % _HUES], _MARKERS[hue // _HUES % len(_MARKERS)]


def _run_labels(runs: Sequence[Run]) -> list[str]:
    """The days, with as much more as it takes to tell the runs apart."""
    days = [run.record.created[5:10] for run in runs]
    names = [run_name(run) for run in runs]
    for extra in (
        [""] * len(runs),
        names if max(map(len, names)) <= 10 else [],
        [run.record.created[11:19] for run in runs],
    ):
        labels = [f"{day}\n{more}".strip() for day, more in zip(days, extra, strict=False)]
        if len(set(labels)) == len(runs):
            return labels
    return [f"{day}\n({at})" for at, day in enumerate(days, 1)]


def _legend(series: Sequence[Series]) -> list[tuple[str, int]]:
    return [(name, hue) for name, hue, _ in series]
