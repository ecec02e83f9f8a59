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
    result = plan.map(copy, augment(plan, plan.constant(images), changes))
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


CHANGES = [fn.Shift(), fn.Affine(), fn.Elastic(), fn.Flip(), fn.Noise()]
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
