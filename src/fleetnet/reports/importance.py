"""Which columns a model leans on."""

from dataclasses import replace
from typing import Any

import numpy as np

from fleetnet.engine import Array
from fleetnet.errors import InputError
from fleetnet.training.inputs import is_sparse
from fleetnet.training.model import Model, require_same_length
from fleetnet.training.tasks import as_targets


def permutation_importance(
    model: Model, X: Any, y: Any, *, repeats: int = 5, rows: int = 2000, seed: int = 0
) -> dict[str, Array]:
    """For each column, the rise in loss (in regression, RMSE) each time that it is shuffled.

    Give it held-out rows; it uses a sample of at most `rows`. The columns of an array are named by
    their positions. Columns that say the same thing cover for each other, and so score low.
    """
    if repeats < 1 or rows < 2:
        raise InputError("Permutation importance needs at least one repeat, and two rows.")
    encoder = model.encoder
    matrix, y, random = model.matrix(X), as_targets(y), np.random.default_rng(seed)
    model = replace(model, encoder=None)  # encode once, and shuffle a column's features together
    require_same_length(matrix, y)
    sample = random.choice(len(y), min(len(y), rows), replace=False)
    matrix, y = matrix[sample].toarray() if is_sparse(matrix) else matrix[sample], y[sample]
    orders = [random.permutation(len(y)) for _ in range(repeats)]
    features = encoder.features if encoder else {str(j): j for j in range(matrix.shape[1])}

    def score() -> float:
        result = model.evaluate(matrix, y)
        return result.loss if result.rmse is None else result.rmse

    whole, rises = score(), {}
    for name, part in features.items():
        intact, rises[name] = matrix[:, part].copy(), np.empty(repeats)
        for repeat, order in enumerate(orders):
            matrix[:, part] = intact[order]
            rises[name][repeat] = score() - whole
        matrix[:, part] = intact
    return rises
