from dataclasses import replace

import numpy as np
import pytest

import fleetnet as fn

RECIPE = fn.Recipe(
    [fn.Dense(1)], optimizer=fn.SGD(0.1), init=fn.Gaussian(0), batch_size=4, standardize=False
)


@pytest.mark.parametrize(
    ("settings", "visited"),
    [({"epochs": 1}, 8), ({"epochs": 9}, 11), ({"epochs": 1, "shuffle": False}, 11)],
)
def test_each_shuffled_epoch_leaves_out_other_rows(settings, visited):
    """Each row moves only a weight of its own."""
    recipe = replace(RECIPE, drop_last=True, **settings)
    ((W, _),) = fn.train(recipe, np.eye(11), np.arange(11) + 0.5).weights
    assert np.count_nonzero(W) == visited
