"""Fits prediction intervals to the residuals of rows that a model did not train on."""

from dataclasses import replace

import numpy as np

from fleetnet.data.dataset import Dataset
from fleetnet.data.splits import Splitter
from fleetnet.engine import Array
from fleetnet.engine.batches import Backend
from fleetnet.methods.embedding import Embedding
from fleetnet.methods.layers import Dense, Output
from fleetnet.methods.optimizers import AdamW
from fleetnet.methods.schedules import Cosine
from fleetnet.methods.stopping import EarlyStopping
from fleetnet.model.inputs import Inputs
from fleetnet.model.intervals import (
    Intervals,
    Scores,
    Spread,
    require_intervals_suit,
    spread_columns,
    spread_features,
)
from fleetnet.model.member import Member
from fleetnet.model.model import Model
from fleetnet.model.recipe import Recipe
from fleetnet.notices import muted
from fleetnet.training.fit import fit_network
from fleetnet.training.out_of_fold import OutOfFold, out_of_fold
from fleetnet.training.problem import prepare_problem

_FEWEST_ROWS, _MOST_ROWS = 150, 30_000
"""Those that a spread is learnt from."""
_FOLDS, _TIME_BLOCKS, _KNOTS = 3, 12, 33
_LEAST_SIZE = 0.03
"""Of the mean residual. It keeps a residual that is zero by luck from ruling the logarithms."""
_POWERS = np.linspace(0, 1.5, 16)
_USUAL_LEVEL = 0.9


def conformal_intervals(model: Model, held: OutOfFold, *, varies: bool) -> Intervals | None:
    """If the width `varies`, each row's score takes a spread that was learnt without that row."""
    kept = np.random.default_rng(0).permutation(held.data.count)
    if held.data.weights is not None:
        kept = kept[held.data.weights[held.data.rows[kept]] > 0]
    kept = np.sort(kept[:_MOST_ROWS])
    data = held.data.subset(held.data.rows[kept]).compact(with_inputs=varies)
    predicted = model.task.decode(held.outputs[kept]).reshape(len(kept), -1)
    plain = replace(require_intervals_suit(model.task), scaling=None)
    residuals = plain.encode(data.y).astype(np.float64) - predicted
    if np.isnan(residuals).all(axis=0).any() or np.isinf(residuals).any():
        return None
    weights, units = np.ones(len(kept)) if data.weights is None else data.weights, _units(data)
    rows = Dataset(None, residuals, weights.astype(np.float64), units)
    spread, targets = None, range(residuals.shape[1])
    if varies and len(kept) >= _FEWEST_ROWS and units.max() + 1 >= _FOLDS:
        with muted():
            rows = replace(rows, X=model.inputs.matrix(data.X))
            spread, spreads = _learn_spread(model.inputs, rows, predicted)
        rows = replace(rows, y=residuals / spreads)
    return Intervals([_scores(rows, target) for target in targets], spread)


def _units(data: Dataset) -> Array:
    """Numbers the rows that may be alike: those of one group, or of one stretch of time."""
    units = Splitter(None, data.groups, data.time).units(data.rows)
    count = units.max() + 1
    return units if data.time is None else units * min(count, _TIME_BLOCKS) // count


def _scores(rows: Dataset, target: int) -> Scores:
    assert rows.weights is not None and rows.groups is not None
    known = ~np.isnan(rows.y[:, target])
    return Scores.of(rows.y[known, target], rows.weights[known], rows.groups[known])


def _learn_spread(inputs: Inputs, rows: Dataset, predicted: Array) -> tuple[Spread, Array]:
    """From a matrix and its residuals. It also gives each row's cross-fitted spread."""
    knots = np.quantile(predicted, np.linspace(0, 1, _KNOTS), axis=0)
    sizes = abs(rows.y) / np.maximum(np.nanmean(abs(rows.y), axis=0), np.finfo(float).tiny)
    features = spread_features(inputs, rows.X, predicted, knots)
    data = replace(rows, X=features, y=np.log(sizes + _LEAST_SIZE))
    problem = prepare_problem(_recipe(inputs, data), data)
    # The networks are too small to repay a thread.
    fits = [
        fit_network(problem, bag, None, Backend(threads=1), lambda run: None, None)
        for bag in range(_FOLDS)
    ]
    networks, histories = [each.network for each, _ in fits], [history for _, history in fits]
    member = Member(problem.recipe, problem.inputs, problem.task, networks, histories)
    outputs = out_of_fold(member, [bag.valid for bag in problem.bags if bag.valid], data, 1).outputs
    logs = member.task.decode(outputs)
    powers = [
        min(_POWERS, key=lambda power: _interval_score(rows, target, own, power))
        for target, own in enumerate(logs.T)
    ]
    spread = Spread(member, knots, np.stack([logs.min(0), logs.max(0)]), np.array(powers))
    return spread, spread.from_outputs(outputs)


def _recipe(inputs: Inputs, data: Dataset) -> Recipe:
    """A few hundred updates, however many rows there are."""
    columns, categories = spread_columns(inputs), [0] * data.X.shape[1]
    if inputs.encoder is not None:
        categories[: len(columns)] = np.take(inputs.encoder.categories, columns).tolist()
    return Recipe(
        (Embedding(4, bins=7, categories=tuple(categories)), Dense(16, "silu"), Output()),
        optimizer=AdamW(Cosine(0.02), beta2=0.95, weight_decay=0.3),
        batch_size=max(16, data.count // 48),
        epochs=8,
        stop=(EarlyStopping(8),),
        bags=_FOLDS,
        task="regression",
    )


def _interval_score(rows: Dataset, target: int, logs: Array, power: float) -> float:
    """The width, plus a charge for each miss by its distance. The true quantiles do best."""
    assert rows.weights is not None
    # Quiet rows count for more, or the noisy ones alone would decide.
    spreads, weights = np.exp(power * logs), rows.weights * np.exp(-logs)
    window = _scores(replace(rows, y=rows.y / spreads[:, None]), target).window(_USUAL_LEVEL)
    residuals, (low, high) = rows.y[:, target], np.outer(window, spreads)
    misses = abs(residuals - np.clip(residuals, low, high))
    return float(np.nansum(weights * (high - low + 2 / (1 - _USUAL_LEVEL) * misses)))
