"""Each rewrite fires on the shapes that it is for. test_executors.py checks their results."""

import numpy as np
import pytest
from scipy import sparse

from fleetnet.engine import Plan, Stream, add_scaled
from fleetnet.engine.compiled.cutting import Parts
from fleetnet.engine.compiled.rewrites import (
    live_operations,
    private_buffers,
    rewrite,
)
from fleetnet.engine.operations import Map, Product


@pytest.fixture
def plan():
    return Plan(np.float32)


def ones(plan, *shape):
    return plan.constant(np.ones(shape))


def rewritten(plan, *results):
    plan.keep(*results)
    operations = live_operations(plan)
    return rewrite(plan, operations, private_buffers(plan, operations))


def test_what_nothing_reads_is_left_out(plan):
    x = ones(plan, 4, 4)
    plan.map(np.exp, plan.map(np.sin, x))
    (only,) = rewritten(plan, plan.map(np.tanh, x))
    assert only.formula is np.tanh


@pytest.mark.parametrize("is_read", [False, True])
def test_a_sparse_batch_is_transposed_only_if_that_is_read(plan, is_read):
    batch = plan.gather(sparse.eye_array(5, format="csr"), Stream(np.arange(5)[None]))
    gather, _ = rewritten(plan, plan.product(batch.T if is_read else batch, ones(plan, 5, 3)))
    assert gather.paired == is_read


def test_the_update_from_a_few_rows_is_added_straight_to_the_weights(plan):
    weights, gradient = ones(plan, 100, 50), plan.product(ones(plan, 2, 100).T, ones(plan, 2, 50))
    plan.map(add_scaled, weights, -0.1, gradient, out=weights)
    scaling, product = rewritten(plan)
    assert scaling.shape == (2, 50)
    assert product.out is weights
    assert product.accumulate


def test_one_row_by_a_transposed_matrix_becomes_dot_products(plan):
    (dots,) = rewritten(plan, plan.product(ones(plan, 1, 50), ones(plan, 100, 50).T))
    assert isinstance(dots, Map)
    assert dots.trace.reduces


def test_a_sum_into_few_columns_is_made_as_its_transpose(plan):
    turned, back = rewritten(plan, plan.product(ones(plan, 32, 100).T, ones(plan, 32, 2)))
    assert (turned.shape, back.shape) == ((2, 100), (100, 2))


def test_a_long_sum_into_a_small_result_is_made_in_parts(plan):
    split, *sums = rewritten(plan, plan.product(ones(plan, 4096, 20).T, ones(plan, 4096, 20)))
    assert isinstance(split, Parts)
    assert [len(product.b) for product in split.operations] == [1024] * 4
    assert len(sums) == 3


def test_whole_sums_are_never_split():
    plan = Plan(np.float32, whole_sums=True)
    (whole,) = rewritten(plan, plan.product(ones(plan, 4096, 20).T, ones(plan, 4096, 20)))
    assert isinstance(whole, Product)
