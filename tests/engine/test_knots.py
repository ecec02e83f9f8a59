import numpy as np
import pytest
from executors import check, results

from fleetnet.engine.knots import at_knots, knot_weights
from fleetnet.engine.lookup import lookup
from fleetnet.engine.operations import Coding


@pytest.mark.parametrize("bins", [0, 1, 4, 63])
def test_a_product_with_the_knots_is_the_lookup(bins):
    coding = Coding((0, 5, 0, 1), bins, 2.0, 3.0, 0.7)

    def fill(plan, random):
        numbers = np.r_[random.normal(size=30), -50, -2, 0, 1, 2, 50]
        categories = np.r_[random.integers(-1, 7, 32), -0.5, 0.4, 1.5, 4.5]
        x = plan.constant(np.c_[numbers, categories, -numbers, categories])
        table = plan.constant(random.normal(size=(coding.starts[-1], 3)))
        vectors = plan.constant(np.vstack(at_knots(table, coding)))
        products = [plan.product(weights, vectors) for weights in knot_weights(plan, x, coding)]
        return [*products, lookup(plan, x, table, coding)]

    check(fill, np.float32)
    sums, each, expected = results(fill, np.float64, "numpy")
    np.testing.assert_allclose(each.reshape(expected.shape), expected, atol=1e-9)
    np.testing.assert_allclose(sums, expected.reshape(-1, 4, 3).sum(axis=1), atol=1e-9)
