"""A run that is finished from its checkpoint equals one that was never interrupted."""

import pickle
from dataclasses import replace

import numpy as np
import pytest
import samples

import fleetnet as fn

X, Y = samples.classes()
RECIPE = fn.Recipe(
    [fn.Dense(20, "relu"), fn.Dropout(0.3), fn.Output()],
    optimizer=fn.Adam(fn.Cosine(0.05)),
    batch_size=16,
    epochs=8,
)


def pause_after(epoch):
    return lambda run: run.epoch == epoch and run.stop()


@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"optimizer": fn.SGD(0.1, fn.LinearRamp(0.5, 0.9, 2, 6)), "augment": [fn.Noise()]},
        {"optimizer": fn.Adadelta(), "max_norm": 1, "standardize": True},
        {"optimizer": fn.Adam(0.3), "stop": [fn.EarlyStopping(6), fn.SmallUpdate(1e-9)]},
        {"bags": 2},
        {"optimizer": fn.LBFGS(), "layers": [fn.Output()]},
    ],
    ids=str,
)
def test_resuming(settings, tmp_path):
    recipe, path = replace(RECIPE, **settings), tmp_path / "checkpoint"
    whole = fn.train(recipe, X, Y)
    for epoch in (2, 5):
        paused = fn.train(recipe, X, Y, checkpoint=path, callbacks=[pause_after(epoch)])
        assert len(paused.history) == epoch
    resumed = fn.train(recipe, X, Y, checkpoint=path)
    np.testing.assert_array_equal(resumed.predict_proba(X), whole.predict_proba(X))
    samples.assert_same_bits(resumed, whole)
    assert repr(resumed.histories) == repr(whole.histories)


def test_no_epoch_is_repeated(tmp_path):
    fn.train(RECIPE, X, Y, checkpoint=tmp_path / "checkpoint", callbacks=[pause_after(5)])
    epochs = []
    for _ in range(2):
        note = [lambda run: epochs.append(run.epoch)]
        model = fn.train(RECIPE, X, Y, checkpoint=tmp_path / "checkpoint", callbacks=note)
        samples.assert_same_bits(model, fn.train(RECIPE, X, Y))
    assert epochs == [6, 7, 8]


def test_a_rate_that_a_callback_set_is_kept(tmp_path):
    def slow_down(run):
        if run.epoch == 1:
            run.set_learning_rate(lambda t: 0.01 / t)

    path = tmp_path / "checkpoint"
    fn.train(RECIPE, X, Y, checkpoint=path, callbacks=[slow_down, pause_after(3)])
    resumed = fn.train(RECIPE, X, Y, checkpoint=path)
    samples.assert_same_bits(resumed, fn.train(RECIPE, X, Y, callbacks=[slow_down]))


@pytest.mark.parametrize(
    ("changes", "part"),
    [
        ({"recipe": replace(RECIPE, l2=0.1)}, "settings"),
        ({"X": X[::-1]}, "data"),
        ({"y": (Y + 1) % 3}, "data"),
        ({"sample_weight": Y + 1}, "data"),
        ({"valid": (X, Y)}, "data"),
        (
            {"weights": [(np.ones((7, 20)), np.ones(20)), (np.ones((20, 3)), np.ones(3))]},
            "starting weights",
        ),
    ],
)
def test_another_runs_checkpoint_is_refused_and_left_alone(changes, part, tmp_path):
    path = tmp_path / "checkpoint"
    fn.train(RECIPE, X, Y, checkpoint=path, callbacks=[pause_after(2)])
    before = path.read_bytes()
    with pytest.raises(fn.InputError, match=f"other {part}"):
        fn.train(**{"recipe": RECIPE, "X": X, "y": Y} | changes, checkpoint=path)
    assert path.read_bytes() == before


def test_a_model_file_is_not_taken_for_a_checkpoint(tmp_path):
    fn.train(RECIPE, X, Y).save(tmp_path / "model")
    with pytest.raises(fn.InputError, match="holds a model, not a checkpoint"):
        fn.train(RECIPE, X, Y, checkpoint=tmp_path / "model")


def test_a_pickled_model_predicts_and_trains_on_like_the_original():
    model = fn.train(RECIPE, X, Y)
    expected = model.predict_proba(X)
    copy = pickle.loads(pickle.dumps(model))
    np.testing.assert_array_equal(copy.predict_proba(X), expected)
    samples.assert_same_bits(*(fn.train(RECIPE, X, Y, weights=start) for start in (copy, model)))
