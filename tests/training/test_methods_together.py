"""Muon, averaging, the pools and the blending augmentations, on every path that a recipe takes."""

from dataclasses import replace

import numpy as np
import pytest
import samples

import fleetnet as fn
from fleetnet.engine.compiled import program

X, Y = samples.classes(rows=150, shape=(12, 12, 2))
RECIPE = fn.Recipe(
    [
        fn.Conv2D(16, 3, "relu"),
        fn.MaxPool(3, 2, 1),
        fn.Conv2D(32, 2, "relu"),
        fn.AvgPool(2, 1),
        fn.GlobalMaxPool(),
        fn.Dense(160, "relu"),
        fn.Dense(160, "relu"),
        fn.Output(),
    ],
    optimizer=fn.Muon(fn.Cosine(0.01), momentum=0.9),
    augment=[fn.Shift(1), fn.Cutout(3), fn.Mixup(0.4)],
    standardize=True,
    class_weight="balanced",
    weight_averaging=0.7,
    train_scores="epoch_end",
    stop=[fn.EarlyStopping(9)],
    batch_size=64,
    epochs=4,
)

pytestmark = pytest.mark.filterwarnings("ignore::fleetnet.TrainingWarning")


def test_any_number_of_threads_gives_the_same_bits(monkeypatch):
    monkeypatch.setattr(program, "usable_cores", lambda: 3)
    monkeypatch.setattr(program, "_WORK_PER_LANE", 1)
    one = fn.train(RECIPE, X, Y, threads=1)
    for threads in (2, 3):
        samples.assert_same_bits(one, fn.train(RECIPE, X, Y, threads=threads))


def test_the_two_executors_agree():
    recipe = replace(RECIPE, dtype="float64", epochs=2)
    ours, plain = (fn.train(recipe, X, Y, executor=name) for name in ("compiled", "numpy"))
    np.testing.assert_allclose(samples.flat(ours.weights), samples.flat(plain.weights), atol=1e-9)


def test_through_toml_a_checkpoint_and_a_model_file(tmp_path):
    recipe, path = fn.Recipe.from_toml(RECIPE.to_toml()), tmp_path / "checkpoint"
    fn.train(recipe, X, Y, checkpoint=path, callbacks=lambda run: run.epoch == 2 and run.stop())
    fn.train(recipe, X, Y, checkpoint=path).save(tmp_path / "model")
    loaded, whole = fn.load(tmp_path / "model"), fn.train(RECIPE, X, Y)
    assert (loaded.recipe, loaded.history) == (whole.recipe, whole.history)
    np.testing.assert_array_equal(loaded.predict_proba(X), whole.predict_proba(X))


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"optimizer": fn.LBFGS(), "augment": ()}, "no noise to average"),
        ({"batch_size": 1}, "Mixup blends the rows of a batch"),
        ({"layers": [fn.Embedding(categories=[0, 3]), fn.Output()]}, "embedded categories"),
    ],
)
def test_what_cannot_go_together(settings, message):
    with pytest.raises(fn.InputError, match=message):
        replace(RECIPE, **settings)
