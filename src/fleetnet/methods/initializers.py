"""Starting weights. Biases start at zero."""

import math
from typing import NamedTuple

from numpy.random import Generator

from fleetnet.engine import Array, Shape
from fleetnet.methods import activations
from fleetnet.methods.settings import Fraction, NonNegative, Setting


class Fans(NamedTuple):
    """How many inputs feed each unit, and how many units each input feeds."""

    inputs: int
    outputs: int


class Initializer(Setting, abstract=True):
    def draw(self, random: Generator, shape: Shape, fans: Fans) -> Array:
        raise NotImplementedError


class Gaussian(Initializer):
    std: NonNegative
    mean: float = 0.0

    def draw(self, random: Generator, shape: Shape, fans: Fans) -> Array:
        return random.normal(self.mean, self.std, shape)


class Uniform(Initializer):
    bound: NonNegative

    def draw(self, random: Generator, shape: Shape, fans: Fans) -> Array:
        return random.uniform(-self.bound, self.bound, shape)


class Glorot(Initializer):
    def draw(self, random: Generator, shape: Shape, fans: Fans) -> Array:
        return random.normal(0, math.sqrt(2 / (fans.inputs + fans.outputs)), shape)


class He(Initializer):
    def draw(self, random: Generator, shape: Shape, fans: Fans) -> Array:
        return random.normal(0, math.sqrt(2 / fans.inputs), shape)


class Sparse(Initializer):
    """Draws from `base`, and sets the share `sparsity` of each layer's weights to zero."""

    sparsity: Fraction
    base: Initializer

    def draw(self, random: Generator, shape: Shape, fans: Fans) -> Array:
        weights = self.base.draw(random, shape, fans)
        zeros = round(self.sparsity * weights.size)
        weights.flat[random.choice(weights.size, zeros, replace=False)] = 0
        return weights


_RECTIFIERS = (
    activations.ReLU,
    activations.LeakyReLU,
    activations.ELU,
    activations.GELU,
    activations.SiLU,
)


def suited_to(activation: activations.Activation) -> Initializer:
    return He() if isinstance(activation, _RECTIFIERS) else Glorot()
