"""How the prediction follows one column."""

from collections.abc import Mapping

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import FuncFormatter

from fleetnet.engine import Array
from fleetnet.plots.canvas import SERIES, axes, fit_scale, legend_above, name_ticks, plain


def effect_curves(
    values: Array | list[str],
    means: Mapping[str, Array],
    limits: tuple[float, float],
    *,
    percent: bool,
    ax: Axes | None = None,
) -> Axes:
    """A curve for each of the `means` or, over categories, a dot for each, lowest first."""
    ax, are_named = axes(ax), isinstance(values, list)
    order = np.argsort(next(iter(means.values())) if are_named else values, kind="stable")
    places = np.arange(len(values)) if are_named else np.asarray(values)[order]
    style, size = ("o", 6) if are_named else ("o-", 3)
    lines = [
        ax.plot(places, mean[order], style, color=colour, markersize=size)[0]
        for mean, colour in zip(means.values(), SERIES, strict=False)
    ]
    ax.locator_params(nbins=5, steps=[1, 2, 5, 10])
    if are_named:
        name_ticks(ax.xaxis, [values[place] for place in order], longest=14, room=26)
        ax.set_xlim(-0.5, len(values) - 0.5)
    else:
        ax.locator_params("x", integer=bool((places % 1 == 0).all()))
        ax.xaxis.set_major_formatter(FuncFormatter(lambda x, _: f"{x:,.7g}"))
    margin = 0.07 * (limits[1] - limits[0]) or 0.01 * abs(limits[0]) or 1
    ax.set_ylim(limits[0] - margin, limits[1] + margin)
    fit_scale(ax.yaxis, [0], percent=percent)
    if len(lines) > 1:
        legend_above(ax, lines, [f" {plain(name, 8)}" for name in means])
    return ax
