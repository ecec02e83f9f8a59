"""Trains a recipe again in PyTorch, and compares. Importing this skips a module without PyTorch."""

from dataclasses import replace

import numpy as np
import pytest
from samples import flat

import fleetnet as fn
from fleetnet.methods import losses

torch = pytest.importorskip("torch")
F = torch.nn.functional

ACTIVATIONS = {
    "linear": lambda z: z,
    "sigmoid": torch.sigmoid,
    "tanh": torch.tanh,
    "relu": F.relu,
    "leaky_relu": F.leaky_relu,
    "elu": F.elu,
    "gelu": F.gelu,
    "silu": F.silu,
    "exp": torch.exp,
    "softmax": lambda z: F.softmax(z, dim=-1),
}


def assert_matches_torch(recipe, X, y, *, optimizer=None, sample_weight=None, after_step=None):
    """Both sides take the same steps in float64, and must agree on every weight and loss.

    `optimizer(weights, biases)` makes PyTorch's optimiser; by default, plain descent.
    """
    recipe = replace(recipe, dtype="float64", shuffle=False, standardize=False)
    start = _starting_weights(recipe, X, y)
    model = fn.train(recipe, X, y, weights=start, sample_weight=sample_weight)

    parameters = [[torch.tensor(values, requires_grad=True) for values in pair] for pair in start]
    weights, biases = map(list, zip(*parameters, strict=True))
    if optimizer is None:
        rule = torch.optim.SGD(weights + biases, recipe.optimizer.learning_rate)
    else:
        rule = optimizer(weights, biases)
    inputs, targets = torch.tensor(X), _targets(model, y)
    shares = np.ones(len(X)) if sample_weight is None else sample_weight / sample_weight.mean()
    size = len(X) if recipe.batch_size == "full" else recipe.batch_size
    epoch_losses = np.zeros(recipe.epochs)
    for epoch in range(recipe.epochs):
        for rows in torch.arange(len(X)).split(size):
            outputs = _forward(recipe.layers, parameters, inputs[rows])
            each = _loss(model.recipe.loss, outputs, targets[rows]).sum(dim=1)
            each = each * torch.tensor(shares)[rows]
            penalty = sum(recipe.l1 * W.abs().sum() + recipe.l2 / 2 * (W**2).sum() for W in weights)
            rule.zero_grad()
            (each.mean() + penalty).backward()
            rule.step()
            if after_step is not None:
                with torch.no_grad():
                    after_step(rule, weights)
            epoch_losses[epoch] += each.sum().item() / len(X)

    with torch.no_grad():
        expected = flat([[values.detach().numpy() for values in pair] for pair in parameters])
        outputs = _forward(recipe.layers, parameters, inputs).numpy()
    assert np.abs(expected - flat(start)).max() > 1e-3, "the steps are too short to show anything"
    np.testing.assert_allclose(flat(model.weights), expected, rtol=0, atol=1e-9)
    np.testing.assert_allclose(model.history.train_loss, epoch_losses, rtol=1e-9)
    np.testing.assert_allclose(model.outputs(X), outputs, rtol=1e-9, atol=1e-9)


def _starting_weights(recipe, X, y):
    """Random biases too, since a zero would hide a fault in their handling."""
    random = np.random.default_rng(0)
    untrained = fn.train(replace(recipe, optimizer=fn.SGD(0), epochs=1, max_norm=None), X, y)
    return [(W, random.normal(0, 0.1, b.shape)) for W, b in untrained.weights]


def _targets(model, y):
    if y.ndim == 2:
        targets = torch.tensor(y, dtype=torch.float64)
    elif model.task.outputs == 1:
        targets = torch.tensor(y, dtype=torch.float64)[:, None]
    else:
        targets = F.one_hot(torch.tensor(y), model.task.outputs).double()
    exclusive = model.classes is not None and model.task.outputs > 1
    smoothing = model.recipe.label_smoothing
    return targets * (1 - smoothing) + smoothing / (model.task.outputs if exclusive else 2)


def _forward(layers, parameters, x):
    remaining = iter(parameters)
    for layer in layers:
        if isinstance(layer, fn.Dense):
            W, b = next(remaining)
            x = ACTIVATIONS[layer.activation](x.flatten(1) @ W + b)
        elif isinstance(layer, fn.Conv1D):
            W, b = next(remaining)
            filters = W.permute(2, 1, 0).clone(memory_format=torch.contiguous_format)
            lines = F.conv1d(F.pad(torch.atleast_3d(x).mT, layer.pads), filters, b, layer.stride)
            x = ACTIVATIONS[layer.activation](lines.mT)
        elif isinstance(layer, fn.Conv2D):
            planes = x[:, None] if x.ndim == 3 else x.permute(0, 3, 1, 2)
            W, b = next(remaining)
            filters = W.permute(3, 2, 0, 1).clone(memory_format=torch.contiguous_format)
            padding = layer.padding
            if padding == "same":  # PyTorch's own takes no stride, and warns of an even size
                planes, padding = F.pad(planes, [(layer.size - 1) // 2, layer.size // 2] * 2), 0
            planes = F.conv2d(planes, filters, b, layer.stride, padding)
            x = ACTIVATIONS[layer.activation](planes.permute(0, 2, 3, 1))
        else:
            x = pooled(layer, x)
    return x.flatten(1)


def pooled(layer, x):
    if isinstance(layer, fn.GlobalAvgPool | fn.GlobalMaxPool):
        pool = F.adaptive_avg_pool1d if type(layer) is fn.GlobalAvgPool else F.adaptive_max_pool1d
        return pool(x.flatten(1, -2).mT, 1)[..., 0]
    axes = 1 if layer.signal else 2
    pool = getattr(F, f"{'max' if type(layer) is fn.MaxPool else 'avg'}_pool{axes}d")
    planes = x[:, None] if x.ndim == axes + 1 else x.movedim(-1, 1)
    return pool(planes, layer.size, layer.stride, layer.padding).movedim(1, -1)


def _loss(loss, o, t):
    each = {"reduction": "none"}
    match loss:
        case losses.CrossEntropy():
            return -t * o.log()
        case losses.BinaryCrossEntropy():
            return F.binary_cross_entropy(o, t, **each)
        case losses.Poisson():
            return F.poisson_nll_loss(o, t, log_input=False, eps=0, **each)
        case losses.Gamma():
            return -torch.distributions.Exponential(1 / o, validate_args=False).log_prob(t)
        case losses.Tweedie(p):
            return o ** (2 - p) / (2 - p) - t * o ** (1 - p) / (1 - p)
        case losses.Quadratic():
            return F.mse_loss(o, t, **each) / 2
        case losses.Absolute():
            return F.l1_loss(o, t, **each)
        case losses.Huber(delta):
            return F.huber_loss(o, t, delta=delta, **each)
        case losses.Quantile(level):
            return torch.maximum(level * (t - o), (level - 1) * (t - o))
    raise TypeError(f"PyTorch has no twin of {loss}.")
