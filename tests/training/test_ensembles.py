"""Unlike members that share one pass give what their layers give, each run alone in NumPy."""

from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import fleetnet as fn
from fleetnet.data.scaling import Scaling
from fleetnet.data.tasks import Regression
from fleetnet.engine import Plan, build
from fleetnet.model import prediction, tabulation
from fleetnet.model.inputs import Inputs
from fleetnet.model.member import Member
from fleetnet.model.network import Network

RANDOM = np.random.default_rng(0)
X = np.c_[3 * RANDOM.normal(size=(700, 2)), RANDOM.integers(-1, 5, 700)]
EMBEDDING, HIDDEN = fn.Embedding(categories=(0, 0, 4)), fn.Dense(24, "silu")
DESIGNS = [
    [EMBEDDING, HIDDEN, fn.Dropout(0.1), HIDDEN, HIDDEN, fn.Dense(2)],
    [replace(EMBEDDING, bins=0, size=3), fn.Dropout(0.2), fn.Dense(2, "exp")],
    [HIDDEN, fn.Dense(2)],
    [replace(EMBEDDING, bins=4), fn.Residual([HIDDEN]), fn.Dense(2)],
]
WEIGHTS = [0.4, 0.3, 0.2, 0.1]


def portfolio():
    inputs, members = Inputs((3,)), []
    for number, (layers, weight) in enumerate(zip(DESIGNS, WEIGHTS, strict=True)):
        networks = [Network(layers, (3,), np.float32) for _ in range(2)]
        for seed, network in enumerate(networks):
            network.initialize(np.random.default_rng(seed), fn.Gaussian(0.1))
        scaling = Scaling(np.array([1e9 + number, 0]), np.array([1.0 + number, 2]))
        task = Regression(2, flat=False, scaling=scaling)
        members.append(Member(fn.Recipe(layers), inputs, task, networks, [], weight))
    return fn.Model(members)


def expected(model):
    total = 0
    for member in model.members:
        for network in member.networks:
            plan = Plan(np.float32)
            y = network.forward(plan, plan.constant(X), training=False)[-1].y
            build(plan, "numpy").run()
            total = total + member.weight / 2 * member.task.decode(y)
    return total


@pytest.mark.parametrize("room", [0, 1 << 22])
def test_the_weighted_mean_of_unlike_members(monkeypatch, room):
    monkeypatch.setattr(tabulation, "_MOST_TABLE_BYTES", room)
    monkeypatch.setattr(tabulation, "_COLUMNS_AT_ONCE", 2)
    model = portfolio()
    predicted = model.predict(X)
    assert_allclose(predicted, expected(model), rtol=0, atol=1e-4)
    assert_array_equal(np.vstack([model.predict(row[None]) for row in X[:9]]), predicted[:9])


def test_they_share_one_plan(monkeypatch):
    plans = []
    monkeypatch.setattr(prediction, "build", lambda plan: plans.append(plan) or build(plan))
    portfolio().predict(X)
    assert len(plans) == 1


def test_new_weights_take_effect():
    model = portfolio()
    model.predict(X)
    model.networks[0].weights = model.networks[1].weights
    assert_allclose(model.predict(X), expected(model), rtol=0, atol=1e-4)
