"""The parts of a report, and their rendering as one HTML file that refers to no other."""

import warnings
from base64 import b64encode
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from io import BytesIO
from typing import Any

import matplotlib
from matplotlib.figure import Figure
from matplotlib.layout_engine import TightLayoutEngine

from fleetnet.evaluation.estimates import Estimate
from fleetnet.notices import Notice
from fleetnet.plots.canvas import GREY, INK, metric_name
from fleetnet.reports.rendering import render
from fleetnet.reports.verdict import Verdict

_INCHES_ACROSS = 10.6
_STYLE: Any = {
    "font.size": 10,
    "font.sans-serif": ["Helvetica Neue", "Segoe UI", "Arial", "Liberation Sans", "DejaVu Sans"],
    "svg.fonttype": "none",  # the browser draws the text, so any script shows
    "svg.hashsalt": "fleetnet",
    "axes.edgecolor": GREY,
    "axes.formatter.useoffset": False,
    "legend.fontsize": 9.5,
    **dict.fromkeys(["text.color", "axes.labelcolor"], INK),
    **dict.fromkeys(["xtick.color", "ytick.color"], GREY),
    **dict.fromkeys(["xtick.labelcolor", "ytick.labelcolor"], "#55606e"),
}


@dataclass(frozen=True)
class Plot:
    title: str
    draw: Callable[..., Any]
    """Takes the keyword `ax`."""
    caption: str = ""
    wide: bool = False
    height: float = 3.3
    """In inches. A wide plot of pictures is cut down to their height."""
    narrow: bool = False
    """Whether three fit across the page."""

    def as_url(self) -> str:
        width = _INCHES_ACROSS / (1 if self.wide else 3.3 if self.narrow else 2.1)
        figure, svg = Figure((width, self.height)), BytesIO()
        ax = self.draw(ax=figure.add_subplot())
        if self.wide and ax.images:
            margin = 0.45 if ax.axison else 0.1
            figure.set_figheight(min(self.height, margin + (width - margin) * ax.get_data_ratio()))
        TightLayoutEngine(pad=0.4).execute(figure)  # left to savefig, it would draw twice
        figure.savefig(svg, format="svg", dpi=170, transparent=True, metadata={"Date": None})
        return f"data:image/svg+xml;base64,{b64encode(svg.getvalue()).decode()}"


@dataclass(frozen=True)
class TableFigure:
    title: str
    header: Sequence[str]
    rows: Sequence[Sequence[Any]]
    caption: str = ""
    wide: bool = False
    words: int = 1
    """How many of the first columns hold words. The rest hold numbers, and are set to the right."""
    divider: int | None = None
    """How many columns come before a rule, beyond which the cells are the user's own."""


@dataclass(frozen=True)
class Listing:
    title: str
    text: str
    caption: str = ""
    wide: bool = False


@dataclass(frozen=True)
class Section:
    title: str
    parts: Sequence[Plot | TableFigure | Listing]
    lead: str = ""


@dataclass(frozen=True)
class Page:
    kind: str
    estimates: Sequence[Estimate]
    """The headline first. Empty if there were no held-out rows."""
    scored_on: str
    verdict: Verdict
    sections: Sequence[Section]
    facts: Mapping[str, Any] = field(default_factory=dict)
    warning: str = ""
    linear: Mapping[str, Estimate] = field(default_factory=dict)
    """What a linear model scores on the same rows."""
    notices: Sequence[Notice] = ()

    def html(self, title: str) -> str:
        with matplotlib.rc_context(), warnings.catch_warnings():
            matplotlib.rcdefaults()
            matplotlib.rcParams.update(_STYLE)
            warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not")
            values = vars(self) | {"title": title, "metric_name": metric_name}
            values["estimates"] = [x for x in self.estimates if "[" not in x.metric]
            values["sections"] = [self._by_target(), *self.sections]
            return render("report.html", **values)

    def _by_target(self) -> Section:
        """Each of several targets has scores of its own, under names such as "rmse[price]"."""
        rows = []
        for x in self.estimates:
            metric, _, target = x.metric.partition("[")
            linear = x.format(self.linear[x.metric].value) if x.metric in self.linear else ""
            if target:
                scores = x.format(x.value), linear, x.format(x.baseline)
                rows.append([target[:-1], metric_name(metric), *scores])
        header = [
            "Target",
            "Metric",
            "Model",
            "A linear model" if self.linear else "",
            "A constant",
        ]
        table = TableFigure("Scores", header, rows, wide=True, words=2)
        return Section("Each target", [table] if rows else [])
