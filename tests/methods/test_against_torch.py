"""Every rule that PyTorch also has, at rates large enough to magnify any difference."""

from dataclasses import replace

import numpy as np
import pytest
import samples
from torch_twin import ACTIVATIONS, assert_matches_torch, torch

import fleetnet as fn

# 50 rows leave a short last batch.
RECIPE = fn.Recipe(
    [fn.Dense(17, "tanh"), fn.Dense(3, "softmax")], optimizer=fn.SGD(0.5), batch_size=16, epochs=3
)
CLASSES, NUMBERS = samples.classes(), samples.numbers()


@pytest.mark.parametrize("batch_size", [1, 16, 50, 64, "full"])
def test_online_mini_batch_and_full_batch_descent(batch_size):
    assert_matches_torch(replace(RECIPE, optimizer=fn.SGD(0.1), batch_size=batch_size), *CLASSES)


@pytest.mark.parametrize("batch_size", [1100, "full"])
def test_a_batch_that_is_summed_in_pieces(batch_size):
    recipe = replace(RECIPE, batch_size=batch_size, l2=0.01)
    assert_matches_torch(recipe, *samples.classes(rows=2500))


@pytest.mark.parametrize("depth", [0, 1, 5])
def test_any_depth(depth):
    hidden = [fn.Dense(units, "tanh") for units in (33, 1, 15, 16, 4)[:depth]]
    assert_matches_torch(replace(RECIPE, layers=[*hidden, fn.Dense(3, "softmax")]), *CLASSES)


@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        (fn.SGD(0.3, 0.9), {"momentum": 0.9}),
        (fn.SGD(0.3, 0.9, nesterov=True), {"momentum": 0.9, "nesterov": True}),
        (fn.Adam(0.1), {}),
        (fn.Adam(0.1, 0.5, 0.8, 0.01), {"betas": (0.5, 0.8), "eps": 0.01}),
        (fn.Adagrad(0.3), {}),
        (fn.Adagrad(0.3, 0.1), {"eps": 0.1}),
        (fn.Adadelta(20), {}),
        (fn.Adadelta(2, 0.5, 0.01), {"rho": 0.5, "eps": 0.01}),
        (fn.RMSprop(0.03), {}),
        (fn.RMSprop(0.03, 0.7, 0.01), {"alpha": 0.7, "eps": 0.01}),
    ],
    ids=str,
)
def test_optimizers(ours, theirs):
    def twin(weights, biases):
        kind = getattr(torch.optim, type(ours).__name__)
        return kind(weights + biases, ours.learning_rate, **theirs)

    assert_matches_torch(replace(RECIPE, optimizer=ours), *CLASSES, optimizer=twin)


@pytest.mark.parametrize("name", ["Adam", "AdamW", "Adagrad", "Adadelta", "RMSprop"])
def test_default_rates(name):
    theirs = getattr(torch.optim, name)([torch.zeros(1, requires_grad=True)])
    assert getattr(fn, name)().learning_rate == theirs.defaults["lr"]


@pytest.mark.parametrize("decay", [{}, {"weight_decay": 0.5}])
def test_adamw_spares_biases(decay):
    def twin(weights, biases):
        groups = [{"params": weights, **decay}, {"params": biases, "weight_decay": 0}]
        return torch.optim.AdamW(groups, 0.1)

    recipe = replace(RECIPE, optimizer=fn.AdamW(0.1, **decay))
    assert_matches_torch(recipe, *CLASSES, optimizer=twin)


def test_cosine_falls_at_every_step():
    schedules = []

    def twin(weights, biases):
        rule = torch.optim.Adam(weights + biases, 0.1)
        schedules.append(torch.optim.lr_scheduler.CosineAnnealingLR(rule, T_max=3 * 4))
        return rule

    recipe = replace(RECIPE, optimizer=fn.Adam(fn.Cosine(0.1)))
    assert_matches_torch(
        recipe, *CLASSES, optimizer=twin, after_step=lambda *_: schedules[0].step()
    )


@pytest.mark.parametrize("activation", ACTIVATIONS)
def test_hidden_activations(activation):
    layers = [fn.Dense(17, activation), fn.Dense(3, "softmax")]
    assert_matches_torch(replace(RECIPE, layers=layers, optimizer=fn.SGD(0.1)), *CLASSES)


DISTANCES = ["quadratic", "absolute", fn.Huber(0.2), fn.Quantile(0.8)]
LIKELIHOODS = ["cross_entropy", "binary_cross_entropy", "poisson"]


@pytest.mark.parametrize(
    ("output", "loss"),
    [(output, loss) for output in ("linear", "sigmoid", "softmax", "exp") for loss in DISTANCES]
    + [(output, loss) for output in ("sigmoid", "softmax") for loss in LIKELIHOODS]
    + [("exp", "gamma"), ("exp", fn.Tweedie(1.3)), ("sigmoid", "gamma"), ("sigmoid", "tweedie")]
    + [("exp", "poisson"), ("tanh", "quadratic"), ("relu", "absolute"), ("gelu", "huber")],
    ids=str,
)
def test_pairs_of_output_and_loss(output, loss):
    layers = [fn.Dense(17, "tanh"), fn.Dense(3, output)]
    X, y = CLASSES if loss == "cross_entropy" else samples.numbers(outputs=3)
    task = None if loss == "cross_entropy" else "regression"
    recipe = replace(RECIPE, layers=layers, loss=loss, task=task, optimizer=fn.SGD(0.1))
    assert_matches_torch(recipe, X, y)


@pytest.mark.parametrize("smoothing", [0, 0.2])
@pytest.mark.parametrize(
    ("output", "targets"),
    [
        (fn.Dense(3, "softmax"), CLASSES[1]),
        (fn.Dense(2, "softmax"), NUMBERS[1] / NUMBERS[1].sum(axis=1, keepdims=True)),
        (fn.Dense(1, "sigmoid"), CLASSES[1] % 2),
        (fn.Dense(2, "sigmoid"), (NUMBERS[1] > 0.5).astype(int)),
    ],
    ids=["labels", "soft targets", "one unit for two classes", "multi-label"],
)
def test_kinds_of_classification(output, targets, smoothing):
    recipe = replace(RECIPE, layers=[fn.Dense(17, "tanh"), output], label_smoothing=smoothing)
    assert_matches_torch(recipe, CLASSES[0], targets)


def test_sample_weights_are_scaled_to_a_mean_of_one():
    weights = np.random.default_rng(0).uniform(1, 100, 50)
    assert_matches_torch(RECIPE, *CLASSES, sample_weight=weights)


@pytest.mark.parametrize("batch_size", [7, "full"])
@pytest.mark.parametrize("penalties", [{"l1": 0.02}, {"l2": 0.1}, {"l1": 0.02, "l2": 0.1}], ids=str)
def test_penalties_spare_biases_and_ignore_the_batch_size(penalties, batch_size):
    assert_matches_torch(replace(RECIPE, batch_size=batch_size, **penalties), *CLASSES)


def test_penalties_pass_through_the_optimizer():
    recipe = replace(RECIPE, optimizer=fn.Adam(0.1), l2=0.1)
    assert_matches_torch(recipe, *CLASSES, optimizer=lambda w, b: torch.optim.Adam(w + b, 0.1))


def test_max_norm_of_units_and_filters():
    def constrain(rule, weights):
        for W in weights:  # torch.renorm adds 1e-7 to each length
            W /= (W.flatten(0, -2).norm(dim=0) / 0.9).clamp(min=1)

    layers = [fn.Conv2D(4, 2, "tanh"), *RECIPE.layers]
    recipe = replace(RECIPE, layers=layers, max_norm=0.9)
    assert_matches_torch(recipe, *samples.classes(shape=(3, 3, 2)), after_step=constrain)


@pytest.mark.parametrize(
    ("shape", "layers"),
    [
        ((8, 8), [fn.Conv2D(4, 3, "relu")]),
        ((5, 5, 3), [fn.Conv2D(1, 5)]),
        ((6, 7, 3), [fn.Conv2D(2, 1, "tanh"), fn.Conv2D(17, 1, "tanh")]),
        ((9, 8, 3), [fn.Conv2D(3, 2, "tanh"), fn.Conv2D(5, 3, "tanh", stride=2, padding=1)]),
        ((7, 9, 2), [fn.Conv2D(3, 3, padding="same"), fn.Conv2D(2, 4, "tanh", padding="same")]),
        ((9, 9), [fn.Conv2D(3, 2, padding="valid"), fn.Conv2D(2, 2, "tanh", stride=3, padding=2)]),
        ((9, 8), [fn.Conv2D(4, 2, "tanh"), fn.MaxPool(2)]),
        ((9, 8), [fn.Conv2D(4, 2, "tanh"), fn.AvgPool(2)]),
        ((9, 11, 2), [fn.Conv2D(3, 2, "relu"), fn.MaxPool(3)]),
        ((9, 11, 2), [fn.AvgPool(1), fn.Conv2D(3, 2, "relu"), fn.AvgPool(3)]),
        (
            (16, 16),
            [
                fn.Conv2D(6, 5, "relu", padding=2),
                fn.MaxPool(2),
                fn.Conv2D(16, 5, "relu"),
                fn.MaxPool(2),
                fn.Dense(12, "relu"),
            ],
        ),
    ],
)
def test_convolution_and_pooling(shape, layers):
    recipe = replace(RECIPE, layers=[*layers, fn.Dense(3, "softmax")], optimizer=fn.SGD(0.1))
    assert_matches_torch(recipe, *samples.classes(shape=shape))


def test_of_equal_values_in_a_pool_only_one_gets_the_gradient():
    X, y = samples.classes(shape=(4, 4))
    blocks = X.repeat(2, axis=1).repeat(2, axis=2)
    layers = [fn.Conv2D(2, 1, "tanh"), fn.MaxPool(2), fn.Dense(3, "softmax")]
    assert_matches_torch(replace(RECIPE, layers=layers), blocks, y)
