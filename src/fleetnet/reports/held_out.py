"""The parts of a report that need the held-out rows themselves: pictures, and a table's columns."""

from collections.abc import Sequence
from functools import partial
from typing import Any, NamedTuple, Self

import numpy as np

from fleetnet import plots
from fleetnet.data.dataset import Dataset
from fleetnet.engine import Array
from fleetnet.errors import InputError
from fleetnet.evaluation.estimates import Assessment
from fleetnet.evaluation.importance import permutation_importance
from fleetnet.model.model import Model
from fleetnet.reports.answers import answers
from fleetnet.reports.page import Plot, Section, TableFigure
from fleetnet.reports.sections import takes_pictures
from fleetnet.studies.results import CrossValidation

_SHUFFLED_ROWS = 200_000
"""About the most rows to predict for the columns' importance, so that wide tables stay quick."""


class Judged(NamedTuple):
    """The rows that a page is about, as far as the caller has given them."""

    data: Dataset | None
    numbers: Any
    """By which to list mistakes."""

    @classmethod
    def given(cls, data: Dataset | None, numbers: Any) -> Self:
        return cls(data, data and data.rows_in_source if numbers is None else numbers)

    @classmethod
    def within(cls, train: Dataset | None, held: Array, numbers: Any) -> Self:
        """The rows that a study `held` out of `train`. `numbers` are for all of its rows."""
        if numbers is not None and (np.ndim(numbers) != 1 or held.max() >= len(numbers)):
            raise InputError("rows must number each of the rows that the study had.")
        if train is not None and held.max() >= len(train.y):
            raise InputError(
                f"train has only {len(train.y)} rows: give the X and y that the study had."
            )
        data = train and train.subset(held)
        own = held if data is None else data.rows_in_source
        return cls(data, own if numbers is None else np.asarray(numbers)[held])


def held_out(title: str, model: Model, found: Assessment, judged: Judged) -> list[Section]:
    data, numbers = judged
    if numbers is not None and np.shape(numbers) != (len(found.predictions),):
        raise InputError(f"rows must number each of the {len(found.predictions)} judged rows.")
    answered = answers(title, found.predictions, _pictures(model, data), numbers)
    return [answered, _columns([(model, data)])] if data and model.encoder else [answered]


def out_of_fold(title: str, result: CrossValidation, judged: Judged) -> list[Section]:
    model, (data, numbers) = result.models[0], judged
    answered = answers(title, result.out_of_fold, _pictures(model, data), numbers)
    if data is None or model.encoder is None:
        return [answered]
    return [answered, _columns([(fold.model, data.subset(fold.rows)) for fold in result.folds])]


def _pictures(model: Model, data: Dataset | None) -> Any:
    return (
        np.reshape(data[0], (-1, *model.inputs.shape)) if data and takes_pictures(model) else None
    )


def _columns(parts: Sequence[tuple[Model, Dataset]]) -> Section:
    """How a table's columns were read, and their importance to models on their held-out rows."""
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
    readings = TableFigure(
        "How each was read", ["Column", "Reading"], list(encoder.readings.items()), words=2
    )
    return Section(
        "Columns", [Plot(title, draw, caption, height=min(4.6, 0.9 + 0.34 * shown)), readings]
    )
