"""What each augmentation does to images, read off ramps whose values are their coordinates."""

from dataclasses import replace

import numpy as np
import pytest
import samples
from scipy import ndimage, stats

import fleetnet as fn
from fleetnet.engine import Plan, Stream, build, copy
from fleetnet.methods.augmentation import augment

SIDE, COUNT = 41, 400
MIDDLE = SIDE // 2


def augmented(images, *changes):
    plan = Plan(np.float64, Stream(np.array([7])))
    result = plan.map(copy, augment(plan, plan.constant(images), changes)[0])
    plan.keep(result)
    build(plan).run()
    return result


def sources(*changes):
    """Where each pixel is read from, relative to the middle: (images, height, width, 2)."""
    ramps = np.moveaxis(np.indices((SIDE, SIDE)), 0, -1) - MIDDLE
    return augmented(np.broadcast_to(ramps, (COUNT, *ramps.shape)), *changes)


def affine_maps(change):
    """Each image's matrix and offset."""
    at = sources(change)
    offsets = at[:, MIDDLE, MIDDLE]
    matrices = np.stack([at[:, MIDDLE + 1, MIDDLE], at[:, MIDDLE, MIDDLE + 1]], axis=2)
    matrices -= offsets[:, :, None]
    np.testing.assert_allclose(at[:, MIDDLE + 5, MIDDLE - 3], matrices @ [5, -3] + offsets)
    return matrices, offsets


def assert_uniform(values, bound):
    assert np.abs(values).max() <= bound
    assert stats.kstest(values.ravel(), stats.uniform(-bound, 2 * bound).cdf).pvalue > 1e-3


def test_shift_moves_by_whole_pixels_and_fills_with_zeros():
    image = np.random.default_rng(0).uniform(1, 2, (6, 7))
    moves = [(down, across) for down in range(-2, 3) for across in range(-2, 3)]
    possible = {ndimage.shift(image, move, order=0).tobytes() for move in moves}
    results = augmented(np.broadcast_to(image, (COUNT, 6, 7)), fn.Shift(2))
    assert {result.tobytes() for result in results} == possible


@pytest.mark.parametrize("shape", [(9,), (9, 3)])
def test_shift_moves_a_signal_in_time_only(shape):
    signal = np.random.default_rng(0).uniform(1, 2, shape)
    moves = [(steps, 0)[: len(shape)] for steps in range(-2, 3)]
    possible = {ndimage.shift(signal, move, order=0).tobytes() for move in moves}
    results = augmented(np.broadcast_to(signal, (COUNT, *shape)), fn.Shift(2, signal=True))
    assert {result.tobytes() for result in results} == possible


@pytest.mark.parametrize(("flip", "axis"), [(fn.Flip(), 2), (fn.Flip(vertical=True), 1)])
def test_flip_mirrors_half_of_the_images(flip, axis):
    images = np.random.default_rng(0).random((COUNT, 4, 5, 3))
    results = augmented(images, flip)
    kept = (results == images).all(axis=(1, 2, 3))
    np.testing.assert_array_equal(results[~kept], np.flip(images, axis)[~kept])
    assert kept.mean() == pytest.approx(0.5, abs=0.08)


def test_affine_rotates_about_the_middle():
    matrices, offsets = affine_maps(fn.Affine(rotation=30, scale=0, shear=0, shift=0))
    np.testing.assert_allclose(matrices @ matrices.mT - np.eye(2), 0, atol=1e-9)
    np.testing.assert_allclose(offsets, 0, atol=1e-9)
    assert_uniform(np.degrees(np.arcsin(matrices[:, 1, 0])), 30)


def test_affine_scales_shears_and_shifts():
    matrices, offsets = affine_maps(fn.Affine(rotation=0, scale=0.2, shear=0.3, shift=4))
    assert_uniform(matrices[:, 0, 0] - 1, 0.2)
    assert_uniform(matrices[:, 1, 1] - 1, 0.2)
    assert_uniform(matrices[:, 1, 0] / matrices[:, 0, 0], 0.3)
    assert_uniform(offsets, 4)


def test_elastic_fields_have_the_statistics_of_simards():
    noise = np.random.default_rng(0).uniform(-1, 1, (COUNT, SIDE, SIDE, 2))
    expected = 34 * ndimage.gaussian_filter(noise, 4, mode="constant", axes=(1, 2))
    fields = sources(fn.Elastic(34, 4)) - sources()
    inside = np.s_[:, 8:-8, 8:-8]  # nearer the edge, a pixel may come from outside the ramp

    def figures(field):
        field = field[inside]
        return [field.std(), np.diff(field, axis=1).std(), np.diff(field, axis=2).std()]

    assert figures(fields) == pytest.approx(figures(expected), rel=0.04)
    down, across = fields[inside].reshape(-1, 2).T
    assert abs(down.mean()) < 0.1
    assert abs(np.corrcoef(down, across)[0, 1]) < 0.07


def test_noise_is_gaussian():
    noise = augmented(np.full((100, 300), 5.0), fn.Noise(0.3)) - 5
    assert stats.kstest(noise.ravel(), stats.norm(0, 0.3).cdf).pvalue > 1e-3


def test_warps_in_a_row_add_up():
    moves = sources(fn.Shift(1), fn.Shift(3))[:, MIDDLE, MIDDLE]
    assert set(moves.ravel()) == set(range(-4, 5))


@pytest.mark.parametrize(
    ("shape", "signal", "sides"),
    [((4, 5, 3), None, 2), ((4, 5), None, 2), ((7, 3), True, 1), ((7,), None, 1)],
)
@pytest.mark.parametrize("size", [2, 3])
def test_cutout_zeroes_a_patch_around_any_place(shape, signal, sides, size):
    row, possible = np.random.default_rng(0).uniform(1, 2, shape), set()
    for centre in np.ndindex(shape[:sides]):
        cut = row.copy()
        cut[*(slice(max(0, i - size // 2), i - size // 2 + size) for i in centre)] = 0
        possible.add(cut.tobytes())
    results = augmented(np.broadcast_to(row, (COUNT, *shape)), fn.Cutout(size, signal))
    assert {result.tobytes() for result in results} == possible


@pytest.mark.parametrize("alpha", [0.2, 1, 8])
def test_mixup_draws_its_shares_from_the_beta_distribution(alpha):
    shares = augmented(np.repeat([[0.0], [1.0]], 5000, axis=0), fn.Mixup(alpha))[:5000, 0]
    assert stats.kstest(shares, lambda x: 2 * stats.beta(alpha, alpha).cdf(x)).pvalue > 1e-3


def test_mixup_blends_targets_as_it_blends_rows():
    """A linear map that fits the rows then fits their blends too."""
    X, W = samples.numbers()[0], np.random.default_rng(1).normal(size=(7, 2))
    recipe = replace(FROZEN, augment=[fn.Mixup(1), fn.Mixup(2)], standardize=False, batch_size=16)
    model = fn.train(recipe, X, X @ W, weights=[(W, np.zeros(2))])
    assert max(model.history.train_loss) < 1e-28


@pytest.mark.parametrize("weights", [np.ones(4), np.array([0.2, 1.3, 0.5, 2.0])])
def test_mixup_steps_along_both_labels_losses(weights):
    """With a row of the identity for each class, the blended rows show the shares."""
    recipe = replace(FROZEN, optimizer=fn.SGD(1), epochs=1)
    recipe = replace(recipe, layers=[fn.Dense(4, "softmax")], label_smoothing=0.1)
    seen = []

    class Spy(fn.Augmentation):
        def apply(self, plan, x):
            seen.append(plan.map(copy, x))
            plan.keep(seen[-1])
            return x

    recipe, start = replace(recipe, augment=[fn.Mixup(2), Spy()]), [(np.zeros((4, 4)), np.zeros(4))]
    model = fn.train(recipe, np.eye(4), np.arange(4), weights=start, sample_weight=weights)
    blends, of_each_label = seen[0], 0.25 - (0.9 * np.eye(4) + 0.1 / 4)
    assert 0.5 <= blends.diagonal().min() <= blends.max() < 1
    expected = -blends.T @ (blends * weights) @ of_each_label / 4
    np.testing.assert_allclose(model.weights[0][0], expected, atol=1e-12)


@pytest.mark.parametrize("change", [fn.Noise(3), fn.Shift(1), fn.Cutout(2), fn.Mixup(1)], ids=str)
def test_changes_are_in_the_units_of_the_data(change):
    """So one function of the raw rows has the same losses, with scaling or without."""
    X, y = samples.classes(shape=(4, 4))
    X, W = 5 + X * np.arange(1, 17).reshape(4, 4), np.random.default_rng(1).normal(0, 0.05, (16, 3))
    recipe = replace(FROZEN, augment=[change])
    raw = fn.train(recipe, X, y, weights=[(W, np.zeros(3))])
    recipe = replace(recipe, standardize=True)
    centre, spread = fn.train(recipe, X, y).inputs.scaling
    scaled = fn.train(recipe, X, y, weights=[(W * spread[:, None], centre @ W)])
    assert scaled.history.train_loss == pytest.approx(raw.history.train_loss, rel=1e-9)


def test_noise_keeps_the_digits_of_values_far_from_zero():
    X, y = samples.classes()
    recipe = replace(FROZEN, augment=[fn.Noise(0.1)], standardize=True, dtype="float32")
    near, far = (fn.train(recipe, X + offset, y).history.train_loss for offset in (0, 1e9))
    assert far == pytest.approx(near, rel=1e-5)


CHANGES = [fn.Shift(), fn.Affine(), fn.Elastic(), fn.Flip(), fn.Noise(), fn.Cutout(), fn.Mixup()]
FROZEN = fn.Recipe([fn.Output()], optimizer=fn.SGD(0), epochs=3, shuffle=False, dtype="float64")


@pytest.mark.parametrize("change", CHANGES, ids=str)
def test_it_is_drawn_afresh_each_epoch_for_training_rows_only(change):
    X, y = samples.classes(shape=(8, 8))
    plain = fn.train(FROZEN, X, y, valid=(X, y))
    changed = fn.train(replace(FROZEN, augment=[change]), X, y, valid=(X, y))
    assert len({*changed.history.train_loss, *plain.history.train_loss}) == 3 + 1
    assert changed.history.valid_loss == plain.history.valid_loss
    np.testing.assert_array_equal(changed.predict_proba(X), plain.predict_proba(X))


def test_a_warp_needs_images():
    with pytest.raises(fn.InputError, match="Shift needs images"):
        fn.train(replace(FROZEN, augment=[fn.Shift()]), *samples.classes())
