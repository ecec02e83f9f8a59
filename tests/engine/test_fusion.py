"""Formulas over images are joined with each other and with sums, and still give the same."""

from unittest import mock

import numpy as np
import pytest
from executors import check, dtypes, seeded
from hypothesis import given
from hypothesis import strategies as st

from fleetnet.engine import Plan
from fleetnet.engine.compiled import fusion
from fleetnet.engine.compiled.cutting import Parts
from fleetnet.engine.operations import Map

SHAPE = 32, 10, 10, 16


def images(plan, random, shape=SHAPE):
    return plan.constant(random.normal(size=shape))


def fused(fill):
    plan = Plan(np.float32)
    plan.keep(*fill(plan, np.random.default_rng(0)))
    return fusion.fuse(plan, plan.operations)


def skip_connection(plan, random, shape=SHAPE):
    x, skip = images(plan, random, shape), images(plan, random, shape)
    lines = x.reshape(*shape[:2], -1)
    scaled = plan.map(np.multiply, lines, images(plan, random, lines.shape[-1]))
    total = plan.map(np.add, scaled.reshape(shape), skip)
    return [plan.map(np.tanh, total, out=total)]


def two_moments(plan, random, shape=SHAPE):
    x, rows = images(plan, random, shape), shape[0] * shape[1]
    sines, squares = plan.map(lambda x: (np.sin(x), x * x), x)
    weights = images(plan, random, (1, rows))
    return [
        sines,
        plan.sum_rows(sines.reshape(rows, -1)),
        plan.product(weights, squares.reshape(rows, -1)),
    ]


def sum_of_overwritten_images(plan, random, shape=SHAPE):
    x = plan.map(np.cos, images(plan, random, shape))
    plan.map(np.negative, x[:, :, ::2], out=x[:, :, ::2])
    return [plan.sum_rows(x.reshape(shape[0], -1))]


def shifted_neighbours(plan, random, shape=SHAPE):
    x = plan.array((shape[0], shape[1] + 1, *shape[2:]))
    plan.map(np.cos, images(plan, random, shape), out=x[:, 1:])
    return [plan.map(np.add, x[:, :-1], x[:, 1:])]


@seeded
@given(
    st.sampled_from([skip_connection, two_moments, sum_of_overwritten_images, shifted_neighbours]),
    st.tuples(*[st.sampled_from([1, 2, 5, 19])] * 4),
    dtypes,
)
def test_results_agree_with_numpys(fill, shape, dtype):
    with mock.patch.object(fusion, "_LEAST_TERMS", 1):
        check(lambda plan, random: fill(plan, random, shape), dtype, steps=2)


def test_a_chain_of_formulas_becomes_one_that_stores_only_its_result():
    (only,) = fused(skip_connection)
    assert (len(only.reads), len(only.writes)) == (3, 1)


def test_sums_are_taken_in_passing_and_their_terms_are_not_stored():
    (parts,) = (item for item in fused(two_moments) if isinstance(item, Parts))
    assert [x.shape for x in parts.operations[0].outputs] == [(2, 10, 10, 16), (10, 16), (10, 16)]


@pytest.mark.parametrize("fill", [shifted_neighbours, sum_of_overwritten_images])
def test_formulas_that_meet_at_other_elements_stay_apart(fill):
    assert [type(item) for item in fused(fill)[:2]] == [Map, Map]
