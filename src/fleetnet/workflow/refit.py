"""Trains a scored model's recipe again, on the rows that were held out as well."""

from dataclasses import replace
from functools import reduce
from typing import Any

import numpy as np

from fleetnet.data.arrays import is_sparse
from fleetnet.data.dataset import Dataset, Parts
from fleetnet.errors import InputError
from fleetnet.model.model import Model
from fleetnet.model.recipe import Recipe
from fleetnet.training.calibration import scale_logits
from fleetnet.training.train import train
from fleetnet.training.trainer import without_early_stopping

FIRST_SHARE = 0.43
"""Of a time limit, for the fit that is scored. The second has more rows."""


def all_rows(parts: Parts[Dataset]) -> Dataset:
    first = parts.train
    others = [part for part in parts[1:] if part is not None]
    own = [part.rows for part in others if part.is_part_of(first)]
    whole = first.subset(reduce(np.union1d, own, first.rows))
    foreign = [part.compact() for part in others if not part.is_part_of(first)]
    if foreign and (first.is_table or is_sparse(first.X)):
        raise InputError(
            "`refit=True` needs all the rows in one table, since two may spell their cells "
            "differently: join them, and give `test=` and `valid=` as shares."
        )
    return reduce(_joined, foreign, whole)


def refitted(model: Model, asked: Recipe, rows: Dataset, **options: Any) -> Model:
    """What the held-out rows chose stays as it is. `options` are those of `train`."""
    recipe = model.portfolio_recipe or asked
    if recipe.bags > 1:  # each network holds out a fold, but together they learn from every row
        return train(recipe, rows, **options)
    recipe = replace(without_early_stopping(recipe, model.histories), threshold=model.threshold)
    again = train(recipe, rows, **options)
    scale_logits(again.networks[0], model.history.logit_scale)
    return again


def _joined(first: Dataset, second: Dataset) -> Dataset:
    if first.X.dtype != second.X.dtype:
        first, second = first.with_float_pixels(), second.with_float_pixels()
    first = first.compact()
    arrays: dict[str, Any] = {}
    for name in ("X", "y", "weights", "groups", "time"):
        ours, theirs = getattr(first, name), getattr(second, name)
        if (ours is None) != (theirs is None):
            raise InputError(f"`refit=True` needs {name} for all the rows, or for none.")
        if ours is not None:
            arrays[name] = np.concatenate([ours, theirs.reshape(-1, *ours.shape[1:])])
    return replace(first, **arrays, source_rows=None, files=None)
