"""The compiled executor against the NumPy one, on random shapes, at every thread count."""

from unittest import mock

import numpy as np
import pytest
from executors import check, dtypes, results, seeded
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse

from fleetnet.engine import Stream, add_scaled, row_max, row_sum
from fleetnet.engine.compiled import thread_tuner
from fleetnet.engine.lookup import lookup, lookup_gradients
from fleetnet.engine.operations import Coding

sizes = st.sampled_from([1, 2, 3, 4, 7, 8, 15, 16, 17, 33, 64, 65, 100, 129, 300])
densities = st.sampled_from([0, 0.05, 0.4, 1])


def matrix(plan, random, rows, columns, transposed=False, density=1):
    values = random.normal(size=(rows, columns)) * (random.random((rows, columns)) < density)
    return plan.constant(values.T).T if transposed else plan.constant(values)


@settings(seeded, max_examples=150)
@given(
    shape=st.tuples(sizes, sizes | st.sampled_from([784, 2100]), sizes),
    transposed=st.tuples(st.booleans(), st.booleans()),
    start=st.sampled_from(["zero", "bias", "accumulate"]),
    density=densities,
    dtype=dtypes,
)
def test_products(shape, transposed, start, density, dtype):
    rows, inner, columns = shape

    def fill(plan, random):
        a = matrix(plan, random, rows, inner, transposed[0], density)
        b = matrix(plan, random, inner, columns, transposed[1])
        around = matrix(plan, random, rows + 2, columns + 2)
        bias = plan.constant(random.normal(size=columns)) if start == "bias" else None
        plan.product(a, b, bias=bias, out=around[1:-1, 1:-1], accumulate=start == "accumulate")
        return [around]

    check(fill, dtype)


@seeded
@given(sizes, st.sampled_from([2, 5, 16, 17]), st.sampled_from([3, 96, 500]), dtypes)
def test_products_that_sum_over_two_axes(rows, length, run, dtype):
    def fill(plan, random):
        a = plan.constant(random.normal(size=(rows, length, run)))
        return [plan.product(a, matrix(plan, random, length * run, 32), out=plan.array((rows, 32)))]

    check(fill, dtype)


@seeded
@given(sizes, sizes, sizes, dtypes)
def test_sparse_products(rows, inner, columns, dtype):
    def fill(plan, random):
        source = sparse.random_array((20, inner), density=0.2, format="csr", rng=random)
        batch = plan.gather(source, Stream(random.integers(20, size=(2, rows))))
        forward = plan.product(batch, matrix(plan, random, inner, columns))
        return [forward, plan.product(batch.T, forward)]

    check(fill, dtype, steps=2)


def nested_reductions(x, row, column, scalar):
    shifted = x * scalar + row - row_max(x)
    return np.where(x > column, shifted / row_sum(abs(x)), -x), row_sum(shifted * row_max(shifted))


@seeded
@given(st.lists(st.integers(1, 4), max_size=2), sizes, sizes, dtypes)
def test_formulas_broadcast_and_reduce(outer, rows, columns, dtype):
    def fill(plan, random):
        shape = (*outer, rows, columns)
        x, row = (
            plan.constant(random.normal(size=shape)),
            plan.constant(random.normal(size=columns)),
        )
        column, out, totals = (
            plan.constant(random.normal(size=rows)),
            plan.array(shape),
            plan.array(shape[:-1]),
        )
        plan.map(nested_reductions, x, row, column[:, None], 0.5, out=[out, totals[..., None]])
        return [out, totals]

    check(fill, dtype)


@seeded
@given(sizes, sizes, st.sampled_from("CF"), st.booleans(), st.sampled_from("fdBq?b"))
def test_gathering_converts_and_scales(rows, columns, order, scaled, stored):
    def fill(plan, random):
        source = random.integers(-200, 200, (9, columns)).astype(stored, order=order)[::-1]
        if source.dtype.kind == "f":
            source /= 7
        scaling = random.normal(size=(2, columns)) if scaled else ()
        return [plan.gather(source, Stream(random.integers(9, size=(3, rows))), *scaling)]

    check(fill, np.float32, steps=3)


@seeded
@given(st.tuples(*[st.integers(1, 9)] * 3), st.integers(1, 3), dtypes)
def test_noise_and_resampling(shape, channels, dtype):
    def fill(plan, random):
        images = plan.constant(random.normal(size=(*shape, channels)))
        down, across = (plan.map(add_scaled, -2.0, 12.0, plan.uniform(shape)) for _ in range(2))
        return [down, across, plan.resample(images, down, across)]

    check(fill, dtype, steps=2)


@seeded
@given(st.sampled_from([1, 5, 17, 64]), st.sampled_from([3, 130, 784]), sizes, densities, dtypes)
def test_steps_that_feed_each_other(rows, inputs, units, density, dtype):
    """Products fused with formulas, and barriers both within a step and between steps."""

    def fill(plan, random):
        source = np.array(matrix(plan, random, 50, inputs, density=density)) / inputs**0.5
        first, second = matrix(plan, random, inputs, units), matrix(plan, random, units, 150)
        x = plan.gather(source, Stream(random.integers(50, size=(3, rows))))
        hidden = plan.map(np.tanh, plan.product(x, first))
        out = plan.map(np.tanh, plan.product(hidden, second))
        back = plan.product(out, second.T)
        plan.map(add_scaled, second, -1e-4, plan.product(hidden.T, out), out=second)
        plan.map(add_scaled, first, -1e-4, plan.product(x.T, back), out=first)
        return [first, second]

    check(fill, dtype, steps=3)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("columns", [1, 3, 10])
def test_narrow_products_ignore_what_lies_beside_their_factors(columns, dtype):
    def fill(plan, random):
        a, b = (plan.constant(np.full(shape, np.nan)) for shape in ((9, 1300), (1300, 20)))
        a, b = a[:7, :1277], b[:1277, :columns]
        a[...], b[...] = random.normal(size=a.shape), random.normal(size=b.shape)
        return [plan.product(a, b)]

    check(fill, dtype)


def test_changing_the_threads_in_mid_run_changes_no_bit():
    sizes = []

    def change(self, steps, seconds):
        sizes.append(self.size)
        self.size = self.size % 3 + 1

    def fill(plan, random):
        x, weights = matrix(plan, random, 40, 200), matrix(plan, random, 200, 200)
        hidden = plan.map(np.tanh, plan.product(x, weights))
        plan.map(add_scaled, weights, -0.01, plan.product(x.T, hidden), out=weights)
        return [weights]

    (alone,) = results(fill, np.float32, "compiled", steps=5)
    with mock.patch.multiple(thread_tuner.ThreadTuner, report=change, steps=1):
        (varied,) = results(fill, np.float32, "compiled", threads=3, steps=5)
    assert sizes == [3, 1, 2, 3, 1]
    np.testing.assert_array_equal(varied, alone)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_skipping_zeros_changes_no_bit(dtype):
    def fill(plan, random):
        a, b = matrix(plan, random, 70, 200, density=0.02), matrix(plan, random, 200, 130)
        # Zero times NaN is NaN, so the last column shows whether zeros were multiplied.
        a[:, 7], b[7, -1] = 0, np.nan
        return [plan.product(a, b)]

    with mock.patch("fleetnet.engine.compiled.kernels.product.skipping_threshold", return_value=0):
        (dense,) = results(fill, dtype, "compiled")
    (skipped,) = results(fill, dtype, "compiled")
    assert np.isnan(dense[:, -1]).all()
    assert np.isfinite(skipped).all()
    np.testing.assert_array_equal(skipped[:, :-1], dense[:, :-1])


@seeded
@given(
    rows=sizes,
    categories=st.lists(st.sampled_from([0, 0, 1, 3, 40]), min_size=1, max_size=5),
    bins=st.sampled_from([0, 1, 2, 7, 64]),
    size=st.sampled_from([1, 3, 8, 17]),
    dtype=dtypes,
)
def test_lookups_and_their_gradients(rows, categories, bins, size, dtype):
    coding = Coding(tuple(categories), bins, reach=2.0, gain=3.0, bin_gain=0.7)

    def fill(plan, random):
        columns = [
            random.integers(-2, 2 * count + 2, rows) / 2
            if count
            else 1.5 * random.normal(size=rows)
            for count in categories
        ]
        x, table = (
            plan.constant(np.transpose(columns)),
            matrix(plan, random, coding.starts[-1], size),
        )
        vectors = lookup(plan, x, table, coding)
        gradient = matrix(plan, random, *vectors.shape)
        return [vectors, *lookup_gradients(plan, x, table, coding, gradient)]

    check(fill, dtype, steps=2)
