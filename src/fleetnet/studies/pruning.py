"""Makes a trained network smaller: single weights by magnitude, or whole units and filters."""

from dataclasses import replace
from numbers import Real
from typing import Any, Literal

import numpy as np

from fleetnet.errors import InputError
from fleetnet.studies import surgery
from fleetnet.studies.search_space import require_count
from fleetnet.studies.study import Sample
from fleetnet.training.inputs import require_names
from fleetnet.training.model import Model
from fleetnet.training.recipe import Recipe, checked_recipe
from fleetnet.training.splits import row_numbers, take_rows
from fleetnet.training.train import train
from fleetnet.training.weighting import checked_weights, weighty_rows

_MOST_ROWS_MEASURED = 1000


def prune(
    model: Model,
    X: Any,
    y: Any,
    *,
    keep: float,
    by: Literal["weights", "units"] = "weights",
    valid: Any = None,
    rounds: int = 3,
    epochs: int | None = None,
    recipe: Recipe | None = None,
    **options: Any,
) -> Model:
    """A smaller model. Each round removes the same share of what is left, and then retrains.

    Args:
        model: It is not changed.
        X: The rows to retrain on.
        y: Their targets.
        keep: The share of all the weights, or of each hidden layer's units, that remains.
        by: "weights" fixes the smallest at zero. "units" removes the units and filters that the
            next layer depends on least, so the matrices shrink.
        valid: `(X, y)` to score after each epoch, and to stop on.
        rounds: In how many steps to get there.
        epochs: How long each round retrains, if not as long as the recipe says. 0 only cuts.
        recipe: How to retrain, if not as the model was trained. Its layers are not used.
        options: For `train`: `sample_weight`, `rows`, `groups`, `time`, `threads`, `progress`.
    """
    if not isinstance(model, Model):
        raise InputError(f"The first argument must be a Model, not {type(model).__name__}.")
    if not isinstance(keep, Real) or not 0 < keep <= 1:
        raise InputError(f"keep must be a share above 0 and at most 1, such as 0.1, not {keep!r}.")
    if by not in ("weights", "units"):
        raise InputError(f'by must be "weights" or "units", not {by!r}.')
    require_count(rounds, "rounds")
    recipe = replace(checked_recipe(recipe or model.recipe), bags=len(model.networks))
    if epochs is not None:
        require_count(epochs, "epochs", least=0)
        recipe = replace(recipe, epochs=epochs or 1)
    require_names(X, model.inputs.names)
    X, y, _ = Sample.of(model.encoder is not None, X, y)

    if by == "weights":
        # What an earlier pruning removed stays removed, so the rounds start from there.
        start = max(keep, surgery.share_remaining(model.networks[0]))
        shares = np.geomspace(start, keep, rounds + 1)[1:]
    else:
        shares, widths = np.geomspace(1, keep, rounds + 1)[1:], surgery.hidden_widths(model)
        weights = checked_weights(options.get("sample_weight"), len(y))
        rows = weighty_rows(row_numbers(options.get("rows"), len(y)), weights)
        measured = take_rows(X, np.random.default_rng(0).permutation(rows)[:_MOST_ROWS_MEASURED])
    for share in shares:
        if by == "weights":
            model = surgery.without_small_weights(model, share)
        else:
            counts = {layer: max(1, round(share * width)) for layer, width in widths.items()}
            model = surgery.without_idle_units(model, counts, measured)
        if epochs != 0:
            recipe = replace(recipe, layers=model.recipe.layers)
            model = train(recipe, X, y, valid=valid, weights=model, **options)
    return model
