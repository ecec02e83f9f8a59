"""One embedding layer for the numbers and the categories of a table."""

from collections.abc import Iterator
from typing import Annotated, NamedTuple

import numpy as np
from pydantic import Field

from fleetnet.engine import Array, Plan, Shape, Values
from fleetnet.errors import InputError
from fleetnet.methods.initializers import Gaussian
from fleetnet.methods.layers import Arrays, Layer, Parameter
from fleetnet.methods.settings import Count, Positive

_STARTING_SPREAD = 0.1
_NUMBER_GAIN, _WAVE_GAIN, _CATEGORY_GAIN = 3.0, 0.5, 3.0


class _Column(NamedTuple):
    categories: int
    rows: slice
    """Its rows of W."""
    outputs: slice


class Embedding(Layer):
    """Gives each column a vector of its own: `y = code(x) · W`, with a block of W for each column.

    A category's code is one-hot, so it picks a row of its block. A number's code is the number
    and some waves of it, so the block can learn any curve. Slow waves are the tallest, which
    makes smooth curves the easiest to learn. Numbers should be centred, and about 1 in spread.
    """

    size: Count = 8
    """The length of each column's vector."""
    waves: Annotated[int, Field(ge=0)] = 31
    frequency: Positive = 25.0
    """That of the fastest wave, in radians for each unit of the input."""
    categories: tuple[Annotated[int, Field(ge=0)], ...] = ()
    """For each column, 0 if it holds numbers, or n if it holds the categories 0 to n - 1. Any
    other category gets a vector of zeros. A recipe's `encoding` fills this in."""

    def output_shape(self, input_shape: Shape) -> Shape:
        if len(input_shape) != 1:
            raise InputError(f"Embedding takes rows of columns, not of the shape {input_shape}.")
        if self.categories and len(self.categories) != input_shape[0]:
            raise InputError(
                f"Embedding has categories for {len(self.categories)} columns, "
                f"but there are {input_shape[0]}."
            )
        return (input_shape[0] * self.size,)

    def parameters(self, input_shape: Shape) -> dict[str, Parameter]:
        *_, last = self._columns(input_shape[0])
        return {"W": Parameter((last.rows.stop, self.size), Gaussian(_STARTING_SPREAD))}

    def forward(self, plan: Plan, v: Arrays) -> None:
        rows, width = v.x.shape
        waves = [plan.constant(values) for values in self._waves()]
        v.y, v.codes = plan.array((rows, width * self.size)), {}
        for place, column in enumerate(self._columns(width)):
            x = v.x[:, place, None]
            if column.categories:
                code = plan.map(_one_hot, x, plan.constant(np.arange(column.categories)))
            else:
                code = plan.map(_number_and_waves, x, *waves)
            plan.product(code, v.W[column.rows], out=v.y[:, column.outputs])
            v.codes[place] = code

    def backward(self, plan: Plan, v: Arrays) -> None:
        v.dW = plan.array(v.W.shape)  # as the first layer, it needs no dx
        for place, column in enumerate(self._columns(v.x.shape[1])):
            plan.product(v.codes[place].T, v.dy[:, column.outputs], out=v.dW[column.rows])

    def _columns(self, width: int) -> Iterator[_Column]:
        top = 0
        for place, categories in enumerate(self.categories or [0] * width):
            bottom = top + (categories or 1 + self.waves)
            outputs = slice(place * self.size, (place + 1) * self.size)
            yield _Column(categories, slice(top, bottom), outputs)
            top = bottom

    def _waves(self) -> tuple[Array, ...]:
        """The slope, height, frequency and phase of each part of a number's code."""
        k = np.arange(1 + self.waves)
        slopes = np.where(k == 0, _NUMBER_GAIN, 0)
        heights = np.r_[0, _WAVE_GAIN / np.sqrt(k[1:])]
        return slopes, heights, k * self.frequency / max(1, self.waves), k * np.pi / 2


def _number_and_waves(
    x: Values, slope: Values, height: Values, frequency: Values, phase: Values
) -> Values:
    return slope * x + height * np.cos(frequency * x + phase)


def _one_hot(x: Values, category: Values) -> Values:
    return np.where(abs(x - category) < 0.5, _CATEGORY_GAIN, 0)
