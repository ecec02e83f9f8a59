"""The part of a report that shows which of a table's columns matter, and how."""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from fleetnet import plots
from fleetnet.data.dataset import Dataset
from fleetnet.engine import Array
from fleetnet.evaluation.importance import influential_columns, permutation_importance
from fleetnet.evaluation.predictions import Predictions
from fleetnet.model.model import Model
from fleetnet.plots.canvas import label_names
from fleetnet.plots.effects import effect_curves
from fleetnet.plots.thresholds import followed
from fleetnet.reports.page import Plot, Section, TableFigure

_WORK = 1e10
"""Rows times parameters: about the most to spend on the importance of a small table's columns."""
_COLUMNS_SHOWN, _EFFECTS_SHOWN = 15, 6


class Importance(NamedTuple):
    rises: dict[str, Array]
    """The most important column first."""
    caption: str


def importance(parts: Sequence[tuple[Model, Dataset]]) -> Importance:
    """To one model on its held-out rows, or to each fold's."""
    model, data = parts[0]
    count = len(model.inputs.features)
    budget = _budget(model, sum(held.count for _, held in parts))
    is_screened = count > _COLUMNS_SHOWN and count * len(parts) * min(400, 2 * data.count) > budget
    chosen = influential_columns(model, data, _COLUMNS_SHOWN, budget // 2) if is_screened else None
    each = budget // ((_COLUMNS_SHOWN if is_screened else count) * len(parts))
    repeats = 1 if len(parts) > 1 else int(np.clip(each // min(400, data.count), 2, 5))
    rows, found = int(np.clip(each // repeats, 100, 2000)), []
    for own, held in parts:  # a column may be constant in one fold, and so left out of it
        columns = chosen and sorted(own.inputs.features.keys() & chosen)
        shuffled = np.random.default_rng(0).permutation(held.without_weightless_rows().rows)
        sample = held.subset(shuffled[:rows])  # here, so that the others are never encoded
        found.append(permutation_importance(own, sample, repeats=repeats, columns=columns))
    names = dict.fromkeys(name for rises in found for name in rises)
    rises = {name: np.concatenate([part.get(name, [0]) for part in found]) for name in names}
    measure = "RMSE" if model.task.name == "regression" else "loss"
    caption = (
        f"The rise in {measure} on held-out rows, with its range over "
        f"{'folds' if len(found) > 1 else 'shuffles'}. Columns that are alike cover for each other."
    )
    if is_screened:
        caption += f" Of {count:,} columns, these moved the outputs most on a sample of rows."
    return Importance(dict(sorted(rises.items(), key=lambda pair: -pair[1].mean())), caption)


def columns(model: Model, data: Dataset, p: Predictions, found: Importance) -> list[Section]:
    assert model.encoder is not None
    shown, title = min(len(found.rises), _COLUMNS_SHOWN), "Permutation importance"
    bars = Plot(
        f"{title}, top {shown}" if shown < len(model.inputs.features) else title,
        partial(plots.importance, found.rises, count=shown),
        found.caption,
        height=min(4.6, 0.9 + 0.34 * shown),
    )
    readings = TableFigure(
        "How each was read", ["Column", "Reading"], list(model.encoder.readings.items()), words=2
    )
    return [Section("Columns", [bars, readings]), _effects(model, data, p, list(found.rises))]


def _budget(model: Model, held: int) -> int:
    """How many rows to predict. A larger table has taken longer to train, and so affords more."""
    return int(np.clip(max(_WORK / max(model.parameter_count, 1), 4 * held), 4000, 200_000))


def _effects(model: Model, data: Dataset, p: Predictions, names: list[str]) -> Section:
    from fleetnet.evaluation.effects import column_effects  # Arrow is slow to load

    rows = int(np.clip(_budget(model, data.count) // 200, 40, 300))
    rows = min(rows, max(10, 10_000 // len(model.inputs.features)))  # each cell is read again
    effects = column_effects(model, data, names, _EFFECTS_SHOWN, rows)
    if not effects:
        return Section("", [])
    is_regression, labels = p.task.name == "regression", label_names(p.task)
    if is_regression:  # several targets would need a scale each
        outputs = list(range(len(p.levels) or 1))
        what = "prediction" if len(outputs) == len(labels) else f"prediction of “{labels[0]}”"
    else:
        outputs = followed(p)
        what = f"probability of “{labels[outputs[0]]}”" if len(outputs) == 1 else "probabilities"
    every = np.concatenate([effect.means[:, outputs] for effect in effects])
    draw = partial(effect_curves, limits=(every.min(), every.max()), percent=not is_regression)
    figures = [
        Plot(
            column,
            partial(draw, values, {str(labels[k]): means[:, k] for k in outputs}),
            narrow=True,
            height=2.1,
        )
        for column, values, means in effects
    ]
    lead = (
        f"The mean {what} for {min(rows, data.count)} held-out rows, as one column is changed and "
        "the others stay. It shows what the model has learnt, which need not be cause and effect."
    )
    return Section("The effect of the main columns", figures, lead)
