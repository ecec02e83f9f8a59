"""Makes a trained network smaller: single weights by magnitude, or whole units and filters."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from numbers import Real
from typing import Any, Literal

import numpy as np

from fleetnet.data.arrays import (
    require_count,
    take_rows,
)
from fleetnet.data.dataset import Dataset
from fleetnet.errors import InputError
from fleetnet.model.inputs import require_names
from fleetnet.model.member import Member
from fleetnet.model.model import Model, as_model
from fleetnet.model.recipe import Recipe, as_recipe
from fleetnet.notices import muted
from fleetnet.studies import surgery
from fleetnet.training.finishing import refitted, without_intervals
from fleetnet.training.train import train

_MOST_ROWS_MEASURED = 1000


def prune(
    model: Any,
    X: Any,
    y: Any = None,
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
        model: A model or a fitted estimator. It is not changed.
        X: The rows to retrain on.
        y: Their targets.
        keep: The share of all the weights, or of each hidden layer's units, that remains.
        by: "weights" fixes the smallest at zero. "units" removes the units and filters that the
            next layer depends on least, so the matrices shrink.
        valid: `(X, y)` to score after each epoch, to stop on, and to fit intervals to again.
        rounds: In how many steps to get there.
        epochs: How long each round retrains, if not as long as the recipe says. 0 only cuts.
        recipe: How to retrain, if not as the model was trained. Its layers are not used.
        options: For `train`: `sample_weight`, `rows`, `groups`, `time`, `threads`, `progress`.
    """
    model = as_model(model)
    if not isinstance(keep, Real) or not 0 < keep <= 1:
        raise InputError(f"keep must be a share above 0 and at most 1, such as 0.1, not {keep!r}.")
    if by not in ("weights", "units"):
        raise InputError(f'by must be "weights" or "units", not {by!r}.')
    require_count(rounds, "rounds")
    arguments = map(options.get, ("sample_weight", "groups", "time"))
    data = Dataset.of(X, y, *arguments, rows=options.get("rows")).without_weightless_rows()
    if epochs is not None:
        require_count(epochs, "epochs", least=0)

    def pruned(member: Member) -> Member:
        own = member.recipe if recipe is None else as_recipe(recipe, data)
        own = replace(own, bags=len(member.networks), epochs=epochs or own.epochs)
        rows = data.converted(is_table=member.inputs.encoder is not None)
        require_names(rows.names.columns, member.inputs.names)
        weight, inputs = member.weight, member.inputs
        for cut in _cuts(member, rows, keep, by, rounds):
            member = cut(member)
            if epochs != 0:
                own, start = replace(own, layers=member.recipe.layers), Model([member])
                (member,) = train(own, rows, valid=valid, weights=start, **options).members
        return replace(member, weight=weight, inputs=inputs)  # members go on sharing them

    with without_intervals():
        smaller = Model(list(map(pruned, model.members)))
    held = None if valid is None else Dataset.of_pair(valid, "valid")
    return refitted(smaller, model, data, held, options.get("threads"))


def _cuts(
    member: Member, data: Dataset, keep: float, by: str, rounds: int
) -> Iterator[Callable[[Member], Member]]:
    if by == "weights":
        # What an earlier pruning removed stays removed, so the rounds start from there.
        start = max(keep, surgery.share_remaining(member.networks[0]))
        for share in np.geomspace(start, keep, rounds + 1)[1:]:
            yield partial(surgery.without_small_weights, share=share)
        return
    sample = np.random.default_rng(0).permutation(data.rows)[:_MOST_ROWS_MEASURED]
    with muted():
        matrix = member.inputs.matrix(take_rows(data.X, sample))
    widths = surgery.hidden_widths(member.networks[0])
    for share in np.geomspace(1, keep, rounds + 1)[1:]:
        counts = {layer: max(1, round(share * width)) for layer, width in widths.items()}
        yield partial(surgery.without_idle_units, counts=counts, matrix=matrix)
