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

_MOST_COLUMNS = 100_000
_STARTING_SPREAD = 0.1
GAIN, BIN_GAIN = 3.0, 0.7
"""The code of a category or of the number 1, and that of a crossed bin. Bins are many, so each
counts for less."""


class _Column(NamedTuple):
    categories: int
    rows: slice
    """Its block of W."""
    outputs: slice


class Embedding(Layer):
    """Gives each column a vector of its own: `y = code(x) · W`, with a block of W for each column.

    A category's code is one-hot, so it picks a row of the block. A number's code is the number
    and its progress from zero across each of some bins, so its vector follows a line that
    can bend at every edge. Numbers should be centred, with a spread of about 1.
    """

    size: Count = 8
    """The length of each column's vector."""
    bins: Annotated[int, Field(ge=0, le=4096)] = 63
    reach: Positive = 4.0
    """The bins share out the numbers from minus this to plus this."""
    categories: tuple[Annotated[int, Field(ge=0)], ...] = ()
    """For each column, 0 if it holds numbers, or n if it holds the categories 0 to n - 1. Any
    other category gets a vector of zeros. A recipe's `encoding` fills this in."""

    def output_shape(self, input_shape: Shape) -> Shape:
        if len(input_shape) != 1:
            raise InputError(f"Embedding takes rows of columns, not of the shape {input_shape}.")
        if input_shape[0] > _MOST_COLUMNS:
            raise InputError(f"Embedding takes at most {_MOST_COLUMNS:,} columns: remove it.")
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
        bins = [plan.constant(values) for values in self._bins()]
        v.y, v.codes = plan.array((rows, width * self.size)), []
        for place, column in enumerate(self._columns(width)):
            x = v.x[:, place, None]
            if column.categories:
                code = plan.map(_one_hot, x, plan.constant(np.arange(column.categories)))
            else:
                code = plan.map(_progress, x, *bins)
            plan.product(code, v.W[column.rows], out=v.y[:, column.outputs])
            v.codes.append(code)

    def backward(self, plan: Plan, v: Arrays) -> None:
        v.dW = plan.array(v.W.shape)  # as the first layer, it needs no dx
        for code, column in zip(v.codes, self._columns(v.x.shape[1]), strict=True):
            plan.product(code.T, v.dy[:, column.outputs], out=v.dW[column.rows])

    def _columns(self, width: int) -> Iterator[_Column]:
        top = 0
        for place, categories in enumerate(self.categories or [0] * width):
            bottom = top + (categories or 1 + self.bins)
            outputs = slice(place * self.size, (place + 1) * self.size)
            yield _Column(categories, slice(top, bottom), outputs)
            top = bottom

    def _bins(self) -> tuple[Array, ...]:
        """Each bin's edges, its point nearest zero, and its slope. The first bin has no edges."""
        edges = np.linspace(-self.reach, self.reach, self.bins + 1)
        low, high = np.r_[-np.inf, edges[:-1]], np.r_[np.inf, edges[1:]]
        return low, high, np.clip(0, low, high), np.r_[GAIN, BIN_GAIN / np.diff(edges)]


def _progress(x: Values, low: Values, high: Values, start: Values, slope: Values) -> Values:
    return (np.minimum(np.maximum(x, low), high) - start) * slope


def _one_hot(x: Values, category: Values) -> Values:
    return np.where(abs(x - category) < 0.5, GAIN, 0.0)
