"""Which columns a model leans on."""

from typing import Any

import numpy as np

from fleetnet.data.arrays import is_sparse, require_same_length
from fleetnet.data.dataset import Dataset
from fleetnet.engine import Array
from fleetnet.errors import InputError
from fleetnet.model.model import as_model


def permutation_importance(
    model: Any, X: Any, y: Any = None, *, repeats: int = 5, rows: int = 2000, seed: int = 0
) -> dict[str, Array]:
    """For each column, the rise in loss (in regression, RMSE) each time that it is shuffled.

    Give it held-out rows; it uses a sample of at most `rows`. The columns of an array are named by
    their positions. Columns that say the same thing cover for each other, and so score low.
    """
    if repeats < 1 or rows < 2:
        raise InputError("Permutation importance needs at least one repeat, and two rows.")
    model, data = as_model(model), Dataset.of(X, y).compact()
    encoded, random = model.matrices(data.X), np.random.default_rng(seed)
    require_same_length(encoded[model.inputs], data.y)
    sample = random.choice(data.count, min(data.count, rows), replace=False)
    matrices = {k: x[sample].toarray() if is_sparse(x) else x[sample] for k, x in encoded.items()}
    targets = model.task.encode(data.y[sample])
    orders = [random.permutation(len(sample)) for _ in range(repeats)]
    features = {inputs: inputs.features for inputs in matrices}

    def score() -> float:
        loss, error = model.score(matrices, targets, None)
        return error if model.task.name == "regression" else loss

    whole, rises = score(), {}
    for name in dict.fromkeys(name for parts in features.values() for name in parts):
        # The rows are encoded once, and all the features of a column are shuffled together.
        views = [matrices[k][:, parts[name]] for k, parts in features.items() if name in parts]
        intact, rises[name] = [view.copy() for view in views], np.empty(repeats)
        for repeat, order in enumerate(orders):
            for view, values in zip(views, intact, strict=True):
                view[...] = values[order]
            rises[name][repeat] = score() - whole
        for view, values in zip(views, intact, strict=True):
            view[...] = values
    return rises
