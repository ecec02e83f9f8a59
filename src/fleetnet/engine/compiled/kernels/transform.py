"""The kernel of Winograd's transforms: a matrix along each axis of a tile, with lanes on channels.

A tile is either a window of an image, or a row of each of some matrices, which are called planes.
"""

from ast import literal_eval
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import count
from typing import Any, Literal, NamedTuple, TypeAlias

import numpy as np
from llvmlite import ir

from fleetnet.engine.arrays import Array
from fleetnet.engine.compiled.cache import Kernel
from fleetnet.engine.compiled.convolution.toom_cook import matrices
from fleetnet.engine.compiled.processor import VECTOR_BYTES, VECTOR_REGISTERS
from fleetnet.engine.compiled.simd import Simd
from fleetnet.engine.compiled.staging import (
    INT,
    Int,
    Value,
    Variable,
    constant,
    in_register,
    loop,
    progression,
    read,
    select,
    smaller,
    stack_space,
    staged,
    write,
)

Tiling: TypeAlias = tuple[tuple[int, int], tuple[int, int]]
"""The outputs of a tile and the taps of a filter: down, and then across."""
Stage: TypeAlias = Literal["inputs", "filters", "outputs", "output gradient", "filter gradient"]

_OUTSIDE = -(2**61)


class Planes(NamedTuple):
    """Place (i, j) of tile t lies at `address + t * tile_stride + i * down + j * across`."""

    address: Int
    tile_stride: Int
    down: Int
    across: Int


class Windows(NamedTuple):
    """Tiles are counted along the rows of each image in turn, and the first is `first`."""

    first: Int
    address: Int
    image_stride: Int
    down: Int
    across: Int
    height: Int
    width: Int
    top: Int  # how far the first window sticks out
    left: Int
    tiles_down: Int
    tiles_across: Int
    spare: Int  # stands for each pixel outside: zeros to read, or a place to write


def transform_kernel(real: type, stage: Stage, tiling: Tiling) -> Kernel:
    """Its arguments are the tiles, the bytes of their channels, a bias, the source and the target.

    The channels must fill at least one vector.
    """
    variant = repr((stage, tiling))

    def kernel(arguments: int, step: int) -> None:
        _transform(real, variant, arguments)

    return kernel


@staged
def _transform(dtype: np.dtype[Any], variant: str, arguments: Int) -> None:
    simd, (stage, tiling) = Simd(dtype), literal_eval(variant)
    down, across = (_matrix(stage, *axis) for axis in tiling)
    words = (read(arguments + 8 * i) for i in count())
    tiles, channel_bytes, bias = (next(words) for _ in range(3))

    def side(is_image: bool, axis: int) -> "_InWindows | _InPlanes":
        if not is_image:
            return _InPlanes(Planes(*(next(words) for _ in Planes._fields)))
        windows = Windows(*(next(words) for _ in Windows._fields))
        return _InWindows(simd, windows, tiling, down.shape[axis], across.shape[axis])

    source = side(stage in ("inputs", "output gradient"), axis=1)
    target = side(stage == "outputs", axis=0)
    for tile in loop(0, tiles):
        sources, targets = source.visit(tile), target.visit(tile)
        for start in loop(0, channel_bytes, VECTOR_BYTES):
            # The last vector steps back over channels that are done, and so needs no mask.
            offset = smaller(start, channel_bytes - VECTOR_BYTES)
            columns = (
                _apply(down, [simd.load(at) for at in sources(offset, j, down.shape[1], 0)])
                for j in range(across.shape[1])
            )
            for i, row in enumerate(_as_rows(simd, columns, len(down), across.shape[1])):
                if stage == "outputs":  # the value at the point 1 counts once in every output
                    row[min(1, len(row) - 1)] += simd.load(bias + offset)
                results = _apply(across, row)
                for at, result in zip(targets(offset, i, len(results), 1), results, strict=True):
                    simd.store(at, result)


def _as_rows(
    simd: Simd, columns: Iterable[list[Value]], height: int, width: int
) -> Iterator[list[Value]]:
    """Columns that do not fit in registers wait on the stack. LLVM would spill twice as much."""
    waiting = max(0, width - (VECTOR_REGISTERS - 2 - max(height, width)) // height)
    space, held = stack_space(height * width * VECTOR_BYTES), []
    for j, column in enumerate(columns):
        if j >= waiting:
            held.append(column)
            continue
        for i, value in enumerate(column):
            simd.store(space + (i * width + j) * VECTOR_BYTES, value)
    space = in_register(space)
    for i in range(height):
        row = [simd.load(space + (i * width + j) * VECTOR_BYTES) for j in range(waiting)]
        yield row + [column[i] for column in held]


def _matrix(stage: Stage, outputs: int, taps: int) -> Array:
    A, G, Bt = matrices(outputs, taps)
    forward = {"inputs": Bt, "filters": G, "outputs": A.T}
    return (forward | {"output gradient": A, "filter gradient": G.T})[stage]


def _apply(matrix: Array, x: list[Value]) -> list[Value]:
    """`matrix · x`. The points p and -p have terms in common, which LLVM then works out once."""
    matrix, x = matrix.copy(), list(x)
    for j in range(1, len(x) - 1):
        first, second = matrix[:, j].copy(), matrix[:, j + 1].copy()
        if np.count_nonzero(first) > 1 and np.array_equal(abs(first), abs(second)):
            x[j], x[j + 1] = x[j] + x[j + 1], x[j] - x[j + 1]
            matrix[:, j], matrix[:, j + 1] = (first + second) / 2, (first - second) / 2
    results = []
    for row in matrix:
        halves = [[(c, v) for c, v in zip(row[i::2], x[i::2], strict=True) if c] for i in (0, 1)]
        factor, total = _factored([_factored(half) for half in halves if half])
        results.append(total if factor == 1 else total * factor)
    return results


def _factored(terms: Sequence[tuple[float, Value]]) -> tuple[float, Value]:
    """A sum of multiples as a multiple of one sum, which takes an instruction for each addition."""
    (factor, total), *others = sorted(terms, key=lambda term: term[0] != 1)
    for coefficient, value in others:
        ratio = coefficient / factor
        total = (
            total + value if ratio == 1 else total - value if ratio == -1 else total + value * ratio
        )
    return factor, total


Line: TypeAlias = Callable[[Value, int, int, int], list[Value]]
"""From the offset of some channels, a line's number, its length and its axis: its addresses."""


class _InPlanes:
    def __init__(self, planes: Planes) -> None:
        self.planes = planes

    def visit(self, tile: Value) -> Line:
        corner, strides = self.planes.address + tile * self.planes.tile_stride, self.planes[2:]

        def line(offset: Value, number: int, length: int, axis: int) -> list[Value]:
            start = in_register(corner + offset)
            return progression(
                progression(start, strides[1 - axis], number + 1)[-1], strides[axis], length
            )

        return line


class _InWindows:
    """Lists the address of each pixel of a window, so that edges need no code of their own."""

    def __init__(
        self, simd: Simd, windows: Windows, tiling: Tiling, rows: int, columns: int
    ) -> None:
        self.simd, self.windows, self.rows, self.columns = simd, windows, rows, columns
        self.steps, self.table = [outputs for outputs, _ in tiling], stack_space(8 * rows * columns)
        line = windows.first // windows.tiles_across
        image = line // windows.tiles_down
        self.image = Variable(windows.address + image * windows.image_stride)
        self.down = Variable(line - image * windows.tiles_down)
        self.across = Variable(windows.first - line * windows.tiles_across)
        self.ramp = constant(list(range(columns)), ir.VectorType(INT, columns))
        self.offsets = self.ramp * self._spread(windows.across)

    def visit(self, tile: Value) -> Line:
        w = self.windows
        top, left = (
            self.down.value * self.steps[0] - w.top,
            self.across.value * self.steps[1] - w.left,
        )
        is_inside = (self.ramp >= self._spread(-left)) & (self.ramp < self._spread(w.width - left))
        offsets = select(is_inside, self.offsets, _OUTSIDE)
        for i in range(self.rows):
            start = self.image.value + (top + i) * w.down + left * w.across
            start = select((top + i >= 0) & (top + i < w.height), start, _OUTSIDE)
            pixels = self._spread(start) + offsets
            write(
                self.table + 8 * i * self.columns, select(pixels < 0, self._spread(w.spare), pixels)
            )
        self._advance()

        def line(offset: Value, number: int, length: int, axis: int) -> list[Value]:
            places = np.arange(self.rows * self.columns).reshape(self.rows, self.columns)
            return [
                read(self.table + 8 * at) + offset for at in (places if axis else places.T)[number]
            ]

        return line

    def _advance(self) -> None:
        ends_line = self.across.value + 1 == self.windows.tiles_across
        ends_image = ends_line & (self.down.value + 1 == self.windows.tiles_down)
        self.across.value = select(ends_line, 0, self.across.value + 1)
        self.down.value = select(ends_image, 0, self.down.value + select(ends_line, 1, 0))
        self.image.value += select(ends_image, self.windows.image_stride, 0)

    def _spread(self, scalar: Value) -> Value:
        return self.simd.spread(scalar, self.columns)
