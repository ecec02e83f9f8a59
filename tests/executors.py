"""Runs a plan on both executors, and compares."""

from unittest import mock

import numpy as np
from hypothesis import settings
from hypothesis import strategies as st

from fleetnet.engine import Plan, Stream, build
from fleetnet.engine.compiled import program

seeded = settings(max_examples=40, deadline=None, derandomize=True, database=None)
dtypes = st.sampled_from([np.float32, np.float64])


def results(fill, dtype, executor, threads=1, steps=1, precision="full"):
    plan = Plan(dtype, Stream(np.arange(steps) * 7919 + 2**40), precision=precision)
    outputs = fill(plan, np.random.default_rng(0))
    plan.keep(*outputs)
    # Work this small would otherwise never be shared.
    with (
        mock.patch.object(program, "usable_cores", return_value=threads),
        mock.patch.object(program, "_WORK_PER_LANE", 1),
        mock.patch.object(program, "_WORK_TO_START_THREADS", 0),
    ):
        build(plan, executor, threads).run(0, steps)
    return outputs


def check(fill, dtype, steps=1):
    """One thread agrees with NumPy up to rounding, and more threads with one to the bit."""
    compiled = results(fill, dtype, "compiled", steps=steps)
    for actual, expected in zip(compiled, results(fill, dtype, "numpy", steps=steps), strict=True):
        tolerance = 300 * np.finfo(dtype).eps * max(1, np.abs(expected).max())
        np.testing.assert_allclose(actual, expected, rtol=0, atol=tolerance)
    for threads in (2, 3, 5):
        shared = results(fill, dtype, "compiled", threads, steps)
        for actual, expected in zip(shared, compiled, strict=True):
            np.testing.assert_array_equal(actual, expected)
