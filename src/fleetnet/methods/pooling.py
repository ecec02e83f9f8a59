"""Pooling: each window of an image or a signal shrinks to one value, channel by channel."""

from functools import reduce
from itertools import pairwise
from math import prod
from operator import add
from typing import Annotated, Any, ClassVar

import numpy as np
from pydantic import Field

from fleetnet.engine import Array, Plan, Shape, Values, copy
from fleetnet.errors import InputError
from fleetnet.methods.convolution import image_shape
from fleetnet.methods.layers import Arrays, Layer
from fleetnet.methods.settings import Count, Setting


def spatial_shape(shape: Shape, user: Setting, signal: bool | None) -> Shape:
    """(steps, channels) for a `signal`, and otherwise (height, width, channels)."""
    if signal and len(shape) < 3:
        return (*shape, 1)[:2]
    return image_shape(shape, user)


class Pool(Layer, abstract=True):
    """A layer that keeps channels apart, and has nothing to learn."""


class WindowPool(Pool, abstract=True):
    """Pools windows of `size` along each axis in turn. What is left at the far end is dropped."""

    size: Count = 2
    stride: Count | None = None
    """The distance between windows. By default, their size."""
    padding: Annotated[int, Field(ge=0)] = 0
    signal: bool | None = None
    """Whether rows of two axes are (steps, channels), and not grey images. A recipe that has a
    `Conv1D` fills this in."""

    margin: ClassVar[float]
    """The value that the padding has."""

    def __post_init__(self) -> None:
        if self.padding > self.size // 2:
            raise InputError(
                f"{type(self).__name__}'s padding can be at most half of its size, {self.size}."
            )

    @property
    def step(self) -> int:
        return self.stride or self.size

    def combine(self, *values: Values) -> Values:
        raise NotImplementedError

    def share(self, gradient: Values, result: Values, *values: Values) -> Values:
        """The gradient at each of the values, from the gradient at their `result`."""
        raise NotImplementedError

    def output_shape(self, input_shape: Shape) -> Shape:
        *sides, channels = spatial_shape(input_shape, self, self.signal)
        if min(sides) + 2 * self.padding < self.size:
            given = "images of {} x {}" if len(sides) == 2 else "signals of {} steps"
            raise InputError(
                f"{self} does not fit {given.format(*sides)}: "
                "use a smaller size, padding, or fewer layers before it."
            )
        return (*(self._places(side + 2 * self.padding) for side in sides), channels)

    def forward(self, plan: Plan, v: Arrays) -> None:
        v.y = plan.reshape(v.x, (len(v.x), *spatial_shape(v.x.shape[1:], self, self.signal)))
        axes, v.stages = tuple(range(1, v.y.ndim - 1)), []
        # The usual squares of four take one pass, unless odd channels would make its loops slow.
        at_once = self.size == self.step == 2 and not self.padding and v.y.shape[-1] % 8 == 0
        for stage in [axes] if at_once else [(axis,) for axis in axes]:
            padded = self._padded(plan, v.y, stage[0])
            v.y = plan.map(self.combine, *self._members(padded, stage))
            v.stages.append((stage, padded, v.y))

    def backward(self, plan: Plan, v: Arrays) -> None:
        v.dx = v.dy
        for axes, padded, result in reversed(v.stages):
            gradient = plan.array(padded.shape)
            for axis in axes:
                unreached = result.shape[axis] * self.step if self.step <= self.size else 0
                if unreached < padded.shape[axis]:
                    plan.map(copy, 0.0, out=_along(gradient, axis, unreached))
            # Windows that overlap cannot write at once, so their later members are added after.
            members, apart = self._members(gradient, axes), self.step ** len(axes)
            direct, later = members[:apart], members[apart:]
            shares = [plan.array(member.shape) for member in later]
            plan.map(self.share, v.dx, result, *self._members(padded, axes), out=direct + shares)
            for member, share in zip(later, shares, strict=True):
                plan.map(np.add, member, share, out=member)
            v.dx = _along(gradient, axes[0], self.padding, -self.padding or None)

    def _places(self, length: int) -> int:
        return (length - self.size) // self.step + 1

    def _members(self, x: Array, axes: tuple[int, ...]) -> list[Array]:
        """The first value of every window, the second of every window, and so on."""
        members = [x]
        for axis in axes:
            starts, places = x.shape[axis] - self.size + 1, range(self.size)
            members = [_along(y, axis, i, i + starts, self.step) for i in places for y in members]
        return members

    def _padded(self, plan: Plan, x: Array, axis: int) -> Array:
        if not self.padding:
            return x
        length = x.shape[axis] + 2 * self.padding
        padded = plan.array((*x.shape[:axis], length, *x.shape[axis + 1 :]))
        plan.map(copy, self.margin, out=_along(padded, axis, 0, self.padding))
        plan.map(copy, x, out=_along(padded, axis, self.padding, -self.padding))
        plan.map(copy, self.margin, out=_along(padded, axis, -self.padding))
        return padded


class MaxPool(WindowPool):
    """The largest value in each window. The padding never wins."""

    margin: ClassVar = -np.inf

    def combine(self, *values: Values) -> Values:
        return reduce(np.maximum, values)

    def share(self, gradient: Values, result: Values, *values: Values) -> Values:
        return _to_the_largest(gradient, result, *values)


class AvgPool(WindowPool):
    """The mean of each window. The padding counts, as zeros."""

    margin: ClassVar = 0.0

    def combine(self, *values: Values) -> Values:
        return reduce(add, values) * (1 / len(values))

    def share(self, gradient: Values, result: Values, *values: Values) -> Values:
        return (gradient * (1 / len(values)),) * len(values)


class GlobalPool(Pool, abstract=True):
    """One value for each channel of an image or a signal. The last axis holds the channels."""

    def output_shape(self, input_shape: Shape) -> Shape:
        if len(input_shape) < 2:
            raise InputError(
                f"{type(self).__name__} needs images or signals with channels, but each row has "
                f"the shape {input_shape}. Put it after a convolution, or remove it."
            )
        return input_shape[-1:]

    def _rounds(self, plan: Plan, x: Array, combine: Any) -> list[Array]:
        """Combines neighbours until one is left. Each round is (rows, places, channels)."""
        rounds = [plan.reshape(x, (len(x), prod(x.shape[1:-1]), x.shape[-1]))]
        while (places := rounds[-1].shape[1]) > 1:
            x, halved = rounds[-1], plan.array((len(x), (places + 1) // 2, x.shape[-1]))
            plan.map(combine, *_pairs(x), out=halved[:, : places // 2])
            if places % 2:
                plan.map(copy, x[:, -1], out=halved[:, -1])
            rounds.append(halved)
        return rounds


class GlobalAvgPool(GlobalPool):
    def forward(self, plan: Plan, v: Arrays) -> None:
        total = self._rounds(plan, v.x, np.add)[-1][:, 0]
        v.y = plan.map(np.multiply, total, 1 / prod(v.x.shape[1:-1]))

    def backward(self, plan: Plan, v: Arrays) -> None:
        rows, *sides, channels = v.x.shape
        v.dx = plan.array((rows, prod(sides), channels))
        plan.map(np.multiply, v.dy[:, None], 1 / prod(sides), out=v.dx)


class GlobalMaxPool(GlobalPool):
    def forward(self, plan: Plan, v: Arrays) -> None:
        v.rounds = self._rounds(plan, v.x, np.maximum)
        v.y = v.rounds[-1][:, 0]

    def backward(self, plan: Plan, v: Arrays) -> None:
        v.dx = v.dy[:, None]
        for halved, x in pairwise(reversed(v.rounds)):
            above, v.dx, paired = v.dx, plan.array(x.shape), np.s_[:, : x.shape[1] // 2]
            plan.map(_to_the_largest, above[paired], halved[paired], *_pairs(x), out=_pairs(v.dx))
            if x.shape[1] % 2:
                plan.map(copy, above[:, -1], out=v.dx[:, -1])


def _along(x: Array, axis: int, start: int, stop: int | None = None, step: int = 1) -> Array:
    return x[(slice(None),) * axis + (slice(start, stop, step),)]


def _pairs(x: Array) -> tuple[Array, Array]:
    return x[:, :-1:2], x[:, 1::2]


def _to_the_largest(gradient: Values, largest: Values, *values: Values) -> Values:
    shares = []
    for value in values:  # of equal values, the first takes it all
        shares.append(np.where(value == largest, gradient, 0))
        gradient = np.where(value == largest, 0, gradient)
    return tuple(shares)
