"""The parts of a report that need the held-out rows themselves: pictures, and a table's columns."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from fleetnet import plots
from fleetnet.errors import InputError
from fleetnet.reports.answers import answers
from fleetnet.reports.importance import permutation_importance
from fleetnet.reports.page import Plot, Section, Table
from fleetnet.reports.sections import takes_pictures
from fleetnet.studies.results import Assessment, CrossValidation
from fleetnet.training.model import Model
from fleetnet.training.splits import take_rows
from fleetnet.training.tasks import as_targets

_SHUFFLED_ROWS = 200_000
"""About the most rows to predict for the columns' importance, so that wide tables stay quick."""


def held_out(title: str, model: Model, found: Assessment, given: Any, rows: Any) -> list[Section]:
    if rows is not None and np.shape(rows) != (len(found.predictions),):
        raise InputError(f"rows must number each of the {len(found.predictions)} judged rows.")
    if given is None:
        return [answers(title, found.predictions, rows=rows)]
    X, y = given
    answered = answers(title, found.predictions, _pictures(model, X), rows)
    return [answered] if model.encoder is None else [answered, _columns([(model, X, y)])]


def out_of_fold(title: str, result: CrossValidation, train: Any, rows: Any) -> list[Section]:
    model, predictions, rows = result.models[0], result.out_of_fold, in_source(result.rows, rows)
    if train is None or not (takes_pictures(model) or model.encoder):
        return [answers(title, predictions, rows=rows)]
    if model.encoder is None:
        return [answers(title, predictions, _pictures(model, rows_of(train, result.rows)[0]))]
    folds: list[Any] = [(fold.model, *rows_of(train, fold.rows)) for fold in result.folds]
    return [answers(title, predictions, rows=rows), _columns(folds)]


def in_source(held: Any, numbers: Any) -> Any:
    """The numbers of the rows that a study `held` out of its X, given those of all that X."""
    if held is None or numbers is None:
        return numbers if held is None else held
    if np.ndim(numbers) != 1 or held.max() >= len(numbers):
        raise InputError("rows must number each of the rows that the study had.")
    return np.asarray(numbers)[held]


def rows_of(train: Any, rows: Any) -> Any:
    if train is None or rows is None:
        return None
    X, y = train[0], as_targets(train[1])
    if rows.max() >= len(y):
        raise InputError(f"train has only {len(y)} rows: give the X and y that the study had.")
    return take_rows(X, rows), y[rows]


def _pictures(model: Model, X: Any) -> Any:
    return np.reshape(X, (-1, *model.inputs.shape)) if takes_pictures(model) else None


def _columns(parts: Sequence[tuple[Model, Any, Any]]) -> Section:
    """How a table's columns were read, and their importance to models on their held-out X, y."""
    encoder = parts[0][0].encoder
    assert encoder is not None
    repeats = 1 if len(parts) > 1 else 5 if len(encoder.features) <= 50 else 2
    rows = _SHUFFLED_ROWS // (len(encoder.features) * repeats * len(parts))
    found = [
        permutation_importance(*part, repeats=repeats, rows=int(np.clip(rows, 200, 2000)))
        for part in parts
    ]
    names = dict.fromkeys(name for rises in found for name in rises)
    rises = {name: np.concatenate([part.get(name, [0]) for part in found]) for name in names}
    measure = "RMSE" if parts[0][0].task.name == "regression" else "loss"
    caption = (
        f"The rise in {measure} on held-out rows, with its range over "
        f"{'folds' if len(found) > 1 else 'shuffles'}. Columns that are alike cover for each other."
    )
    shown = min(len(rises), 20)
    title = (
        f"Permutation importance, top {shown}" if shown < len(rises) else "Permutation importance"
    )
    draw = partial(plots.importance, rises, count=shown)
    readings = Table(
        "How each was read", ["Column", "Reading"], list(encoder.readings.items()), words=2
    )
    return Section(
        "Columns", [Plot(title, draw, caption, height=min(4.6, 0.9 + 0.34 * shown)), readings]
    )
