"""The rows that a model got most wrong, each with its own cells."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np

from fleetnet.data.dataset import Dataset
from fleetnet.engine import Array
from fleetnet.evaluation.predictions import Predictions
from fleetnet.model.model import Model
from fleetnet.plots.canvas import label_names
from fleetnet.plots.pictures import worst_rows
from fleetnet.reports.page import TableFigure
from fleetnet.terminal import printable

CellsOf: TypeAlias = Callable[[Array], Mapping[str, Sequence[str]]]
"""From some places among the predictions, to those rows' cells in each column to be shown."""

WORST = 10
_MOST_COLUMNS, _LONGEST_CELL = 15, 60


def cells_of(model: Model, data: Dataset, names: Sequence[str]) -> CellsOf:
    """`names` are columns that the model uses. One that was left out may be private."""
    from fleetnet.data.columns.cells import spell  # Arrow is slow to load
    from fleetnet.data.columns.frames import as_table

    def text(cell: Any, zone: str) -> str:
        if isinstance(cell, float) and abs(cell) < 1e6:
            cell = float(f"{cell:.8g}")
        whole = printable(spell(cell)) + " UTC" * bool(cell and zone)
        return whole if len(whole) <= _LONGEST_CELL else f"{whole[: _LONGEST_CELL - 1]}…"

    def cells(places: Array) -> dict[str, list[str]]:
        assert model.encoder is not None
        if not len(places):
            return {}
        table = model.encoder.schema.align(as_table(data.subset(data.rows[places]).compact().X))
        found = map(table.column, filter(None, map(table.match, names[:_MOST_COLUMNS])))
        return {own.name: [text(cell, own.zone) for cell in own.to_list()] for own in found}

    return cells


def worst_mistakes(p: Predictions, numbers: Array, cells: CellsOf | None) -> TableFigure:
    places, answers = (_furthest if p.task.name == "regression" else _surest)(p.central)
    shown = cells(places) if cells else {}
    header = ["Row", *answers, *shown]
    rows = list(zip(numbers[places], *answers.values(), *shown.values(), strict=True))
    caption = "Their true values may be what is wrong. Rows are numbered from 0"
    caption += ", and the most important columns come first." if shown else "."
    return TableFigure(
        "Worst mistakes",
        header,
        rows,
        caption if rows else "There were none.",
        wide=True,
        divider=1 + len(answers),
    )


def _surest(p: Predictions) -> tuple[Array, dict[str, Any]]:
    if p.task.name == "multilabel":
        return _surest_labels(p)
    places = worst_rows(p, WORST)
    chances = p.outputs[places, p.scores[places].argmax(axis=1)]
    return places, {
        "True": p.y[places],
        "Predicted": p.predicted[places],
        "Probability": [f"{chance:.1%}" for chance in chances],
    }


def _surest_labels(p: Predictions) -> tuple[Array, dict[str, Any]]:
    is_wrong = ((p.scores > 0.5) != p.truth) & ~np.isnan(p.targets)
    places, labels = _largest(np.where(is_wrong, abs(p.outputs - p.truth), np.nan))
    return places, {
        "Label": [label_names(p.task)[label] for label in labels],
        "True": np.where(p.truth[places, labels], "yes", "no"),
        "Probability": [f"{chance:.1%}" for chance in p.outputs[places, labels]],
    }


def _furthest(p: Predictions) -> tuple[Array, dict[str, Any]]:
    residuals = p.targets.astype(float) - p.outputs
    # Targets in other units are compared by their own usual errors.
    usual = np.sqrt(np.nansum(residuals**2, axis=0) / np.isfinite(residuals).sum(axis=0).clip(1))
    places, outputs = _largest(abs(residuals) / np.where(usual > 0, usual, 1))
    decimals = np.clip(2 - np.floor(np.log10(np.where(usual > 0, usual, 1))), 0, 12).astype(int)
    figures = {"True": p.targets, "Predicted": p.outputs, "Residual": residuals}
    named = {"Target": [label_names(p.task)[j] for j in outputs]} if len(usual) > 1 else {}
    return places, named | {
        name: [f"{x[i, j]:,.{decimals[j]}f}" for i, j in zip(places, outputs, strict=True)]
        for name, x in figures.items()
    }


def _largest(sizes: Array) -> tuple[Array, Array]:
    """The rows and columns of the largest entries that are not NaN."""
    order = np.argsort(-sizes, axis=None, kind="stable")[:WORST]
    return np.divmod(order[~np.isnan(sizes.flat[order])], sizes.shape[1])
