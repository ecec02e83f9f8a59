"""One embedding layer for the numbers and the categories of a table."""

from typing import Annotated

from pydantic import Field

from fleetnet.engine import Plan, Shape
from fleetnet.engine.lookup import lookup, lookup_gradients
from fleetnet.engine.operations import Coding
from fleetnet.errors import InputError
from fleetnet.methods.initializers import Gaussian
from fleetnet.methods.layers import Arrays, Layer, Parameter
from fleetnet.methods.settings import Count, Positive

_MOST_COLUMNS = 100_000
_STARTING_SPREAD = 0.1
GAIN, BIN_GAIN = 3.0, 0.7
"""The code of a category or of the number 1, and that of a crossed bin. Bins are many, so each
counts for less."""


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
        rows = int(self.coding(input_shape[0]).starts[-1])
        return {"W": Parameter((rows, self.size), Gaussian(_STARTING_SPREAD))}

    def forward(self, plan: Plan, v: Arrays) -> None:
        v.y = lookup(plan, v.x, v.W, self.coding(v.x.shape[1]))

    def backward(self, plan: Plan, v: Arrays) -> None:
        v.dx, v.dW = lookup_gradients(plan, v.x, v.W, self.coding(v.x.shape[1]), v.dy)

    def coding(self, columns: int) -> Coding:
        return Coding(self.categories or (0,) * columns, self.bins, self.reach, GAIN, BIN_GAIN)
