"""Validation rows, early stopping, the history and callbacks."""

from dataclasses import replace

import numpy as np
import pytest
import samples

import fleetnet as fn
from fleetnet.training.problem import prepare_problem

X, Y = samples.classes(rows=300)
NOISY = np.where(np.arange(300) % 4 == 0, (Y + 1) % 3, Y)
TRAIN, VALID = (X[:100], NOISY[:100]), (X[100:], NOISY[100:])
OVERFITS = fn.Recipe(
    [fn.Dense(64, "relu"), fn.Output()], optimizer=fn.Adam(0.005), batch_size=16, epochs=200
)
STOPS = replace(OVERFITS, stop=[fn.EarlyStopping(5)], validation_fraction=0.2)


@pytest.mark.parametrize("monitor", ["loss", "error"])
def test_early_stopping_waits_out_its_patience_and_returns_the_best_epoch(monitor):
    model = fn.train(replace(OVERFITS, stop=[fn.EarlyStopping(5, monitor)]), *TRAIN, valid=VALID)
    history = model.history
    figures = getattr(history, f"valid_{monitor}")
    assert 1 < history.best_epoch == 1 + np.argmin(figures) == len(history) - 5
    assert f"validation {monitor} did not improve" in history.stop_reason
    score, best = model.evaluate(*VALID), history.best_epoch - 1
    assert (score.loss, score.error) == pytest.approx(
        (history.valid_loss[best], history.valid_error[best])
    )
    # Every training row trained, just as without validation rows.
    samples.assert_same_bits(model, fn.train(replace(OVERFITS, epochs=best + 1), *TRAIN))


@pytest.mark.parametrize("optimizer", [fn.Adam(0.005), fn.LBFGS()])
@pytest.mark.parametrize(
    ("epochs", "callbacks"), [(40, []), (200, [lambda run: run.epoch == 40 and run.stop()])]
)
def test_the_best_epoch_comes_back_however_the_run_ends(optimizer, epochs, callbacks):
    recipe = replace(OVERFITS, optimizer=optimizer, epochs=epochs, stop=[fn.EarlyStopping(1000)])
    model = fn.train(recipe, *TRAIN, valid=VALID, callbacks=callbacks)
    assert model.history.best_epoch < len(model.history) <= 40
    assert model.evaluate(*VALID).loss == pytest.approx(min(model.history.valid_loss))


def test_without_early_stopping_the_last_epoch_comes_back():
    model = fn.train(replace(OVERFITS, epochs=40), *TRAIN, valid=VALID)
    assert model.history.best_epoch < 40
    assert model.history.stop_reason == "it reached the epoch limit"
    assert model.evaluate(*VALID).loss == pytest.approx(model.history.valid_loss[-1])


def test_training_figures_are_running_means_over_the_rows():
    model = fn.train(replace(OVERFITS, optimizer=fn.SGD(0), epochs=1), *TRAIN)
    chosen = model.predict_proba(TRAIN[0])[range(100), TRAIN[1]]
    assert model.history.train_loss == pytest.approx([-np.log(chosen).mean()])
    assert model.history.train_error == pytest.approx([np.mean(model.predict(X)[:100] != TRAIN[1])])


def split(X, y, **options):
    ((training, held, _),) = prepare_problem(STOPS, fn.Dataset.of(X, y, **options)).bags
    assert sorted([*training.rows, *held.rows]) == list(range(len(y)))
    return training.rows, held.rows


def test_rows_sorted_by_class_are_held_out_evenly():
    from sklearn.datasets import load_iris

    X, y = load_iris(return_X_y=True)
    assert np.bincount(y[split(X, y)[1]]).tolist() == [10, 10, 10]


def test_the_latest_rows_are_held_out():
    time = np.random.default_rng(0).permutation(300)
    assert sorted(time[split(X, Y, time=time)[1]]) == list(range(240, 300))


def test_no_group_is_on_both_sides():
    groups = np.arange(300) % 25
    training, held = split(X, Y, groups=groups)
    assert len(held) == 60
    assert not set(groups[training]) & set(groups[held])


def test_scaling_sees_the_training_rows_only():
    recipe = fn.Recipe([fn.Dense(1)], epochs=1)
    given = fn.train(recipe, [[0], [2]], [0, 4], valid=([[1000]], [1000]))
    stops = replace(recipe, stop=[fn.EarlyStopping()])
    held = fn.train(stops, [[0], [2], [1000]], [0, 4, 1000], groups=[1, 1, 2])
    for model in (given, held):
        assert model.inputs.scaling.centre.tolist() == [1]
        assert model.task.scaling.centre.tolist() == [2]


def test_callbacks_see_each_epoch_and_may_steer_it():
    seen = []

    def steer(run):
        seen.append((run.epoch, len(run.history.valid_loss), samples.flat(run.weights)))
        run.set_learning_rate(0)
        if run.epoch == 3:
            run.stop("it was enough")

    model = fn.train(OVERFITS, *TRAIN, valid=VALID, callbacks=[steer])
    assert [entry[:2] for entry in seen] == [(1, 1), (2, 2), (3, 3)]
    assert model.history.learning_rate == [0.005, 0, 0]
    assert model.history.stop_reason == "it was enough"
    np.testing.assert_array_equal(samples.flat(model.weights), seen[0][2])


def test_training_on_from_a_saved_model_keeps_its_scaling_and_labels(tmp_path):
    recipe = replace(OVERFITS, optimizer=fn.SGD(0.1), shuffle=False, standardize=True, epochs=2)
    names = np.array(["x", "y", "z"])[Y]
    fn.train(recipe, X, names).save(tmp_path / "model")
    first = fn.load(tmp_path / "model")
    longer = fn.train(replace(recipe, epochs=4), X, names)
    samples.assert_same_bits(fn.train(recipe, X, names, weights=first), longer)

    frozen = replace(recipe, optimizer=fn.SGD(0))
    on_a_part = fn.train(frozen, X[Y > 0] + 5, names[Y > 0], weights=first)
    np.testing.assert_array_equal(on_a_part.predict_proba(X), first.predict_proba(X))
