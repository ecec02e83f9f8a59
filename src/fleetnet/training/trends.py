"""Measures the slopes along which a trained regression goes on beyond training's range."""

from dataclasses import replace

import numpy as np

from fleetnet.data.arrays import as_numbers, take_rows
from fleetnet.data.dataset import Dataset
from fleetnet.data.tasks import Regression, Task
from fleetnet.engine import Array, copy
from fleetnet.model.ensemble import Ensemble
from fleetnet.model.member import Member
from fleetnet.model.model import Model
from fleetnet.model.trend import Trend
from fleetnet.notices import muted

_SAMPLE, _ROWS_AT_AN_END, _MOST_COLUMNS, _LEAST_VALUES = 1000, 12, 24, 4
_WIDEST_TABLE = 500
"""With more numbers than this, encoding the sample would be a large part of a fit."""
_STOPS = np.array([[0, 0.25, 0.5, 1], [1, 0.75, 0.5, 0]])
"""For each end of a column's range, where the model is asked, as shares of the range."""
_MOST_BEYOND = 0.02
"""If more training rows lie beyond an end, as in training on, the networks have allowed for it."""


def with_trends(model: Model, data: Dataset, threads: int) -> Model:
    """`data` is the training rows, as a table. Predictions within their range do not change."""
    if not isinstance(model.task, Regression):
        return model
    renewed = {}
    for inputs in dict.fromkeys(member.inputs for member in model.members):
        if inputs.encoder is not None and not inputs.encoder.is_of_format_1:
            members = [member for member in model.members if member.inputs is inputs]
            slopes = _slopes(members, data, threads)
            renewed[inputs] = replace(inputs, encoder=inputs.encoder.with_slopes(slopes))
    members = [replace(x, inputs=renewed.get(x.inputs, x.inputs)) for x in model.members]
    trends = [inputs.trend for inputs in renewed.values() if inputs.trend is not None]
    return replace(model, members=_kept_positive(members, trends, data) if trends else members)


def _kept_positive(members: list[Member], trends: list[Trend], data: Dataset) -> list[Member]:
    """Targets that are never negative get a floor, if a line could take them below zero."""
    least = np.fmin.reduce(as_numbers(data.y[data.rows].reshape(data.count, -1), "y"))
    is_at_risk = (least >= 0) & (least < np.max([x.greatest_fall for x in trends], axis=0))

    def with_floor(task: Task) -> Task:
        assert isinstance(task, Regression)
        floor = np.where(is_at_risk, 0.0, -np.inf if task.floor is None else task.floor)
        return replace(task, floor=floor) if is_at_risk.any() else task

    return [replace(member, task=with_floor(member.task)) for member in members]


def _slopes(members: list[Member], data: Dataset, threads: int) -> dict[int, Array]:
    """By the column of the matrix: the change over one length of its range, at each end.

    The rows nearest an end are moved along the column. Their slope counts only as far as the last
    quarter of the range, the quarter before it and the whole range all bear it out.
    """
    inputs, task = members[0].inputs, members[0].task
    assert inputs.encoder is not None and isinstance(task, Regression)
    if not 0 < len(scales := inputs.encoder.value_scales) <= _WIDEST_TABLE:
        return {}
    rows = np.random.default_rng(0).permutation(data.without_weightless_rows().rows)[:_SAMPLE]
    unbounded = inputs.encoder.with_slopes(dict.fromkeys(scales, np.zeros((2, 1))))
    with muted():
        matrix = unbounded.transform(take_rows(data.X, rows))
    places = _shortlist(matrix, list(scales), task.encode(data.y[rows]))
    if not places:
        return {}
    ends = {at: scale.knots[1, [0, -1]] for at, scale in scales.items()}
    beyond = {at: np.mean((matrix[:, [at]] - ends[at]) * [-1, 1] > 0.05, axis=0) for at in places}
    for at, (low, high) in ends.items():
        matrix[:, at] = matrix[:, at].clip(low, high)

    probes = []
    for at in places:
        order, (low, high) = np.argsort(matrix[:, at], kind="stable"), scales[at].knots[0, [0, -1]]
        for nearest, stops in zip((order, order[::-1]), _STOPS, strict=True):
            for value in np.interp(low + stops * (high - low), *scales[at].knots):
                probes.append(matrix[nearest[:_ROWS_AT_AN_END]])
                probes[-1][:, at] = value
    outputs = Ensemble(members)({inputs: np.vstack(probes)}, threads, copy)
    spread = 1 if task.scaling is None else task.scaling.spread
    means = outputs.reshape(len(places), *_STOPS.shape, -1, task.outputs).mean(axis=3, dtype=float)
    means *= spread / sum(member.weight for member in members)

    first, last = [0, 1, 0], [1, 2, 3]
    each = (means[:, :, first] - means[:, :, last]) / (_STOPS[:, first] - _STOPS[:, last])[
        ..., None
    ]
    agreed = each.min(axis=2).clip(min=0) + each.max(axis=2).clip(max=0)
    agreed *= np.array([beyond[at] <= _MOST_BEYOND for at in places])[..., None]
    return {at: slopes for at, slopes in zip(places, agreed, strict=True) if slopes.any()}


def _shortlist(matrix: Array, places: list[int], targets: Array) -> list[int]:
    """The columns with enough values to show a line; if they are many, the most promising."""
    places = [at for at in places if len(np.unique(matrix[:, at])) >= _LEAST_VALUES]
    columns = matrix[:, places] - matrix[:, places].mean(axis=0)
    promise = abs(columns.T @ np.nan_to_num(targets)).max(axis=1) / columns.std(axis=0)
    return [places[best] for best in np.argsort(-promise, kind="stable")[:_MOST_COLUMNS]]
