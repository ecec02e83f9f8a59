"""Numbers and dates on the scales that a network is given, in a graph of float64."""

from collections.abc import Callable, Sequence
from functools import cache

import numpy as np

from fleetnet.data.columns.features import Scale
from fleetnet.data.columns.zones import offsets_in
from fleetnet.engine import Array, Values
from fleetnet.export.onnx_graph import Graph, GraphValue

_DAY, _QUARTER = 86_400, 900


def _remainder(x: Values, divisor: float) -> Values:
    return x - np.floor(x / divisor) * divisor


def _day_of_the_year(seconds: Values) -> Values:
    return _calendar(seconds)[0]


def _day_of_the_month(seconds: Values) -> Values:
    day, is_leap = _calendar(seconds)
    # From March on, every five months have 153 days.
    since_march = day - 59 - is_leap
    later = since_march - np.floor((153 * np.floor((5 * since_march + 2) / 153) + 2) / 5)
    return np.where(since_march < 0, _remainder(day, 31), later)


def _calendar(seconds: Values) -> tuple[Values, Values]:
    """The days since the first of January, and whether it is a leap year."""
    day = _remainder(np.floor(seconds / _DAY) - 11_323, 146_097)  # in cycles of 400 years from 2001
    century = np.minimum(np.floor(day / 36_524), 3)
    day = day - 36_524 * century
    is_short = (day >= 24 * 1461) & (century < 3)  # the last four years of 2100, 2200 and 2300
    day = _remainder(day, 1461)
    year = np.minimum(np.floor(day / 365), 3)
    return day - 365 * year, (year == 3) & ~is_short


def _tamed(x: Values) -> Values:
    return np.where(abs(x) < 1e-100, 0, np.minimum(np.maximum(x, -1e100), 1e100))


PARTS: dict[str, Callable[[Values], Values]] = {
    "value": _tamed,
    "point mass": _tamed,
    "gap": lambda is_gap: is_gap,
    "time of day": lambda seconds: _remainder(seconds, _DAY),
    "day of the week": lambda seconds: _remainder(np.floor(seconds / _DAY) + 3, 7),
    "day of the month": _day_of_the_month,
    "day of the year": _day_of_the_year,
}
"""A formula for each part that a `Scale` may have."""


def on_scales(graph: Graph, x: GraphValue, scales: Sequence[Scale]) -> GraphValue:
    """Each column of x on its own scale. All of those are of the same part."""
    is_gap = graph.node("Or", *(graph.node(test, x, dtype=bool) for test in ("IsNaN", "IsInf")))
    paths, part = [scale.path for scale in scales], scales[0].part
    if part == "gap":
        return _interpolate(graph, graph.map(PARTS[part], is_gap), paths)
    x = graph.map(PARTS[part], graph.map(_zero_where, is_gap, x))
    return graph.map(_zero_where, is_gap, _interpolate(graph, x, paths))


def as_truth(graph: Graph, x: GraphValue) -> GraphValue:
    return graph.map(lambda x, gap: np.where((x == 0) | (x == 1), x, gap), x, np.nan)


def on_clock(graph: Graph, instants: GraphValue, zone: str) -> GraphValue:
    """Seconds in UTC as seconds on a column's own clock, summer time included."""
    if zone in ("", "UTC"):
        return instants
    changes, offsets = _clock_changes(zone)
    (ahead,) = _steps(graph, instants, [changes], [offsets[None]])
    return graph.map(np.add, instants, ahead)


@cache
def _clock_changes(zone: str) -> tuple[Array, Array]:
    """When a zone's clock is moved, and its offset before, between and after those times."""
    days = np.arange("1900", "2100", dtype="datetime64[D]").astype(float) * _DAY
    eves = days[np.flatnonzero(np.diff(offsets_in(zone, days)))]
    times = np.r_[days[0], np.add.outer(eves, np.arange(0, _DAY + 1, _QUARTER)).ravel()]
    offsets = offsets_in(zone, times)
    moves = np.flatnonzero(np.diff(offsets)) + 1
    return times[moves], offsets[np.r_[0, moves]]


def _zero_where(condition: Values, x: Values) -> Values:
    return np.where(condition, 0, x)


def _interpolate(graph: Graph, x: GraphValue, paths: Sequence[Array]) -> GraphValue:
    """`np.interp` for each column, with its own two rows of knots."""
    lines = []
    for values, places in paths:
        runs = np.diff(values)
        slopes = np.divide(np.diff(places), runs, np.zeros(len(runs)), where=runs > 0)
        lines.append(
            np.stack([np.r_[values[0], values], np.r_[places[0], places], np.r_[0, slopes, 0]])
        )
    line = _steps(graph, x, [values for values, _ in paths], lines)
    return graph.map(lambda x, start, place, slope: place + (x - start) * slope, x, *line)


def _steps(
    graph: Graph, x: GraphValue, edges: Sequence[Array], levels: Sequence[Array]
) -> list[GraphValue]:
    """Functions that are level between edges, by one binary search for all the columns of x.

    A column's `levels` have a row for each function, and one place more than its edges have.
    """
    size = 1 << max(map(len, edges)).bit_length()
    passed = np.full((len(edges), size), np.nan)
    tables = np.zeros((len(levels[0]), len(edges), size))
    for column, (own, values) in enumerate(zip(edges, levels, strict=True)):
        passed[column, 1 : 1 + len(own)], tables[:, column, : 1 + len(own)] = own, values
    starts = graph.stored(passed.ravel())
    place = graph.node("Expand", size * np.arange(len(edges)), graph.sizes(x), shape=x.shape)
    while size := size // 2:
        further = graph.node("Add", place, np.array(size))
        start = graph.node("Gather", starts, further, shape=x.shape)
        is_reached = graph.node("GreaterOrEqual", x, start, dtype=bool)
        place = graph.node("Where", is_reached, further, place, dtype=np.int64)
    return [graph.node("Gather", table.ravel(), place, shape=x.shape) for table in tables]
