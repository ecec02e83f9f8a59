import numpy as np
import pytest

import fleetnet as fn
from fleetnet.model.network import Network
from fleetnet.training import frozen

X = np.random.default_rng(0).normal(size=(120, 5))
y = (X[:, 0] > X[:, 1]).astype(int)
BODY, HEAD = fn.Dense(8, "tanh", frozen=True), fn.Dense(2, "softmax")
START = [(X[:8].T, X[:8, 0]), (np.zeros((8, 2)), np.zeros(2))]


@pytest.fixture
def rows_run(monkeypatch):
    """The sizes of the blocks that have gone through a body ahead of training."""
    sizes = []

    class Counting(frozen.Predictor):
        def __call__(self, matrix, threads):
            sizes.append(matrix.shape[0])
            return super().__call__(matrix, threads)

    monkeypatch.setattr(frozen, "Predictor", Counting)
    return sizes


@pytest.mark.parametrize(
    "settings",
    [
        {"bags": 3, "calibrate": True, "standardize": True},
        {"stop": fn.EarlyStopping(1), "weight_averaging": 0.5},
        {"optimizer": "lbfgs", "l2": 0.1},
    ],
)
@pytest.mark.parametrize("start", [START, None])
def test_it_learns_as_if_the_body_ran_in_every_epoch(settings, start, monkeypatch):
    recipe = fn.Recipe([BODY, HEAD], epochs=4, batch_size=16, dtype="float64", **settings)
    options = {"weights": start, "rows": np.arange(7, 120), "sample_weight": 1 + y}
    quick = fn.train(recipe, X, y, **options)
    monkeypatch.setattr(frozen, "_body_depth", lambda network: 0)
    slow = fn.train(recipe, X, y, **options)
    np.testing.assert_allclose(quick.predict_proba(X), slow.predict_proba(X), atol=1e-9)
    np.testing.assert_allclose(quick.history.valid_loss, slow.history.valid_loss, atol=1e-9)


def test_each_row_in_use_goes_through_once(rows_run, monkeypatch):
    monkeypatch.setattr(frozen, "_BLOCK_VALUES", 8 * 30)
    recipe, valid = fn.Recipe([BODY, fn.Dropout(0.1), HEAD]), (X[:20], y[:20])
    fn.train(recipe, X, y, weights=START, rows=np.arange(90), valid=valid)
    assert rows_run == [30, 30, 30, 20]


@pytest.mark.parametrize(
    "recipe",
    [fn.Recipe([fn.Dropout(0.1), BODY, HEAD]), fn.Recipe([BODY, HEAD], augment=fn.Noise(0.1))],
)
def test_nothing_is_kept_after_something_random(recipe, rows_run):
    fn.train(recipe, X, y)
    assert not rows_run


@pytest.mark.parametrize(("vertical", "is_learnt"), [(False, False), (True, True)])
def test_a_flip_runs_the_body_on_each_image_and_its_mirror(vertical, is_learnt, rows_run):
    images = X[:, :4].reshape(-1, 2, 2)
    is_left_brighter = (images[..., 0].sum(axis=1) > images[..., 1].sum(axis=1)).astype(int)
    recipe = fn.Recipe(
        [fn.Dense(8, frozen=True), HEAD], optimizer=fn.Adam(0.05), augment=fn.Flip(vertical)
    )
    model = fn.train(recipe, images, is_left_brighter, sample_weight=1 + y)
    assert rows_run == [len(X), len(X)]
    assert (model.history.train_loss[-1] < 0.5) == is_learnt


def test_wide_outputs_are_not_kept_beyond_a_limit(rows_run, monkeypatch):
    monkeypatch.setattr(frozen, "_MOST_KEPT_VALUES", 8 * len(X) - 1)
    fn.train(fn.Recipe([BODY, HEAD]), X, y)
    assert not rows_run


def test_only_large_activations_make_pieces_small():
    block = fn.Residual([fn.Conv2D(64, 3, padding=1)] * 3)
    small, large = (Network([block], (side, side, 64), "float32") for side in (8, 256))
    assert small.piece_size == 96
    assert large.piece_size * 4 * (256 * 256 * 64 * 4) <= 2**27


def test_callbacks_see_every_layer_and_a_checkpoint_goes_on(tmp_path):
    def pause(run):
        np.testing.assert_allclose(run.weights[0][0], START[0][0], rtol=1e-6)
        if run.epoch == 2:
            run.stop()

    recipe = fn.Recipe([BODY, HEAD], epochs=5, stop=fn.EarlyStopping(9))
    options = {"weights": START, "checkpoint": tmp_path / "state"}
    assert len(fn.train(recipe, X, y, callbacks=pause, **options).history) == 2
    resumed = fn.train(recipe, X, y, **options)
    assert resumed.to_bytes() == fn.train(recipe, X, y, weights=START).to_bytes()
