"""Tuned recipes, and the rule that fits a run's length and batches to the size of its data."""

from dataclasses import replace

from fleetnet.methods.embedding import Embedding
from fleetnet.methods.layers import Dense, Dropout, Output
from fleetnet.methods.optimizers import AdamW
from fleetnet.methods.schedules import Cosine
from fleetnet.methods.stopping import EarlyStopping
from fleetnet.training.recipe import Encoding, Recipe

TABLE = Recipe(
    encoding=Encoding(),
    layers=(Embedding(), *(Dense(128, "relu"), Dropout(0.1)) * 3, Output()),
    optimizer=AdamW(Cosine(0.003, warmup=1), beta2=0.95, weight_decay=0.05),
    batch_size="auto",
    epochs="auto",
    stop=(EarlyStopping(30),),
    bags=8,
    calibrate=True,
)
"""The defaults for any table."""

_MOST_WORK = 2.5e12
"""Rows visited times parameters, over all networks: a few minutes on two cores."""


def sized(recipe: Recipe, rows: int, parameters: int) -> Recipe:
    """Fills in an "auto" batch size and length, for networks that each train on so many rows."""
    if recipe.batch_size == "auto":
        recipe = replace(recipe, batch_size=min(max(32, rows // 16), 128 if rows < 50_000 else 256))
    if recipe.epochs == "auto":
        per_epoch = -(-rows // recipe.rows_per_batch(rows))
        wanted = 2500 * (rows / 6000) ** 0.4 / per_epoch
        affordable = _MOST_WORK / (rows * parameters * recipe.bags)
        recipe = replace(recipe, epochs=max(2, round(min(max(wanted, 12), affordable))))
    return recipe
