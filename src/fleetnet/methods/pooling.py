"""Pooling: each window of an image shrinks to one value."""

from functools import reduce
from operator import add
from typing import Any

import numpy as np

from fleetnet.engine import Array, Plan, Shape, Values
from fleetnet.methods.convolution import as_images, fitted_shape, image_shape
from fleetnet.methods.layers import Arrays, Layer
from fleetnet.methods.settings import Count


class Pool(Layer, abstract=True):
    """Shrinks each square of `size` by `size` to one value: first down, and then across.

    Rows and columns left over at the far edges are dropped.
    """

    size: Count = 2

    def combine(self, *values: Values) -> Values:
        raise NotImplementedError

    def share(self, gradient: Values, result: Values, *values: Values) -> Values:
        """The gradient at each of the values, from the gradient at their `result`."""
        raise NotImplementedError

    def output_shape(self, input_shape: Shape) -> Shape:
        height, width, channels = image_shape(input_shape, self)
        return fitted_shape(self, input_shape, (height // self.size, width // self.size, channels))

    def forward(self, plan: Plan, v: Arrays) -> None:
        v.x = as_images(plan, v.x, self)
        v.lines = plan.map(self.combine, *self._members(v.x, axis=1))
        v.y = plan.map(self.combine, *self._members(v.lines, axis=2))

    def backward(self, plan: Plan, v: Arrays) -> None:
        dlines, v.dx = plan.array(v.lines.shape), plan.array(v.x.shape)
        plan.map(self.share, v.dy, v.y, *self._members(v.lines, 2), out=self._members(dlines, 2))
        plan.map(self.share, dlines, v.lines, *self._members(v.x, 1), out=self._members(v.dx, 1))

    def _members(self, images: Array, axis: int) -> list[Array]:
        end = images.shape[axis] // self.size * self.size
        before: Any = (slice(None),) * axis
        return [images[*before, i : end : self.size] for i in range(self.size)]


class MaxPool(Pool):
    def combine(self, *values: Values) -> Values:
        return reduce(np.maximum, values)

    def share(self, gradient: Values, result: Values, *values: Values) -> Values:
        shares = []
        for value in values:  # of equal values, the first takes it all
            shares.append(np.where(value == result, gradient, 0))
            gradient = np.where(value == result, 0, gradient)
        return tuple(shares)


class AvgPool(Pool):
    def combine(self, *values: Values) -> Values:
        return reduce(add, values) * (1 / self.size)

    def share(self, gradient: Values, result: Values, *values: Values) -> Values:
        return (gradient * (1 / self.size),) * self.size
