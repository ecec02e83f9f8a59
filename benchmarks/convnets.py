"""The convolutional networks that are timed: three fixed ones, and any number of random ones."""

from dataclasses import dataclass

import numpy as np

import fleetnet as fn
from fleetnet.model.network import Network

CLASSES, STEPS = 10, 3
RATE, MOMENTUM = 0.002, 0.9


@dataclass
class Convnet:
    name: str
    shape: tuple
    batch_size: int
    layers: list

    def recipe(self, epochs):
        return fn.Recipe(
            self.layers,
            optimizer=fn.SGD(RATE, MOMENTUM),
            batch_size=self.batch_size,
            epochs=epochs,
            shuffle=False,
            standardize=False,
        )

    def weights(self):
        network = Network(self.layers, self.shape, np.float32)
        network.initialize(np.random.default_rng(0))
        return network.weights

    def rows(self, count=None):
        count = count or STEPS * self.batch_size
        X = np.random.default_rng(0).standard_normal((count, *self.shape), np.float32)
        return X, np.arange(count) % CLASSES


def three_blocks(*widths):
    """A fast network for CIFAR-10, after Keller Jordan's airbench."""
    layers = [fn.Conv2D(24, 2, "relu", frozen=True)]
    for width in widths:
        convolution, norm = fn.Conv2D(width, 3, padding=1), fn.BatchNorm("gelu")
        layers += [convolution, fn.MaxPool(2), norm, convolution, norm]
    layers += [fn.GlobalMaxPool(), fn.Dense(CLASSES, "softmax")]
    return Convnet("blocks " + "-".join(map(str, widths)), (32, 32, 3), 128, layers)


def residual_block(channels, width, stride, activation="relu"):
    first = [fn.Conv2D(width, 3, stride=stride, padding=1), fn.BatchNorm(activation)]
    second = [fn.Conv2D(width, 3, padding=1), fn.BatchNorm()]
    projection = [fn.Conv2D(width, 1, stride=stride), fn.BatchNorm()]
    shortcut = projection if stride > 1 or channels != width else []
    return fn.Residual(first + second, shortcut, activation)


def resnet18():
    layers = [fn.Conv2D(64, 7, stride=2, padding=3), fn.BatchNorm("relu"), fn.MaxPool(3, 2, 1)]
    for channels, width in ((64, 64), (64, 128), (128, 256), (256, 512)):
        stride = width // channels
        layers += [residual_block(channels, width, stride), residual_block(width, width, 1)]
    layers += [fn.GlobalAvgPool(), fn.Dense(CLASSES, "softmax")]
    return Convnet("ResNet-18", (64, 64, 3), 64, layers)


FIXED = [three_blocks(32, 64, 128), three_blocks(64, 128, 256), resnet18()]


def random_convnet(random):
    """Two to four stages that each halve the sides and double the width. Most filters are 3 x 3."""

    def pick(*choices):
        return choices[random.integers(len(choices))]

    side, width, stages = pick(28, 32, 40, 48), pick(16, 24, 32, 48), pick(2, 3, 4)
    style, activation = (
        pick("plain", "normalised", "residual"),
        pick("relu", "relu", "gelu", "silu"),
    )
    shrink = pick("max", "max", "mean", "stride")
    layers, sizes = [], []

    def convolve(filters, size, stride=1):
        is_plain = style == "plain"
        layers.append(
            fn.Conv2D(filters, size, activation if is_plain else "linear", stride, size // 2)
        )
        layers.extend([] if is_plain else [fn.BatchNorm(activation)])
        sizes.append(str(size))

    convolve(channels := width, pick(3, 3, 5))
    for stage in range(stages):
        if stage and shrink != "stride":
            layers.append(fn.MaxPool(2) if shrink == "max" else fn.AvgPool(2))
        strides = [2 if stage and shrink == "stride" else 1, 1]
        for stride in strides[: 1 if style == "residual" else pick(1, 2)]:
            if style == "residual":
                layers.append(residual_block(channels, width << stage, stride, activation))
                sizes.append("33")
            else:
                convolve(width << stage, pick(3, 3, 3, 3, 3, 5, 1), stride)
            channels = width << stage
    layers += [pick(fn.GlobalAvgPool(), fn.MaxPool(2)), fn.Dense(CLASSES, "softmax")]
    shape, batch_size = (side, side, pick(1, 3)), pick(32, 64, 128)
    words = [f"{side} px", f"batch {batch_size}", style, f"{width} to {channels} wide"]
    name = ", ".join([*words, f"sizes {''.join(sizes)}", activation, shrink])
    return Convnet(name, shape, batch_size, layers)
