"""Muon against its formula, which is written here on the singular values."""

from dataclasses import replace

import numpy as np
import pytest
import samples
from torch_twin import assert_matches_torch, torch

import fleetnet as fn
from fleetnet.engine import Plan, build
from fleetnet.methods.orthogonalization import orthogonalize


def orthogonal(matrix, iterations=5):
    u, s, vt = np.linalg.svd(matrix / max(np.linalg.norm(matrix), 1e-7), full_matrices=False)
    for _ in range(iterations):
        s = 3.4445 * s - 4.775 * s**3 + 2.0315 * s**5
    return u * s @ vt


class Twin:
    def __init__(self, muon, weights, biases):
        *self.hidden, last = weights
        groups = [{"params": [last]}, {"params": biases, "weight_decay": 0}]
        self.rest = torch.optim.AdamW(groups, muon.learning_rate, weight_decay=muon.weight_decay)
        self.muon, self.velocities = muon, [0] * len(self.hidden)

    def zero_grad(self):
        self.rest.zero_grad()
        for W in self.hidden:
            W.grad = None

    def step(self):
        self.rest.step()
        muon = self.muon
        for i, W in enumerate(self.hidden):
            g = W.grad.flatten(0, -2).numpy()
            self.velocities[i] = muon.momentum * self.velocities[i] + g
            step = orthogonal(g + muon.momentum * self.velocities[i], muon.iterations)
            step = torch.tensor(muon.gain * max(g.shape) ** 0.5 * step).reshape(W.shape)
            W.data -= muon.learning_rate * (step + muon.weight_decay * W.data)


@pytest.mark.parametrize(
    ("muon", "settings"),
    [
        (fn.Muon(0.05), {}),
        (fn.Muon(0.05, weight_decay=0.5, momentum=0.6, gain=0.5, iterations=3), {"l2": 0.1}),
        (fn.Muon(0.05), {"batch_size": 1100}),
    ],
    ids=str,
)
def test_filters_and_tall_wide_and_square_matrices(muon, settings):
    hidden = [fn.Conv2D(4, 2, "tanh"), *(fn.Dense(units, "tanh") for units in (7, 20, 20, 23))]
    recipe = fn.Recipe([*hidden, fn.Dense(3, "softmax")], optimizer=muon, batch_size=16, epochs=3)
    recipe = replace(recipe, **settings)
    data = samples.classes(rows=2 * recipe.batch_size + 9, shape=(3, 3, 2))
    assert_matches_torch(recipe, *data, optimizer=lambda *both: Twin(muon, *both))


@pytest.mark.parametrize("shape", [(300, 40), (40, 300), (64, 64), (9, 1), (1, 9), (1, 1)])
@pytest.mark.parametrize(("rank", "iterations"), [(2, 5), (40, 5), (400, 12), (0, 5)])
def test_float32_is_precise_enough(shape, rank, iterations):
    random = np.random.default_rng(0)
    matrix = random.normal(size=(shape[0], rank)) @ random.normal(size=(rank, shape[1]))
    plan = Plan(np.float32)
    plan.keep(result := orthogonalize(plan, plan.constant(matrix), iterations))
    build(plan).run()
    np.testing.assert_allclose(result, orthogonal(matrix, iterations), atol=2e-3)


@pytest.mark.parametrize("shape", [(400, 96), (96, 400), (96, 96)])
@pytest.mark.parametrize("rank", [2, 96])
def test_rounded_products_keep_the_direction_and_bound_the_singular_values(shape, rank):
    random = np.random.default_rng(0)
    matrix = random.normal(size=(shape[0], rank)) @ random.normal(size=(rank, shape[1]))
    plan = Plan(np.float32, precision="int16")
    plan.keep(result := orthogonalize(plan, plan.constant(matrix), 5))
    build(plan).run()
    assert np.vdot(result, matrix) == pytest.approx(np.vdot(orthogonal(matrix), matrix), rel=0.01)
    assert np.linalg.norm(result, 2) < 1.25


def test_an_embedding_and_the_output_layer_follow_adamw():
    recipe = fn.Recipe([fn.Embedding(3, bins=4), fn.Output()], optimizer=fn.Muon(0.05), epochs=3)
    adamw = replace(recipe, optimizer=fn.AdamW(0.05))
    samples.assert_same_bits(*(fn.train(r, *samples.classes()) for r in (recipe, adamw)))


def test_pruned_weights_stay_pruned():
    recipe = fn.Recipe([fn.Dense(9, "tanh"), fn.Output()], optimizer=fn.Muon(0.05), epochs=3)
    model = fn.train(recipe, *samples.classes())
    kept = np.random.default_rng(0).random((7, 9)) < 0.5
    model.networks[0].tensors[0].prune(kept)
    further = fn.train(recipe, *samples.classes(), weights=model)
    np.testing.assert_array_equal(further.weights[0][0] != 0, kept)
