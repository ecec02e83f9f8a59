"""Which columns a model leans on."""

from collections.abc import Collection
from itertools import product
from typing import Any

import numpy as np

from fleetnet.data.arrays import is_sparse, require_same_length
from fleetnet.data.dataset import Dataset
from fleetnet.engine import Array
from fleetnet.errors import InputError
from fleetnet.model.member import scorer_of_mean
from fleetnet.model.model import Matrices, Model, as_model

_SHORTLIST = 100
_ROWS_AT_ONCE = 4096
"""Enough to keep several threads busy."""


def permutation_importance(
    model: Any,
    X: Any,
    y: Any = None,
    *,
    sample_weight: Any = None,
    repeats: int = 5,
    rows: int = 2000,
    seed: int = 0,
    columns: Collection[str] | None = None,
) -> dict[str, Array]:
    """For each column, the rise in loss (in regression, RMSE) each time that it is shuffled.

    Give it held-out rows; it uses a sample of at most `rows`. The columns of an array are named by
    their positions. Columns that say the same thing cover for each other, and so score low.
    Each column costs `repeats` passes over the sample, so `columns` may name just some.
    """
    if repeats < 1 or rows < 2:
        raise InputError("Permutation importance needs at least one repeat, and two rows.")
    model, data = as_model(model), Dataset.of(X, y, sample_weight)
    data = data if model.encoder is None else data.converted(is_table=True)
    data = data.without_weightless_rows().compact()
    encoded, random = model.matrices(data.X), np.random.default_rng(seed)
    require_same_length(encoded[model.inputs], data.y)
    sample = random.choice(data.count, min(data.count, rows), replace=False)
    matrices = {k: x[sample].toarray() if is_sparse(x) else x[sample] for k, x in encoded.items()}
    targets = model.task.encode(data.y[sample])
    weights = None if data.weights is None else data.weights[sample]
    orders = [random.permutation(len(sample)) for _ in range(repeats)]
    features = {inputs: inputs.features for inputs in matrices}

    names = dict.fromkeys(name for parts in features.values() for name in parts)
    if unknown := [name for name in columns or () if name not in names]:
        raise InputError(f"The model uses no column {unknown[0]!r}: leave it out of columns.")

    def shuffled(inputs: Any, name: str | None, order: Array) -> Array:
        """The rows are encoded once, and all the features of a column are shuffled together."""
        matrix = matrices[inputs].copy()
        if name is not None and (part := features[inputs].get(name)):
            matrix[:, part] = matrix[order, part]
        return matrix

    chosen = list(names if columns is None else columns)
    trials = [(None, orders[0]), *product(chosen, orders)]
    scorer, step, scores = scorer_of_mean(model.members), max(1, _ROWS_AT_ONCE // len(sample)), []
    for start in range(0, len(trials), step):
        some = trials[start : start + step]
        batch = {k: np.vstack([shuffled(k, *trial) for trial in some]) for k in matrices}
        parts = np.split(model.mean_outputs(batch), len(some))
        scores += [scorer(outputs, targets, weights) for outputs in parts]
    whole, *others = (x.error if model.task.name == "regression" else x.loss for x in scores)
    return dict(zip(chosen, np.reshape(others, (-1, repeats)) - whole, strict=True))


def influential_columns(model: Model, data: Dataset, count: int, budget: int) -> list[str]:
    """The columns that move a table model's outputs most, by predicting about `budget` rows.

    A few rows for each column make a shortlist, and more rows for each of those decide.
    """
    random = np.random.default_rng(0)
    matrices = model.matrices(data.subset(random.permutation(data.rows)[:500]).compact().X)
    names = list(dict.fromkeys(name for inputs in matrices for name in inputs.features))
    for kept in (max(count, _SHORTLIST), count):
        if len(names) > kept:
            moves = _movements(model, matrices, names, max(2, budget // (2 * len(names))), random)
            names = [names[place] for place in np.argsort(-moves, kind="stable")[:kept]]
    return names


def _movements(
    model: Model, matrices: Matrices, names: list[str], rows: int, random: np.random.Generator
) -> Array:
    """The mean squared change in the outputs as each column is shuffled, from `rows` rows each."""
    outputs, features = model.mean_outputs(matrices), {k: k.features for k in matrices}
    step, movements = max(1, _ROWS_AT_ONCE // rows), []
    for start in range(0, len(names), step):
        trials = []
        for name in names[start : start + step]:
            order = random.permutation(len(outputs))
            parts = {k: own[name] for k, own in features.items() if name in own}
            cells = np.hstack([matrices[k][:, part] for k, part in parts.items()])
            # In a column of mostly one value, the few rows must be ones that the shuffle changes.
            is_changed = (cells != cells[order]).any(axis=1)
            chosen = np.resize(np.flatnonzero(is_changed), rows)
            shuffled = {k: matrix[chosen] for k, matrix in matrices.items()}
            for k, part in parts.items():
                shuffled[k][:, part] = matrices[k][order[chosen], part]
            trials.append((shuffled, outputs[chosen], is_changed.mean()))
        batches, before, shares = zip(*trials, strict=True)
        after = model.mean_outputs({k: np.vstack([x[k] for x in batches]) for k in matrices})
        changes = (after - np.vstack(before)).reshape(len(trials), -1)
        movements.append(np.mean(changes**2, axis=1) * shares)
    return np.concatenate(movements)
