from collections import Counter

import numpy as np
import pytest

import fleetnet as fn
from fleetnet.studies.search_space import around

RANDOM = np.random.default_rng(0)
X = RANDOM.normal(size=(200, 3))
Y = X @ [1.0, 2, 3]
RECIPE = fn.Recipe([fn.Output()], optimizer=fn.SGD(0.01), epochs=18)


def test_a_third_go_on_to_three_times_the_epochs():
    rates = np.geomspace(1e-4, 0.1, 9).tolist()
    found = fn.sweep(RECIPE, {"learning_rate": rates}, X, Y, test=0.2, halving=True)
    assert [trial.recipe.epochs for trial in found.trials] == [2] * 6 + [6, 6, 18]
    assert found.best.settings == {"learning_rate": rates[-1], "epochs": 18}
    assert [trial.settings["epochs"] for trial in found.ranked[:3]] == [18, 6, 6]
    assert found.test is not None


def test_the_usual_search_lies_around_the_recipe():
    space = around(fn.presets.TABLE)
    assert space["optimizer.learning_rate.initial"].low < 0.005
    assert space["width"] == [64, 128, 256] and "l2" not in space
    found = fn.sweep(RECIPE, None, X, Y)
    assert Counter(trial.recipe.epochs for trial in found.trials) == {2: 18, 6: 6, 18: 3}


@pytest.mark.parametrize("folds", [None, 2])
def test_with_no_time_there_is_still_a_winner(folds):
    found = fn.sweep(RECIPE, None, X, Y, folds=folds, draws=50, time_limit=1e-6)
    assert len(found.trials) == 1 and found.best.fitted is not None


def test_a_limit_needs_halving():
    with pytest.raises(fn.InputError, match="needs halving"):
        fn.sweep(RECIPE, None, X, Y, time_limit=5, halving=False)
