"""The networks and data that training steps are timed on."""

from dataclasses import dataclass
from functools import cache
from math import prod
from pathlib import Path

import numpy as np

import fleetnet as fn
from fleetnet.methods.convolution import Convolutional
from fleetnet.methods.layers import Weighted
from fleetnet.methods.residual import walk
from fleetnet.model.network import Network

HELD_OUT = 2000


@dataclass(frozen=True)
class Case:
    name: str
    data: str | tuple[int, ...] | int
    """A named set, a folder of IDX files, or the shape or length of dense random rows."""
    hidden: tuple[int, ...]
    batch_size: int
    steps: int
    activation: str = "relu"
    sgd_rate: float | None = None
    """None stands for Adam at its defaults."""
    classes: int = 10
    """Zero stands for regression."""
    dropout: float = 0.0
    front: tuple[fn.Layer, ...] = ()
    """The layers before the hidden ones."""
    dtype: str = "float32"

    @property
    def outputs(self):
        return self.classes or 1

    @property
    def convolutional(self):
        return any(isinstance(layer, Convolutional) for layer in self.front)

    @property
    def shape(self):
        if isinstance(self.data, str):
            return (28, 28) if self.convolutional else (784,)
        return (self.data,) if isinstance(self.data, int) else self.data

    def recipe(self, **settings):
        layers = list(self.front)
        for units in self.hidden:
            layers += [fn.Dense(units, self.activation)]
            layers += [fn.Dropout(self.dropout)] if self.dropout else []
        return fn.Recipe(
            [*layers, fn.Dense(self.outputs, "softmax" if self.classes else "linear")],
            optimizer=fn.SGD(self.sgd_rate) if self.sgd_rate else fn.Adam(),
            batch_size=self.batch_size,
            dtype=self.dtype,
            standardize=False,
            **settings,
        )

    def network(self):
        """With the starting weights that every library gets."""
        network = Network(self.recipe().layers, self.shape, self.dtype)
        network.initialize(np.random.default_rng(0))
        return network

    def multiply_adds(self):
        """In a step, zeros included. One in float64 counts twice."""
        each = [
            prod(layer.parameters(shape)["W"].shape + layer.output_shape(shape)[:-1])
            for _, layer, shape in walk(self.recipe().layers, self.shape)
            if isinstance(layer, Weighted)
        ]
        return self.batch_size * (3 * sum(each) - each[0]) * np.dtype(self.dtype).itemsize / 4

    def rows(self):
        """`(X, y)` to train on, and `(X, y)` to check the result on."""
        count = self.steps * self.batch_size
        if isinstance(self.data, str):
            X, y = (part[: count + HELD_OUT] for part in _images(self.data))
        else:
            X, y = _random_rows(count + HELD_OUT, prod(self.shape), self.classes)
        X = X.reshape(len(X), *self.shape)
        X, y = X.astype(self.dtype), y.astype(np.int64 if self.classes else self.dtype)
        return (X[:count], y[:count]), (X[count:], y[count:])


@cache
def _images(name):
    from fleetnet.data.io.idx import read_idx_folder

    return (read_idx_folder(Path(name)) if Path(name).is_dir() else fn.datasets.load(name)).train


def _random_rows(count, inputs, classes):
    """Targets come from a small random network, so that there is something to learn."""
    random = np.random.default_rng(0)
    X = random.standard_normal((count, inputs), np.float32)
    hidden = np.tanh(X @ random.normal(0, inputs**-0.5, (inputs, 16)))
    scores = hidden @ random.normal(0, 0.4, (16, classes or 1))
    return X, scores.argmax(axis=1) if classes else scores[:, 0]


SIX = [
    Case("online", "mnist", (100,), 1, 4000, "sigmoid", sgd_rate=0.05),
    Case("classic", "mnist", (100,), 100, 400, "sigmoid", sgd_rate=0.5),
    Case("default", "mnist", (100,), 200, 200),
    Case("small", 32, (64, 64), 32, 2000, classes=4),
    Case("table", 128, (256, 256, 256), 256, 80, classes=4),
    Case("wide", "mnist", (800, 800), 128, 50),
]


LENET = (fn.Conv2D(6, 5, "relu", padding=2), fn.MaxPool(), fn.Conv2D(16, 5, "relu"), fn.MaxPool())


def residual_mlp(norm):
    """Three blocks that each normalise their input first, as residual networks for tables do."""
    block = fn.Residual([norm(), fn.Dense(256, "relu"), fn.Dense(128)])
    return (fn.Dense(128), block, block, block, norm("relu"))


def further_cases(fashion_mnist: Path | str):
    signals = tuple(fn.Conv1D(filters, 5, "relu", stride=2, padding=2) for filters in (32, 64, 64))
    return [
        Case("lenet", "mnist", (120, 84), 128, 40, front=LENET),
        Case("fashion", str(fashion_mnist), (256, 128), 128, 150),
        Case("regression", 20, (128, 128), 128, 500, classes=0),
        Case("dropout", "mnist", (800, 800), 128, 50, dropout=0.5),
        Case("full batch", 64, (128,), 20_000, 1, classes=4),
        Case("float64", "mnist", (100,), 200, 100, dtype="float64"),
        Case("wide input", 10_000, (64,), 64, 60, classes=4),
        Case("100 classes", 128, (256,), 128, 200, classes=100),
        Case("deep", 16, (32,) * 10, 64, 1000, classes=4),
        Case("odd sizes", 1111, (333, 77), 75, 100, classes=26),
        Case("tanh", 60, (150, 150), 700, 80, "tanh", classes=2),
        Case("layer norm", 64, (), 128, 150, classes=4, front=residual_mlp(fn.LayerNorm)),
        Case("batch norm", 64, (), 128, 150, classes=4, front=residual_mlp(fn.BatchNorm)),
        Case("signals", (128, 9), (64,), 64, 60, classes=4, front=signals),
    ]


def random_cases(count, seed):
    """Sizes are drawn evenly on a logarithmic scale."""
    random = np.random.default_rng(seed)

    def size(low, high):
        return round(np.exp(random.uniform(np.log(low), np.log(high))))

    for _ in range(count):
        inputs, batch_size = size(4, 2000), size(1, 1024)
        hidden = tuple(size(8, 1024) for _ in range(random.integers(1, 7)))
        weights = int(np.dot((inputs, *hidden), (*hidden, 4)))
        steps = int(
            np.clip(1e9 / (weights * (batch_size + 16)), 8, min(1000, 40_000 // batch_size))
        )
        name = f"{'-'.join(map(str, (inputs, *hidden, 4)))} x{batch_size}"
        yield Case(name, inputs, hidden, batch_size, steps, classes=4)
