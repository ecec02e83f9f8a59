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
from fleetnet.evaluation.importance import influential_columns, permutation_importance
from fleetnet.model.model import Model
from fleetnet.reports.answers import answers
from fleetnet.reports.page import Plot, Section, TableFigure
from fleetnet.reports.sections import takes_pictures
from fleetnet.studies.results import CrossValidation

_SHUFFLING_WORK = 4e10
"""Rows times parameters: about the most to spend on the columns' importance."""
_COLUMNS_SHOWN = 20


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
    model, encoder = parts[0][0], parts[0][0].encoder
    assert encoder is not None
    count = len(encoder.features)
    budget = int(np.clip(_SHUFFLING_WORK / model.parameter_count, 4000, 200_000))
    repeats = 1 if len(parts) > 1 else 5 if count <= 50 else 2
    passes = repeats * len(parts)
    is_screened = count > _COLUMNS_SHOWN and count * passes * min(200, parts[0][1].count) > budget
    chosen = influential_columns(*parts[0], _COLUMNS_SHOWN, budget) if is_screened else None
    rows = int(np.clip(budget // (len(chosen or encoder.features) * passes), 100, 2000))
    found = []
    for own, data in parts:  # a column may be constant in one fold, and so left out of it
        columns = chosen and sorted(own.inputs.features.keys() & chosen)
        found.append(permutation_importance(own, data, repeats=repeats, rows=rows, columns=columns))
    names = dict.fromkeys(name for rises in found for name in rises)
    rises = {name: np.concatenate([part.get(name, [0]) for part in found]) for name in names}
    measure = "RMSE" if model.task.name == "regression" else "loss"
    caption = (
        f"The rise in {measure} on held-out rows, with its range over "
        f"{'folds' if len(found) > 1 else 'shuffles'}. Columns that are alike cover for each other."
    )
    if is_screened:
        caption += f" Of {count:,} columns, these moved the outputs most on a sample of rows."
    shown = min(len(rises), _COLUMNS_SHOWN)
    title = f"Permutation importance, top {shown}" if shown < count else "Permutation importance"
    draw = partial(plots.importance, rises, count=shown)
    readings = TableFigure(
        "How each was read", ["Column", "Reading"], list(encoder.readings.items()), words=2
    )
    return Section(
        "Columns", [Plot(title, draw, caption, height=min(4.6, 0.9 + 0.34 * shown)), readings]
    )
