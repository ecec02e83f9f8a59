"""Each algorithm for convolution against the NumPy executor, and the choice between them."""

from unittest import mock

import numpy as np
import pytest
from executors import check, dtypes, results, seeded
from hypothesis import given, settings
from hypothesis import strategies as st

from fleetnet.engine import Plan
from fleetnet.engine.compiled.convolution import choice
from fleetnet.engine.compiled.convolution.toom_cook import MOST_POINTS, matrices
from fleetnet.engine.convolution import convolve, gradient_at_filters, gradient_at_images


def record(plan, random, shape, window, filters, stride=1, padding=0):
    margins = [padding if taps > 1 or shape[1] > 1 else 0 for taps in window]
    spans = zip(shape[1:], window, margins, strict=False)
    sides = [max(1, (side + 2 * margin - taps) // stride + 1) for side, taps, margin in spans]
    weights = plan.constant(random.normal(size=(np.prod(window) * shape[3], filters)))
    bias, images = (plan.constant(random.normal(size=size)) for size in (filters, shape))
    weights = weights.reshape(*window, -1, filters)
    return convolve(plan, images, weights, bias, sides, stride, tuple(margins))


def three_passes(*shapes):
    def fill(plan, random):
        op = record(plan, random, *shapes)
        gradient = plan.constant(random.normal(size=op.out.shape))
        gradients = (f(plan, op, gradient) for f in (gradient_at_images, gradient_at_filters))
        return [op.out, *gradients]

    return fill


@pytest.mark.parametrize("taps", range(1, MOST_POINTS))
def test_the_matrices_correlate(taps):
    random = np.random.default_rng(0)
    for outputs in range(1, MOST_POINTS + 2 - taps):
        A, G, Bt = matrices(outputs, taps)
        signal, weights = random.normal(size=outputs + taps - 1), random.normal(size=taps)
        expected = np.correlate(signal, weights)
        np.testing.assert_allclose(A.T @ (G @ weights * (Bt @ signal)), expected, atol=1e-12)


counts, sides = st.sampled_from([1, 2, 7, 40]), st.integers(1, 13)


@seeded
@given(
    shape=st.tuples(counts, sides, sides, st.sampled_from([1, 3, 16, 35])),
    window=st.sampled_from([(1, 1), (2, 2), (3, 3), (5, 5), (1, 4)]),
    filters=st.sampled_from([1, 6, 16, 24, 70]),
    stride=st.integers(1, 3),
    padding=st.integers(0, 3),
    dtype=dtypes,
)
def test_direct_products(shape, window, filters, stride, padding, dtype):
    with mock.patch.object(choice, "best_tiling", return_value=None):
        check(three_passes(shape, window, filters, stride, padding), dtype, steps=2)


@pytest.mark.parametrize(
    ("tiling", "dtype"),
    [
        (((4, 3), (4, 3)), np.float32),
        (((5, 3), (5, 3)), np.float64),
        (((4, 5), (4, 5)), np.float32),
        (((1, 1), (2, 4)), np.float64),
    ],
)
@settings(seeded, max_examples=12)
@given(
    shape=st.tuples(counts, sides, st.integers(1, 30), st.sampled_from([16, 19, 64])),
    filters=st.sampled_from([16, 24, 67]),
    padding=st.integers(0, 4),
)
def test_winograds_tilings(tiling, dtype, shape, filters, padding):
    with mock.patch.object(choice, "best_tiling", return_value=tiling):
        check(
            three_passes(shape, (tiling[0][1], tiling[1][1]), filters, 1, padding), dtype, steps=2
        )


@pytest.mark.parametrize(
    ("side", "channels", "stride", "tile"),
    [
        (16, 32, 1, 4),
        (15, 32, 1, 5),
        (3, 128, 1, 3),
        (2, 512, 1, None),
        (32, 3, 1, None),
        (32, 32, 2, None),
    ],
)
def test_shapes_choose_the_algorithm(side, channels, stride, tile):
    for count in (1, 50):
        shape, random = (count, side, side, channels), np.random.default_rng(0)
        op = record(Plan(np.float32), random, shape, (3, 3), 64, stride, padding=1)
        assert choice.best_tiling(op) == (tile and ((tile, 3), (tile, 3)))


@pytest.mark.parametrize("stride", [1, 2])
def test_an_images_result_does_not_depend_on_the_others(stride):
    def first_images(count):
        def fill(plan, random):
            op = record(plan, random, (count, 11, 11, 32), (3, 3), 40, stride, padding=1)
            return [op.out]

        return results(fill, np.float32, "compiled")[0]

    np.testing.assert_array_equal(first_images(1), first_images(23)[:1])


@pytest.mark.parametrize("stride", [1, 2])
def test_a_strided_and_an_ordinary_layer(stride):
    """Short enough to be run for other processors as well."""
    check(three_passes((9, 8, 16, 35), (3, 3), 70, stride, 1), np.float32)
