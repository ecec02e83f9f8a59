"""The rows that a report judges, and the sections that are about them."""

from typing import Any, NamedTuple, Self

import numpy as np

from fleetnet.data.dataset import Dataset
from fleetnet.engine import Array
from fleetnet.errors import InputError
from fleetnet.evaluation.estimates import Assessment
from fleetnet.evaluation.predictions import Predictions
from fleetnet.model.model import Model
from fleetnet.reports.answers import answers
from fleetnet.reports.columns import columns, importance
from fleetnet.reports.mistakes import cells_of
from fleetnet.reports.page import Section
from fleetnet.reports.ranges import interval_coverage
from fleetnet.reports.sections import takes_pictures
from fleetnet.studies.results import CrossValidation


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
    return _sections(title, model, found.predictions, judged, [(model, data)] if data else [])


def out_of_fold(title: str, result: CrossValidation, judged: Judged) -> list[Section]:
    data = judged.data
    folds = [(fold.model, data.subset(fold.rows)) for fold in result.folds] if data else []
    return _sections(title, result.models[0], result.out_of_fold, judged, folds)


def _sections(
    title: str, model: Model, p: Predictions, judged: Judged, parts: list[tuple[Model, Dataset]]
) -> list[Section]:
    """`parts` pairs each model that made predictions with the rows that it made them for."""
    data, images, cells, about_columns = judged.data, None, None, []
    if data and model.encoder:
        found = importance(parts)
        cells = cells_of(model, data, list(found.rises))
        about_columns = columns(*parts[0], p, found)
    elif data and takes_pictures(model):
        images = np.reshape(data[0], (-1, *model.inputs.shape))
    numbers = np.arange(len(p)) if judged.numbers is None else np.asarray(judged.numbers)
    times = _times(data) if data else None
    intervals = interval_coverage(*parts[0], p) if len(parts) == 1 and parts[0][1] is data else []
    return [Section(title, answers(p, numbers, cells, images, times, intervals)), *about_columns]


def _times(data: Dataset) -> Array | None:
    """A table's dates were read as seconds."""
    if data.time is None:
        return None
    times = data.time[data.rows]
    if data.is_table and data.names.time in data.X.names:
        from fleetnet.data.columns.guessing import guess_type  # Arrow is slow to load

        if guess_type(data.X.column(data.names.time).sample()).kind == "date":
            return times.astype("datetime64[s]")
    return times
