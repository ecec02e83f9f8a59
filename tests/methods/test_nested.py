"""Normalisation, skip connections and frozen layers: against PyTorch, and in drawn networks."""

from dataclasses import replace

import numpy as np
import pytest
import samples
from torch_twin import ACTIVATIONS, F, torch

import fleetnet as fn
from fleetnet.engine import Plan
from fleetnet.engine.compiled.rewrites import live_operations
from fleetnet.engine.operations import Product
from fleetnet.model.network import Network


def in_torch(layers, tensors, x, training, path="", frozen=False):
    for index, layer in enumerate(layers):
        at, is_frozen = f"{path}{index}.", frozen or layer.frozen
        own = [t for key, t in tensors.items() if key.startswith(at)]
        if isinstance(layer, fn.Residual):
            x = sum(
                in_torch(getattr(layer, name), tensors, x, training, f"{at}{name}.", is_frozen)
                for name in ("layers", "shortcut")
            )
        elif isinstance(layer, fn.BatchNorm):
            by_batch = training and not is_frozen and x[..., 0].numel() > 1
            options = by_batch, layer.momentum, layer.epsilon
            x = F.batch_norm(x.movedim(-1, 1), *own[2:], *own[:2], *options).movedim(1, -1)
        elif isinstance(layer, fn.LayerNorm):
            x = F.layer_norm(x, x.shape[-1:], *own, layer.epsilon)
        elif isinstance(layer, fn.Conv2D):
            filters = own[0].permute(3, 2, 0, 1).contiguous()
            x = F.conv2d(x.movedim(-1, 1), filters, own[1], layer.stride, layer.padding)
            x = x.movedim(1, -1)
        else:
            x = x.flatten(1) @ own[0] + own[1]
        x = ACTIVATIONS[layer.activation](x)
    return x


BLOCK = fn.Residual([fn.LayerNorm(), fn.Dense(9, "gelu"), fn.Dense(6)])
CASES = {
    "batch norm": ([fn.Dense(6), fn.BatchNorm("relu", 0.3, 1e-3)], (7,)),
    "layer norm": ([fn.LayerNorm(), fn.Dense(6), fn.LayerNorm("silu", 1e-3)], (7,)),
    "signals": ([fn.BatchNorm("tanh"), fn.LayerNorm("relu"), fn.BatchNorm("softmax")], (5, 3)),
    "nested": (
        [
            fn.Residual(
                [fn.Dense(6), fn.Residual([BLOCK, fn.BatchNorm()], [], "tanh")], [fn.Dense(6)]
            )
        ],
        (7,),
    ),
    "images": (
        [
            fn.Residual(
                [fn.Conv2D(4, 3, stride=2, padding=1), fn.BatchNorm("relu"), fn.LayerNorm()],
                [fn.Conv2D(4, 1, stride=2), fn.BatchNorm()],
                "relu",
            ),
            fn.Residual([fn.Conv2D(4, 3, "tanh", padding=1)]),
        ],
        (6, 5, 2),
    ),
    "frozen": (
        [
            fn.Dense(8, "tanh", frozen=True),
            fn.Dense(6),
            fn.Residual([fn.BatchNorm("tanh"), BLOCK], frozen=True),
            fn.Residual([fn.BatchNorm(frozen=True), fn.Dense(6, "tanh")]),
        ],
        (7,),
    ),
}


def is_trained(layers, key):
    """Read from the recipe, along a key such as "2.layers.0.W"."""
    index, name, *rest = key.split(".", 2)
    layer = layers[int(index)]
    inner = is_trained(getattr(layer, name), rest[0]) if rest else name not in ("mean", "variance")
    return inner and not layer.frozen


@pytest.mark.parametrize(
    ("name", "rows", "batch_size"),
    [(name, 50, 16) for name in CASES] + [("batch norm", 6, 1), ("batch norm", 2500, 1100)],
)
def test_training_equals_pytorch(name, rows, batch_size):
    hidden, shape = CASES[name]
    layers, (X, y) = [*hidden, fn.Dense(3, "softmax")], samples.classes(rows, shape)
    network, random = Network(layers, shape, np.float64), np.random.default_rng(0)
    network.initialize(random)
    start = [[x + random.uniform(-0.2, 0.2, x.shape) for x in group] for group in network.weights]
    options = {"batch_size": batch_size, "epochs": 3, "shuffle": False, "dtype": "float64"}
    model = fn.train(fn.Recipe(layers, optimizer=fn.SGD(0.1, 0.9), **options), X, y, weights=start)

    tensors = {
        tensor.key: torch.tensor(x, requires_grad=is_trained(layers, tensor.key))
        for tensor, x in zip(network.tensors, sum(start, []), strict=True)  # noqa: RUF017
    }
    rule = torch.optim.SGD([t for t in tensors.values() if t.requires_grad], 0.1, 0.9)
    X, y = torch.tensor(X), torch.tensor(y)
    for batch in torch.arange(rows).split(batch_size) * 3:
        rule.zero_grad()
        F.nll_loss(in_torch(layers, tensors, X[batch], True).log(), y[batch]).backward()
        rule.step()
    expected = samples.flat([[t.detach().numpy() for t in tensors.values()]])
    np.testing.assert_allclose(samples.flat(model.weights), expected, rtol=0, atol=1e-9)
    outputs = in_torch(layers, tensors, X, False).detach().numpy()
    np.testing.assert_allclose(model.outputs(X.numpy()), outputs, rtol=0, atol=1e-9)


class Mish(fn.Activation):
    def function(self, z):
        return z * np.tanh(np.log1p(np.exp(z)))


class TiedAutoencoder(fn.Layer):
    def parameters(self, input_shape):
        return {"W": fn.Parameter((input_shape[-1], 3), fn.Gaussian(0.5))}

    def forward(self, plan, v):
        v.y = plan.product(plan.map(np.tanh, plan.product(v.x, v.W)), v.W.T)


class Wasteful(fn.Layer):
    """Its backward pass overwrites the gradient that it is given."""

    def forward(self, plan, v):
        v.y = plan.map(np.sin, v.x)

    def backward(self, plan, v):
        v.dx = plan.map(lambda dy, x: dy * np.cos(x), v.dy, v.x, out=v.dy)


def draw_layers(random, shape, depth):
    """Layers that keep the shape."""
    layers = []
    for _ in range(random.integers(1, 4)):
        f = str(random.choice(["linear", "tanh", "mish"]))
        width = shape[-1]
        weighted = fn.Dense(width, f) if len(shape) == 1 else fn.Conv2D(width, 3, f, padding=1)
        choices = [weighted, fn.BatchNorm(f), fn.LayerNorm(f), fn.Dropout(0.2)]
        layer = random.choice([*choices, TiedAutoencoder(), Wasteful()])
        if depth and random.random() < 0.6:
            shortcut = draw_layers(random, shape, depth - 1) if random.random() < 0.3 else []
            layer = fn.Residual(draw_layers(random, shape, depth - 1), shortcut, f)
        layers.append(replace(layer, frozen=random.random() < 0.15))
    return layers


@pytest.mark.parametrize("seed", range(12))
def test_drawn_networks(seed):
    random, shape = np.random.default_rng(seed), [(5,), (17,), (4, 3, 5)][seed % 3]
    layers = [fn.BatchNorm(), *draw_layers(random, shape, depth=3), fn.Output()]
    recipe = fn.Recipe(layers, optimizer=fn.SGD(0.02), batch_size=20, epochs=2, dtype="float64")
    X, y = samples.classes(shape=shape)
    assert fn.check_gradients(recipe, X, y)
    model, plain = (fn.train(recipe, X, y, executor=name) for name in ("compiled", "numpy"))
    np.testing.assert_allclose(samples.flat(model.weights), samples.flat(plain.weights), atol=1e-9)
    loaded = fn.Model.from_bytes(model.to_bytes())
    assert loaded.recipe == model.recipe == fn.Recipe.from_toml(model.recipe.to_toml())
    np.testing.assert_array_equal(loaded.outputs(X), model.outputs(X))


@pytest.mark.parametrize("shape", [(256,), (12, 12, 16)])
def test_one_seed_gives_the_same_bits_on_any_number_of_threads(shape, monkeypatch):
    monkeypatch.setattr("fleetnet.engine.compiled.program.usable_cores", lambda: 4)
    inner = fn.Dense(256) if len(shape) == 1 else fn.Conv2D(16, 3, padding=1)
    block = fn.Residual([inner, fn.BatchNorm("relu"), TiedAutoencoder(), inner, fn.LayerNorm()])
    recipe = fn.Recipe([block, block, fn.Output()], batch_size=128, epochs=1)
    X, y = samples.classes(520, shape)
    one, *others = (fn.train(recipe, X, y, threads=threads) for threads in (1, 2, 3))
    for other in others:
        samples.assert_same_bits(one, other)


def products_of_backward_pass(layers):
    network, plan = Network(layers, (8,), np.float32), Plan(np.float32)
    passes = network.forward(plan, plan.array((4, 8)), training=True)
    forward = set(plan.operations)
    plan.keep(*(gradient for _, gradient in network.backward(plan, passes, plan.array((4, 8)))))
    return sum(isinstance(op, Product) and op not in forward for op in live_operations(plan))


def test_a_frozen_layer_costs_only_the_gradient_that_passes_through_it():
    free, frozen = fn.Dense(8, "tanh"), fn.Dense(8, "tanh", frozen=True)
    block = fn.Residual([free, fn.BatchNorm(), fn.LayerNorm()], frozen=True)
    assert products_of_backward_pass([frozen, block, free]) == 2  # dW and db
    assert products_of_backward_pass([free, frozen, free]) == 2 + 1 + 3


def test_frozen_is_printed_and_saved_only_if_it_is_set():
    assert repr(fn.Dense(3)) == "Dense(units=3, activation='linear')"
    assert "frozen" not in fn.Recipe([fn.Dense(3)]).to_toml()
    recipe = fn.Recipe([fn.Residual([fn.Dense(3, frozen=True)]), fn.BatchNorm(frozen=True)])
    assert "[Residual([Dense(3, frozen=True)]), BatchNorm(frozen=True)]" in recipe.describe()
    assert repr(recipe.layers[0].layers[0]) == "Dense(units=3, activation='linear', frozen=True)"

    class Fixed(fn.Dense):
        frozen = True

    assert (Fixed(3).units, Fixed(3).frozen) == (3, True)


def test_branches_of_different_shapes_are_refused():
    with pytest.raises(
        fn.InputError, match=r"shape \(4,\), to its shortcut's, of the shape \(7,\)"
    ):
        fn.train(fn.Recipe([fn.Residual([fn.Dense(4)]), fn.Output()]), *samples.classes())
