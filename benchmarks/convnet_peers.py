"""A `Convnet` in PyTorch, JAX and onnxruntime, from the same weights.

The peers leave out a bias that batch normalisation cancels, and a frozen layer's gradients.
"""

import io

import numpy as np

import fleetnet as fn
from benchmarks.convnets import MOMENTUM, RATE


def _each_layer(layers):
    """Each layer, and whether its bias has any effect."""
    for index, layer in enumerate(layers):
        later = [x for x in layers[index + 1 :] if not isinstance(x, fn.MaxPool)]
        yield layer, not (later and isinstance(later[0], fn.BatchNorm))


class PyTorch:
    """Eager, with channels last and a fused optimiser."""

    def __init__(self, net, weights, X, y, cores):
        import torch

        torch.set_num_threads(cores)
        torch.set_flush_denormal(True)
        self.torch, arrays = torch, (torch.tensor(x) for group in weights for x in group)
        self.model = self._chain(net.layers, arrays).to(memory_format=torch.channels_last)
        trained = [x for x in self.model.parameters() if x.requires_grad]
        self.optimizer = torch.optim.SGD(trained, RATE, MOMENTUM, fused=True)
        X, y = torch.from_numpy(X).permute(0, 3, 1, 2), torch.from_numpy(y)
        self.batches = list(zip(X.split(net.batch_size), y.split(net.batch_size), strict=True))

    def _chain(self, layers, arrays):
        nn = self.torch.nn
        activations = {"relu": lambda: nn.ReLU(True), "gelu": nn.GELU, "silu": nn.SiLU}
        modules = []
        for layer, has_bias in _each_layer(layers):
            modules.append(self._module(layer, has_bias, arrays))
            if name := {*activations} & {getattr(layer, "activation", None)}:
                modules.append(activations[name.pop()]())
        return nn.Sequential(*modules)

    def _module(self, layer, has_bias, arrays):
        nn = self.torch.nn

        class Sum(nn.ModuleList):
            def forward(self, x):
                return self[0](x) + self[1](x)

        class Flatten(nn.Module):
            def forward(self, x):
                return x.permute(0, 2, 3, 1).flatten(1)

        match layer:
            case fn.Conv2D():
                W, b = next(arrays), next(arrays)
                module = nn.Conv2d(*W.shape[2:], len(W), layer.stride, layer.padding, bias=has_bias)
                state = {"weight": W.permute(3, 2, 0, 1)} | ({"bias": b} if has_bias else {})
                module.load_state_dict(state)
                return module.requires_grad_(not layer.frozen)
            case fn.BatchNorm():
                gamma, *_ = (next(arrays) for _ in range(4))
                return nn.BatchNorm2d(len(gamma))
            case fn.Dense():
                W, b = next(arrays), next(arrays)
                (module := nn.Linear(*W.shape)).load_state_dict({"weight": W.T, "bias": b})
                return nn.Sequential(Flatten(), module)
            case fn.Residual():
                return Sum(self._chain(layers, arrays) for layers in (layer.layers, layer.shortcut))
            case fn.MaxPool() | fn.AvgPool():
                kind = nn.MaxPool2d if isinstance(layer, fn.MaxPool) else nn.AvgPool2d
                return kind(layer.size, layer.step, layer.padding)
        is_max = isinstance(layer, fn.GlobalMaxPool)
        return nn.AdaptiveMaxPool2d(1) if is_max else nn.AdaptiveAvgPool2d(1)

    def epoch(self):
        losses = []
        for X, y in self.batches:
            self.optimizer.zero_grad()
            loss = self.torch.nn.functional.cross_entropy(self.model(X), y)
            loss.backward()
            self.optimizer.step()
            losses.append(loss.item())
        return np.mean(losses)

    def to_onnx(self):
        """PyTorch's export folds batch normalisation into the filters."""
        file, X = io.BytesIO(), self.batches[0][0].contiguous()
        options = {"input_names": ["X"], "dynamic_axes": {"X": {0: "rows"}}, "opset_version": 20}
        self.torch.onnx.export(self.model.eval(), X, file, dynamo=False, **options)
        return file.getvalue()


class Jax:
    """One compiled step, with channels last. It keeps no running statistics."""

    def __init__(self, net, weights, X, y, cores):
        import jax

        self.jax, self.layers = jax, net.layers
        arrays = [x for group in weights for x in group]
        self.state = jax.device_put((arrays, [np.zeros_like(x) for x in arrays]))
        cuts = range(net.batch_size, len(X), net.batch_size)
        self.batches = jax.device_put(list(zip(np.split(X, cuts), np.split(y, cuts), strict=True)))
        self._step = jax.jit(self._step, donate_argnums=0)

    def _chain(self, layers, arrays, x):
        jax = self.jax
        for layer, has_bias in _each_layer(layers):
            x = self._layer(layer, has_bias, arrays, x)
            if (name := getattr(layer, "activation", None)) in ("relu", "silu"):
                x = getattr(jax.nn, name)(x)
            x = jax.nn.gelu(x, approximate=False) if name == "gelu" else x
            x = jax.lax.stop_gradient(x) if layer.frozen else x
        return x

    def _layer(self, layer, has_bias, arrays, x):
        lax = self.jax.lax
        match layer:
            case fn.Conv2D():
                W, b, layout = next(arrays), next(arrays), ("NHWC", "HWIO", "NHWC")
                geometry = [layer.stride] * 2, [layer.pads] * 2
                x = lax.conv_general_dilated(x, W, *geometry, dimension_numbers=layout)
                return x + b if has_bias else x
            case fn.BatchNorm():
                gamma, beta, _, _ = (next(arrays) for _ in range(4))
                return self.jax.nn.standardize(x, (0, 1, 2), epsilon=layer.epsilon) * gamma + beta
            case fn.Dense():
                return x.reshape(len(x), -1) @ next(arrays) + next(arrays)
            case fn.Residual():
                return self._chain(layer.layers, arrays, x) + self._chain(layer.shortcut, arrays, x)
            case fn.MaxPool() | fn.AvgPool() if layer.step == layer.size:
                # XLA differentiates this faster than it does `reduce_window`.
                size, side = layer.size, x.shape[1] // layer.size
                x = x[:, : side * size, : side * size].reshape(len(x), side, size, side, size, -1)
                return x.max((2, 4)) if isinstance(layer, fn.MaxPool) else x.mean((2, 4))
            case fn.MaxPool():
                window, steps = ((1, n, n, 1) for n in (layer.size, layer.step))
                margins = [(n, n) for n in (0, layer.padding, layer.padding, 0)]
                return lax.reduce_window(x, -np.inf, lax.max, window, steps, margins)
        return x.max((1, 2)) if isinstance(layer, fn.GlobalMaxPool) else x.mean((1, 2))

    def _step(self, state, X, y):
        def loss(arrays):
            logs = self.jax.nn.log_softmax(self._chain(self.layers, iter(arrays), X))
            return -logs[np.arange(len(y)), y].mean()

        value, slopes = self.jax.value_and_grad(loss)(state[0])
        velocities = [MOMENTUM * v + g for v, g in zip(state[1], slopes, strict=True)]
        return (
            [w - RATE * v for w, v in zip(state[0], velocities, strict=True)],
            velocities,
        ), value

    def epoch(self):
        losses = []
        for X, y in self.batches:
            self.state, loss = self._step(self.state, X, y)
            losses.append(loss)
        return np.mean(losses)
