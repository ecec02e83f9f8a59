"""One rule takes targets for classes or for numbers, whichever way they come."""

import numpy as np
import pandas as pd
import pytest
import samples

import fleetnet as fn
from fleetnet.data.columns.target import split_target
from fleetnet.data.task_rule import guess_task

random = np.random.default_rng(0)
VISITS = np.minimum(random.negative_binomial(0.4, 0.4, 2000), 9)


@pytest.mark.parametrize(
    ("y", "name", "task"),
    [
        (VISITS, "y", "regression"),
        (random.poisson(2, 500), "y", "regression"),
        (random.poisson(3, 900) * (random.random(900) < 0.4), "y", "regression"),
        (np.minimum(VISITS, 2), "doctor_visits", "regression"),
        (np.minimum(VISITS, 2), "y", "classification"),
        (VISITS, "FaultType", "classification"),
        (np.arange(390) % 13 + 18, "y", "regression"),
        (np.tile([100, 250, 500], 30), "y", "regression"),
        (np.tile([200, 404, 500], 30), "y", "classification"),
        (np.tile([0.5, 1.5], 30), "y", "classification"),
        (np.arange(500) % 10, "y", "classification"),
        (np.arange(1500) % 150 + 1, "y", "classification"),
        (
            np.repeat(np.arange(12), [90, 8, 70, 9, 9, 80, 9, 60, 9, 9, 70, 9]),
            "y",
            "classification",
        ),
        (random.binomial(20, 0.5, 500), "y", "regression"),
    ],
)
def test_arrays_frames_and_files_get_the_same_task(y, name, task, tmp_path):
    frame = pd.DataFrame({"x": np.linspace(0, 1, len(y)), name: y})
    frame.to_csv(tmp_path / "a.csv", index=False)
    recipe = fn.Recipe([fn.Output()], epochs=1)
    assert fn.train(recipe, frame[["x"]], frame[name], executor="numpy").task.name == task
    assert split_target(fn.read_table(tmp_path / "a.csv")).task == task


def test_counts_that_only_their_values_betray_get_a_notice(notices):
    assert guess_task(VISITS) == "regression"
    assert "counts" in notices[0].message


def test_declared_categories_are_classes():
    assert fn.Dataset.of(None, pd.Series(VISITS, dtype="category")).guess_task() == "classification"


def test_one_hot_rows_with_sigmoid_outputs_are_classes():
    X, y = samples.classes(200)
    recipe = fn.Recipe([fn.Dense(3, "sigmoid")], loss="quadratic", optimizer=fn.SGD(1))
    model = fn.train(recipe, X, np.eye(3)[y])
    assert model.evaluate(X, np.eye(3)[y]).accuracy == np.mean(model.outputs(X).argmax(axis=1) == y)
