"""The rule that fits a run's length and batches to its data."""

from dataclasses import replace

from fleetnet.model.recipe import Recipe

_MOST_WORK = 3.5e12
"""Rows visited times parameters, over all networks: a few minutes on two cores."""


def sized(recipe: Recipe, rows: int, parameters: int) -> Recipe:
    """Fills in an "auto" batch size and length, for networks that each train on so many rows."""
    if recipe.batch_size == "auto":
        largest = min(max(32, rows // 16), 128 if rows < 50_000 else 256)
        batches = -(-rows // largest)
        # Equal batches, because a last one of a few rows would make a wild step.
        recipe = replace(recipe, batch_size=-(-rows // batches))
    if recipe.epochs == "auto":
        updates = 40 * rows**0.5
        wanted = max(12, updates / -(-rows // recipe.rows_per_batch(rows)))
        affordable = _MOST_WORK / (rows * max(1, parameters) * recipe.bags)
        recipe = replace(recipe, epochs=max(2, round(min(wanted, affordable))))
    return recipe
