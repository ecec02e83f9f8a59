"""Turns counts with an exposure into rates for training, and its predictions back into counts."""

from dataclasses import replace

from fleetnet.data.dataset import Dataset
from fleetnet.errors import InputError
from fleetnet.methods.losses import Poisson, Quantile
from fleetnet.model.exposure import Exposure, exposed
from fleetnet.model.model import Model
from fleetnet.model.recipe import Recipe
from fleetnet.training.out_of_fold import OutOfFold


def as_rates(
    recipe: Recipe, data: Dataset, valid: Dataset | None, start: Model | None
) -> tuple[Recipe, Dataset, Dataset | None]:
    """Without an exposure, all three stay as they are. A model to `start` from keeps its own."""
    if start is None:
        if recipe.exposure is None:
            return recipe, data, valid
        recipe, exposure = _for_rates(recipe, data)
    else:
        if recipe.exposure not in (None, start.recipe.exposure):
            raise InputError("Training on keeps the model's exposure: remove `exposure=`.")
        if start.exposure is None:
            return recipe, data, valid
        recipe, exposure = replace(recipe, exposure=start.exposure.column), start.exposure
    return recipe, exposure.rates(data), valid and exposure.rates(valid)


def as_counts(model: Model, found: OutOfFold | None) -> OutOfFold | None:
    if model.exposure is None or found is None:
        return found
    exposures = model.exposure.matrix(found.data.X)[found.data.rows]
    outputs = exposed(model.task, found.outputs, exposures)
    return found._replace(data=model.exposure.counts(found.data), outputs=outputs)


def _for_rates(recipe: Recipe, data: Dataset) -> tuple[Recipe, Exposure]:
    if recipe.encoding is None:
        raise InputError("`exposure=` names a table's column: give a table, with an `encoding=`.")
    if isinstance(recipe.loss, Quantile):
        raise InputError("A count's quantiles are not in proportion to its exposure: remove one.")
    if recipe.exposure == data.names.target:
        raise InputError(f"{recipe.exposure!r} is the exposure: choose another `target=`.")
    column = data.converted(is_table=True).X.find(recipe.exposure)
    ignore = tuple(dict.fromkeys((*recipe.encoding.ignore, column)))
    encoding = replace(recipe.encoding, ignore=ignore)
    recipe = replace(recipe, exposure=column, encoding=encoding, loss=recipe.loss or Poisson())
    return recipe, Exposure(column=column)
