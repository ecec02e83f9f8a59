import numpy as np
import pytest

from fleetnet.engine import Plan, Stream, build, erf, trace
from fleetnet.engine.arrays import address

ELEMENTARY = [np.exp, np.expm1, np.log, np.log1p, np.tanh, np.sin, np.cos, np.sqrt, np.sign, erf]


def all_elementary(x):
    return tuple(function(x) for function in ELEMENTARY)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_elementary_functions_are_right_to_a_few_roundings(dtype):
    random = np.random.default_rng(0)
    ordinary = random.uniform(-8, 8, 5000) * 10.0 ** random.integers(-6, 2, 5000)
    plan = Plan(dtype)
    x = plan.constant([0, 1, -1, np.inf, -np.inf, np.nan, *ordinary])
    outputs = plan.map(all_elementary, x)
    plan.keep(*outputs)
    build(plan).run()
    rounding = np.finfo(dtype).eps
    with np.errstate(all="ignore"):
        for function, actual in zip(ELEMENTARY, outputs, strict=True):
            floor = 30 * rounding if function in (erf, np.sin, np.cos) else 0
            expected = function(x.astype(np.float64))
            np.testing.assert_allclose(actual, expected, 4 * rounding, floor, err_msg=str(function))


def test_maximum_and_minimum_pass_nan_on():
    plan = Plan(np.float32)
    a, b = plan.constant([np.nan, 1, 2]), plan.constant([0, np.nan, 3])
    outputs = plan.map(lambda a, b: (np.maximum(a, b), np.minimum(a, b)), a, b)
    plan.keep(*outputs)
    build(plan).run()
    np.testing.assert_array_equal(outputs, [[np.nan, np.nan, 3], [np.nan, np.nan, 2]])


def test_a_trace_records_equal_steps_once_and_knows_its_inputs():
    traced = trace(lambda x, unused: np.exp(x) * np.exp(x), 2)
    assert [step[0] for step in traced.steps] == ["input", "input", "exp", "multiply"]
    assert traced.inputs == (0,)


@pytest.mark.parametrize(
    ("formula", "advice"),
    [(lambda x: x if x > 0 else 0, "np.where"), (np.arctan, "cannot use arctan")],
)
def test_what_cannot_be_traced_is_explained(formula, advice):
    with pytest.raises(TypeError, match=advice):
        trace(formula, 1)


def test_a_product_refuses_an_array_that_it_could_read_beyond():
    plan = Plan(np.float64)
    plan.keep(plan.product(plan.constant(np.ones((2, 3))), np.ones((3, 5))))
    with pytest.raises(ValueError, match=r"plan\.constant"):
        build(plan)


def test_a_run_cannot_pass_the_end_of_a_stream():
    plan = Plan(np.float32)
    plan.keep(plan.gather(np.ones((4, 2), np.float32), Stream(np.zeros((3, 2), np.int64))))
    with pytest.raises(IndexError):
        build(plan).run(0, 4)


def test_an_address_is_the_one_that_numpy_gives():
    whole = np.arange(24.0).reshape(4, 6)
    for view in whole, whole[2:, 3], whole.T[::-1], whole[1, 2, ...]:
        assert address(view) == view.ctypes.data
