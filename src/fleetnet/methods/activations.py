"""Activation functions, y = f(z), and their derivatives."""

import math

import numpy as np

from fleetnet.engine import Values, erf, gradient_at, row_max, row_sum
from fleetnet.methods.settings import Setting, find, overrides_without


class Activation(Setting, abstract=True):
    """Subclass it with `function`, written as NumPy arithmetic. The rest is derived from that."""

    def __init_subclass__(cls, abstract: bool = False) -> None:
        super().__init_subclass__(abstract)
        for name in ("slope", "backward"):
            if overrides_without(cls, "function", name):
                setattr(cls, name, getattr(Activation, name))

    def function(self, z: Values) -> Values:
        raise NotImplementedError

    def slope(self, z: Values, y: Values) -> Values:
        """dy/dz. Where it needs only y, the layer does not store z."""
        return gradient_at(self.function, z, y=y, dy=1.0)

    def backward(self, dy: Values, z: Values, y: Values) -> Values:
        """The gradient at z, from the gradient at y."""
        if type(self).slope is Activation.slope:
            return gradient_at(self.function, z, y=y, dy=dy)
        return dy * self.slope(z, y)


def as_activation(activation: "str | Activation") -> Activation:
    return find(activation, Activation)() if isinstance(activation, str) else activation


def sigmoid(z: Values) -> Values:
    return 1 / (1 + np.exp(-z))


class Linear(Activation):
    def function(self, z: Values) -> Values:
        return z

    def slope(self, z: Values, y: Values) -> Values:
        return 1


class Sigmoid(Activation):
    def function(self, z: Values) -> Values:
        return sigmoid(z)

    def slope(self, z: Values, y: Values) -> Values:
        return y * (1 - y)


class Tanh(Activation):
    def function(self, z: Values) -> Values:
        return np.tanh(z)

    def slope(self, z: Values, y: Values) -> Values:
        return 1 - y * y


class ReLU(Activation):
    def function(self, z: Values) -> Values:
        return np.maximum(z, 0)

    def slope(self, z: Values, y: Values) -> Values:
        return y > 0


class LeakyReLU(Activation):
    leak: float = 0.01

    def function(self, z: Values) -> Values:
        return np.where(z > 0, z, self.leak * z)

    def slope(self, z: Values, y: Values) -> Values:
        return np.where(z > 0, 1, self.leak)


class ELU(Activation):
    def function(self, z: Values) -> Values:
        return np.where(z > 0, z, np.expm1(z))

    def slope(self, z: Values, y: Values) -> Values:
        return np.where(y > 0, 1, y + 1)


class GELU(Activation):
    def function(self, z: Values) -> Values:
        return z * _normal_cdf(z)

    def slope(self, z: Values, y: Values) -> Values:
        return _normal_cdf(z) + z * np.exp(-0.5 * z * z) * (1 / math.sqrt(2 * math.pi))


def _normal_cdf(z: Values) -> Values:
    return 0.5 + 0.5 * erf(z * math.sqrt(0.5))


class SiLU(Activation):
    def function(self, z: Values) -> Values:
        return z / (1 + np.exp(-z))

    def slope(self, z: Values, y: Values) -> Values:
        # y / z is sigmoid(z), without a second exponential. Near zero it would be 0 / 0.
        is_tiny = abs(z) < 1e-20
        return y + np.where(is_tiny, 0.5, y / np.where(is_tiny, 1, z)) * (1 - y)


class Exp(Activation):
    def function(self, z: Values) -> Values:
        return np.exp(z)

    def slope(self, z: Values, y: Values) -> Values:
        return y


class Softmax(Activation):
    def function(self, z: Values) -> Values:
        powers = np.exp(z - row_max(z))
        return powers / row_sum(powers)

    def backward(self, dy: Values, z: Values, y: Values) -> Values:
        return y * (dy - row_sum(dy * y))
