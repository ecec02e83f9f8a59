"""The rules that fit a run's length and batches to its data, and that foresee its cost."""

from dataclasses import replace
from math import ceil, prod

from fleetnet.engine import Shape
from fleetnet.methods.embedding import Embedding
from fleetnet.methods.optimizers import Muon
from fleetnet.model.network import count_parameters, layer_shapes
from fleetnet.model.recipe import Recipe

_MOST_WORK = 3.5e12
"""Rows visited times parameters, over all networks: a few minutes on two cores."""


def sized(recipe: Recipe, rows: int, parameters: int) -> Recipe:
    """Fills in an "auto" batch size and length, for networks that each train on so many rows."""
    if recipe.batch_size == "auto":
        recipe = replace(recipe, batch_size=usual_batch_size(rows))
    if recipe.epochs == "auto":
        wanted = usual_epochs(rows, recipe.rows_per_batch(rows))
        affordable = _MOST_WORK / (rows * max(1, parameters) * recipe.bags)
        recipe = replace(recipe, epochs=max(2, round(min(wanted, affordable))))
    return recipe


def usual_batch_size(rows: int) -> int:
    largest = min(max(32, rows // 16), 128 if rows < 50_000 else 256)
    # Equal batches, because a last one of a few rows would make a wild step.
    return ceil(rows / ceil(rows / largest))


def usual_epochs(rows: int, batch_size: int) -> float:
    return max(12, 40 * float(rows**0.5) / ceil(rows / batch_size))


def work_of(recipe: Recipe, rows: int, input_shape: Shape) -> float:
    """The cost of training one dense network: about the seconds of one core with AVX2.

    It is a formula rather than a timing, so that what is chosen by it can be repeated.
    """
    shapes = layer_shapes(recipe.layers, input_shape)
    matrices = [
        sorted(parameter.shape)
        for layer, shape in zip(recipe.layers, shapes, strict=False)
        for parameter in layer.parameters(shape).values()
        if len(parameter.shape) == 2 and not isinstance(layer, Embedding)
    ]
    per_row = 26e-12 * sum(map(prod, matrices)) + 2e-9 * sum(map(prod, shapes[1:]))
    per_row += 4e-9 * prod(input_shape)
    per_row *= 1.3 if any(layer.mixes_rows for layer in recipe.layers) else 1
    per_step = 2.4e-9 * count_parameters(recipe.layers, input_shape)
    if isinstance(muon := recipe.optimizer, Muon):
        per_step += 29e-12 * muon.iterations * sum(a * a * (a + 2 * b) for a, b in matrices)
    steps = ceil(rows / recipe.rows_per_batch(rows))
    return 0.015 + int(recipe.epochs) * (1e-4 + rows * per_row + steps * per_step)


def usual_work(rows: int, columns: int) -> float:
    """What a portfolio gets when it has no time limit."""
    return 0.285 * min(float(rows**0.5), 560) * (1 + min(columns, 100) / 100)
