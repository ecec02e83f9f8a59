"""Partial dependence: the mean prediction for some rows, as one column takes each of its values."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from fleetnet.data.columns.cells import Cells, Coded, spell
from fleetnet.data.columns.conventions import Evidence
from fleetnet.data.columns.frames import as_table
from fleetnet.data.columns.types import Column
from fleetnet.data.dataset import Dataset
from fleetnet.engine import Array
from fleetnet.evaluation.predictions import plain_outputs
from fleetnet.model.model import Model

_POINTS, _CATEGORIES, _ROWS_SURVEYED = 12, 8, 5000
_KINDS = ("number", "time", "boolean", "category")
"""A date acts through its trend and its cycles at once, which one curve cannot show."""


class Effect(NamedTuple):
    column: str
    values: Array | list[str]
    """Rising numbers, or categories as the table spells them."""
    means: Array
    """For each value, the mean probability of each class, or the mean of each output."""


def column_effects(
    model: Model, data: Dataset, names: Sequence[str], count: int, rows: int
) -> list[Effect]:
    """For the first `count` of those columns that vary, as means over a sample of `rows`."""
    assert model.encoder is not None
    schema = model.encoder.schema
    shuffled = np.random.default_rng(0).permutation(data.without_weightless_rows().rows)
    data = data.subset(shuffled[:_ROWS_SURVEYED]).compact()
    table, columns = schema.align(as_table(data.X)), {x.name: x for x in schema.used}
    trials: dict[str, tuple[str, Any, Array]] = {}
    for name in names:
        can_vary = name in columns and columns[name].kind in _KINDS
        if len(trials) < count and can_vary and (own := table.match(name)):
            cells = table.column(own)
            column = columns[name].suited_to(cells, table, Evidence)
            values, examples = _examples(column, cells)
            if len(examples) > 1:
                trials[own] = name, values, examples
    if not trials:
        return []

    # One table holds the sample once for each value of each column, so it is read in one go.
    sample, sizes = np.arange(min(rows, len(table))), [len(x) for *_, x in trials.values()]
    usual, varied = np.tile(sample, (sum(sizes), 1)), np.repeat(list(trials), sizes)[:, None]
    examples = np.concatenate([x for *_, x in trials.values()])[:, None]
    stored = {
        own: table.column(own)[np.where(varied == own, examples, usual).ravel()]
        for own in table.names
    }
    trial = replace(table, stored=stored, rows=None, height=usual.size)
    outputs = plain_outputs(model, trial).reshape(*usual.shape, -1)
    weights = None if data.weights is None else data.weights[sample]
    means = np.split(np.average(outputs, axis=1, weights=weights), np.cumsum(sizes)[:-1])
    return [Effect(name, x, y) for (name, x, _), y in zip(trials.values(), means, strict=True)]


def _examples(column: Column, cells: Cells) -> tuple[Array | list[str], Array]:
    """The values to try, and a row that holds each."""
    values = column.parse(cells)
    if isinstance(values, Coded) or column.kind == "boolean":
        codes = values.codes if isinstance(values, Coded) else values
        _, firsts, counts = np.unique(codes, return_index=True, return_counts=True)
        rows = firsts[np.argsort(-counts, kind="stable")[:_CATEGORIES]]
        return [spell(cell) or "(empty)" for cell in cells[rows].to_list()], rows
    order = np.argsort(values)[: np.count_nonzero(~np.isnan(values))]
    _, firsts, counts = np.unique(values[order], return_index=True, return_counts=True)
    if len(firsts) > _POINTS:
        # Spread over the distinct values, so that a column of mostly zeros shows its others too.
        spread = (np.linspace(0.02, 0.98, _POINTS) * len(firsts)).astype(int)
        firsts = firsts[np.union1d(spread, np.flatnonzero(counts * _POINTS > len(order)))]
    rows = order[firsts]
    return values[rows] / (3600 if column.kind == "time" else 1), rows
