"""Products whose factors are rounded to 16-bit integers."""

import os
import subprocess
import sys
from unittest import mock

import numpy as np
import pytest
from executors import results, seeded
from hypothesis import given
from hypothesis import strategies as st

from fleetnet.engine.compiled.processor import HAS_FAST_INT16

pytestmark = pytest.mark.skipif(not HAS_FAST_INT16, reason="this processor never rounds")
sizes = st.sampled_from([1, 2, 7, 16, 33, 64, 100, 127, 129, 300])


def product(a, b, transposed=(False, False), start=None, threads=1):
    """Whatever the sizes. NaN lies around every array, to show any reading or writing there."""

    def fill(plan, random):
        def inside(values, turned=False):
            values = values.T if turned else values
            around = plan.constant(np.pad(values, 1, constant_values=np.nan))
            return around[1:-1, 1:-1].T if turned else around[1:-1, 1:-1]

        around = plan.constant(np.pad(np.ones((len(a), b.shape[1])), 1, constant_values=np.nan))
        bias = plan.constant(np.ones(b.shape[1])) if start == "bias" else None
        factors = map(inside, (a, b), transposed)
        plan.product(*factors, bias=bias, out=around[1:-1, 1:-1], accumulate=start == "accumulate")
        return [around]

    with mock.patch("fleetnet.engine.compiled.integer_products._LEAST_COST", -np.inf):
        (around,) = results(fill, np.float32, "compiled", threads, precision="int16")
    assert np.isnan(around[[0, -1]]).all()
    assert np.isnan(around[:, [0, -1]]).all()
    return around[1:-1, 1:-1]


@seeded
@given(
    shape=st.tuples(sizes, sizes | st.just(784), sizes),
    transposed=st.tuples(st.booleans(), st.booleans()),
    start=st.sampled_from([None, "bias", "accumulate"]),
    density=st.sampled_from([0, 0.05, 0.35, 1]),
)
def test_errors_are_small_beside_each_row_and_column_on_any_threads(
    shape, transposed, start, density
):
    (rows, inner, columns), random = shape, np.random.default_rng(0)
    a = random.normal(size=(rows, inner)) * (random.random((rows, inner)) < density)
    a *= 10.0 ** random.integers(-8, 8, (rows, 1))
    b = random.normal(size=(inner, columns)) * 10.0 ** random.integers(-8, 8, columns)
    actual = product(a, b, transposed, start)
    lengths = np.outer(np.linalg.norm(a, axis=1), np.linalg.norm(b, axis=0))
    assert (abs(actual - a @ b - bool(start)) <= 8e-5 * lengths + 1e-6 * bool(start)).all()
    for threads in (2, 5):
        np.testing.assert_array_equal(product(a, b, transposed, start, threads), actual)


@pytest.mark.parametrize("sign", [1, -1])
def test_the_largest_sums_do_not_overflow(sign):
    a = sign * np.r_[np.ones((4, 128)), np.eye(4, 128)]
    np.testing.assert_allclose(product(a, abs(a).T), a @ abs(a).T, rtol=4e-4)


@pytest.mark.parametrize("bad", [np.nan, np.inf])
def test_a_value_that_is_not_finite_spoils_its_own_row_or_column(bad):
    a, b = np.eye(20, 50), np.ones((50, 90))
    a[3, 40] = b[45, 7] = bad
    spoilt = (np.arange(20) == 3)[:, None] | (np.arange(90) == 7)
    np.testing.assert_array_equal(~np.isfinite(product(a, b)), spoilt)


@pytest.mark.parametrize(
    ("rows", "dtype", "precision", "is_rounded"),
    [
        (64, np.float32, "int16", True),
        (64, np.float32, "full", False),
        (64, np.float64, "int16", False),
        (4, np.float32, "int16", False),
    ],
)
def test_only_large_float32_products_round_and_only_if_asked(rows, dtype, precision, is_rounded):
    def fill(plan, random):
        a, b = (plan.constant(random.normal(size=(n, 128))) for n in (rows, 128))
        return [plan.product(a, b), a, b]

    actual, a, b = results(fill, dtype, "compiled", precision=precision)
    assert (abs(actual - a.astype(float) @ b).max() > 5e-4) == is_rounded


def test_the_kernel_compiles_to_avx512():
    script = """if True:
        import numba
        from fleetnet.engine.compiled.kernels.integer_product import integer_product_kernel
        kernel = numba.njit("void(int64, int64)", error_model="numpy")(integer_product_kernel())
        print(*kernel.inspect_asm().values())
    """
    features = "+avx,+avx2,+fma,+avx512f,+avx512bw,+avx512vnni"
    target = os.environ | {"NUMBA_CPU_NAME": "znver4", "NUMBA_CPU_FEATURES": features}
    assembly = subprocess.check_output([sys.executable, "-c", script], env=target, text=True)
    assert any("vpdpwssd" in line and "zmm" in line for line in assembly.splitlines())
