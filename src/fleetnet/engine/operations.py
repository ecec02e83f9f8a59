"""The operations that a plan is made of. They say what is computed, and executors say how.

Each can be cut along the first axis of its output, which is how work is blocked and shared.
"""

from dataclasses import dataclass, replace
from functools import lru_cache
from math import prod
from typing import Any, Literal, NamedTuple, Self, TypeAlias

import numpy as np

from fleetnet.engine.arrays import Array, Operand, Shape, SparseRows, Stream
from fleetnet.engine.formulas import Formula, Trace, Values

Operands: TypeAlias = tuple[Operand | SparseRows, ...]


@dataclass(eq=False)
class Product:
    """`out = a · b`, plus a `bias` row, or plus the old `out` if it is to `accumulate`.

    `b` is a matrix. The first axes of `a` match those of `out` and the rest together run along
    the rows of `b`, so `a` may be a view of overlapping windows.
    """

    out: Array
    a: Array | SparseRows
    b: Array
    bias: Array | None = None
    accumulate: bool = False

    def __post_init__(self) -> None:
        lead = self.out.ndim - 1
        if (
            self.a.shape[:lead] != self.out.shape[:lead]
            or self.b.shape != (prod(self.a.shape[lead:]), self.out.shape[-1])
            or (self.bias is not None and self.bias.shape != self.out.shape[-1:])
        ):
            raise ValueError(f"Cannot multiply {self.a.shape} by {self.b.shape} into {self.shape}.")

    @property
    def shape(self) -> Shape:
        return self.out.shape

    @property
    def reads(self) -> Operands:
        start = self.out if self.accumulate else self.bias
        return (self.a, self.b) if start is None else (self.a, self.b, start)

    @property
    def writes(self) -> Operands:
        return (self.out,)

    def rows(self, part: slice) -> Self:
        return replace(self, out=self.out[part], a=self.a[part])

    def columns(self, part: slice) -> Self:
        bias = None if self.bias is None else self.bias[part]
        return replace(self, out=self.out[..., part], b=self.b[:, part], bias=bias)


@dataclass(eq=False)
class Map:
    """`outputs = formula(*inputs)`, over operands that broadcast to `shape`."""

    formula: Formula
    trace: Trace
    inputs: tuple[Operand, ...]
    outputs: tuple[Operand, ...]
    shape: Shape

    @property
    def reads(self) -> Operands:
        return tuple([self.inputs[index] for index in self.trace.inputs])

    @property
    def writes(self) -> Operands:
        return self.outputs

    def rows(self, part: slice) -> Self:
        return self._cut(-len(self.shape), part)

    def columns(self, part: slice) -> Self:
        return self._cut(-1, part)

    def _cut(self, axis: int, part: slice) -> Self:
        index: Any = (..., part, *[slice(None)] * (-axis - 1))

        def cut(operands: tuple[Operand, ...]) -> tuple[Operand, ...]:
            return tuple(x[index] if x.ndim >= -axis and x.shape[axis] > 1 else x for x in operands)

        shape = list(self.shape)
        shape[axis] = len(range(shape[axis])[part])
        return replace(self, inputs=cut(self.inputs), outputs=cut(self.outputs), shape=tuple(shape))


@dataclass(eq=False)
class Gather:
    """`out = source[indices]`, or `(source[indices] - centre) * scale` worked out in float64."""

    out: Array
    source: Array
    indices: Stream
    centre: Array | None = None
    scale: Array | None = None

    @property
    def shape(self) -> Shape:
        return self.out.shape

    @property
    def reads(self) -> Operands:
        return (self.source,)

    @property
    def writes(self) -> Operands:
        return (self.out,)

    def rows(self, part: slice) -> Self:
        return replace(self, out=self.out[part], indices=self.indices[part])

    def columns(self, part: slice) -> Self:
        centre, scale = (None if x is None else x[part] for x in (self.centre, self.scale))
        return type(self)(self.out[:, part], self.source[:, part], self.indices, centre, scale)


@dataclass(eq=False)
class GatherSparse:
    """`out = source[indices]`, for a SciPy CSR source. `out.T` is filled too if it is `paired`."""

    out: SparseRows
    source: Any
    indices: Stream
    paired: bool

    @property
    def reads(self) -> Operands:
        return ()

    @property
    def writes(self) -> Operands:
        return (self.out, self.out.T)


@dataclass(eq=False)
class RandomUniform:
    """Fills a matrix with numbers in [0, 1).

    Each is made of the `random_bits` of its position, counted from `first`, and of the two halves
    of `seed + salt`.
    """

    out: Array
    seed: Stream
    salt: int
    first: int = 0

    @property
    def shape(self) -> Shape:
        return self.out.shape

    @property
    def reads(self) -> Operands:
        return ()

    @property
    def writes(self) -> Operands:
        return (self.out,)

    def rows(self, part: slice) -> Self:
        return replace(self, out=self.out[part], first=self.first + part.start * self.shape[1])


def random_bits(counter: Values, low: Values, high: Values) -> Values:
    """24 bits hashed from three unsigned 32-bit words, so that no state is shared."""
    bits = counter * 0x9E3779B1 + low
    bits = (bits ^ (bits >> 16)) * 0x85EBCA6B + high
    bits = (bits ^ (bits >> 13)) * 0xC2B2AE35
    return ((bits ^ (bits >> 16)) * 0x85EBCA6B) >> 8


@dataclass(eq=False)
class Resample:
    """`out[n, i, j] = images[n, down[n, i, j], across[n, i, j]]`, bilinear, and zero outside.

    `out` and `images` are shaped (images, height, width, channels).
    """

    out: Array
    images: Array
    down: Array
    across: Array

    @property
    def shape(self) -> Shape:
        return self.out.shape

    @property
    def reads(self) -> Operands:
        return (self.images, self.down, self.across)

    @property
    def writes(self) -> Operands:
        return (self.out,)

    def rows(self, part: slice) -> Self:
        return type(self)(self.out[part], self.images[part], self.down[part], self.across[part])


@dataclass(eq=False)
class Convolution:
    """`out[n, i, j] = bias + Σ images[n, i stride + u - top, j stride + v - left] · filters[u, v]`.

    The images are shaped (images, height, width, channels), and are zero outside. `margins` is
    (top, left). If it `computes` the images or the filters instead, it writes the gradient at
    them, and `out` holds the gradient that is given.
    """

    out: Array
    images: Array
    filters: Array
    bias: Array | None
    stride: int
    margins: tuple[int, int]
    computes: Literal["out", "images", "filters"] = "out"

    def __post_init__(self) -> None:
        out, images, filters = self.out.shape, self.images.shape, self.filters.shape
        if (
            not len(out) == len(images) == len(filters) == 4
            or (out[0], images[3], out[3]) != (images[0], *filters[2:])
            or (self.bias is not None and self.bias.shape != out[3:])
        ):
            raise ValueError(f"Cannot convolve {images} with {filters} into {out}.")

    @property
    def result(self) -> Array:
        result: Array = getattr(self, self.computes)
        return result

    @property
    def reads(self) -> Operands:
        arrays = self.out, self.images, self.filters, self.bias
        return tuple(x for x in arrays if x is not None and x is not self.result)

    @property
    def writes(self) -> Operands:
        return (self.result,)


class Coding(NamedTuple):
    """How the value in each column of a matrix becomes a code: a factor for some rows of a table.

    A column of n categories has n rows. Its code is `gain` for the category's row, and else zero.
    A column of numbers has `1 + bins` rows. Its code is `gain` times the number, and then
    `bin_gain` times the share of each bin that is crossed on the way from zero to the number.
    """

    categories: tuple[int, ...]
    """For each column, or 0 where it holds numbers."""
    bins: int
    reach: float
    """The bins share out the numbers from minus this to plus this."""
    gain: float
    bin_gain: float

    @property
    def starts(self) -> Array:
        """Each column's first row in the table, and last the number of rows."""
        return _starts(self.categories, self.bins)

    @property
    def segments(self) -> tuple[Array, ...]:
        """For each row of a number: two edges, the point between them nearest zero, and a slope."""
        edges = np.linspace(-self.reach, self.reach, self.bins + 1)
        low, high = np.r_[-np.inf, edges[:-1]], np.r_[np.inf, edges[1:]]
        return low, high, np.clip(0, low, high), np.r_[self.gain, self.bin_gain / np.diff(edges)]

    @property
    def knots(self) -> Array:
        """The edges of the bins, and one more at each end, for the straight lines beyond them."""
        bins = max(self.bins, 1)
        return (np.arange(-1, bins + 2) * 2 / bins - 1) * self.reach


@lru_cache(maxsize=64)
def _starts(categories: tuple[int, ...], bins: int) -> Array:
    starts = np.cumsum([0, *(count or 1 + bins for count in categories)])
    starts.flags.writeable = False
    return starts


@dataclass(eq=False)
class Lookup:
    """`vectors[i, j] = code(x[i, j]) · table`, without work for the zeros of the code.

    `vectors` is shaped (rows, columns, size).
    """

    vectors: Array
    x: Array
    table: Array
    coding: Coding

    @property
    def shape(self) -> Shape:
        return self.vectors.shape

    @property
    def reads(self) -> Operands:
        return (self.x, self.table)

    @property
    def writes(self) -> Operands:
        return (self.vectors,)

    def rows(self, part: slice) -> Self:
        return replace(self, vectors=self.vectors[part], x=self.x[part])


@dataclass(eq=False)
class LookupTableGradient:
    """The gradient at a `Lookup`'s table, from that at its vectors. It is cut by columns of `x`."""

    vectors: Array
    x: Array
    table: Array
    coding: Coding

    @property
    def shape(self) -> Shape:
        return self.x.shape[1], len(self.x), self.table.shape[1]

    @property
    def reads(self) -> Operands:
        return (self.x, self.vectors)

    @property
    def writes(self) -> Operands:
        return (self.table,)

    def rows(self, part: slice) -> Self:
        top, bottom = self.coding.starts[[part.start, part.stop]]
        coding = self.coding._replace(categories=self.coding.categories[part])
        return type(self)(self.vectors[:, part], self.x[:, part], self.table[top:bottom], coding)


@dataclass(eq=False)
class LookupSlope(Lookup):
    """The derivative of a `Lookup`'s vectors by `x`: from the right, and zero for categories."""


@dataclass(eq=False)
class KnotWeights:
    """Each value of `x` as weights on rows of a table that has a row for each knot and category.

    A number takes two places in a row of `knots` and of `weights`, for the nearest two of
    `coding.knots`. A category takes one, whose weight is zero if it is unknown.
    """

    knots: Array
    weights: Array
    x: Array
    coding: Coding

    @property
    def shape(self) -> Shape:
        return self.weights.shape

    @property
    def reads(self) -> Operands:
        return (self.x,)

    @property
    def writes(self) -> Operands:
        return (self.knots, self.weights)

    def rows(self, part: slice) -> Self:
        return type(self)(self.knots[part], self.weights[part], self.x[part], self.coding)


Operation: TypeAlias = (
    Product
    | Map
    | Gather
    | GatherSparse
    | RandomUniform
    | Resample
    | Convolution
    | Lookup
    | LookupTableGradient
    | KnotWeights
)
