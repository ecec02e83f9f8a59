"""Winograd's convolution. A block of tiles stays in the cache from one transform to the other.

Transformed tiles are held as planes: a matrix for each point, with a row for each tile.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise
from math import prod
from typing import Literal

from fleetnet.engine.arrays import CACHE_LINE, Array
from fleetnet.engine.compiled.cache import compiled
from fleetnet.engine.compiled.convolution.algorithm import Algorithm, row_pitch
from fleetnet.engine.compiled.cutting import even_edges
from fleetnet.engine.compiled.kernels.planes import PlanesArguments, planes_kernel
from fleetnet.engine.compiled.kernels.tiles import count_tiles
from fleetnet.engine.compiled.kernels.transform import (
    Planes,
    Stage,
    Tiling,
    Windows,
    transform_kernel,
)
from fleetnet.engine.compiled.memory import Lowered, Memory, require
from fleetnet.engine.compiled.processor import VECTOR_BYTES

_BLOCK_TILES = 72
_CACHED_BYTES = 192 * 1024
"""Filters up to this size stay in the cache from one block of tiles to the next."""


def points(tiling: Tiling) -> tuple[int, int]:
    (down, high), (across, wide) = tiling
    return down + high - 1, across + wide - 1


def tile_grid(tiling: Tiling, images: Array) -> tuple[int, int]:
    """How many tiles cover an image, down and across."""
    return -(-images.shape[1] // tiling[0][0]), -(-images.shape[2] // tiling[1][0])


@dataclass(eq=False, kw_only=True)
class Winograd(Algorithm):
    """Computes `out` or `images`, at a stride of 1."""

    tiling: Tiling

    def calls(self, memory: Memory) -> Iterator[Lowered]:
        tiles, (top, left) = _Tiles(memory, self.tiling, self.result), self.margins
        filters = yield from self.applied_filters(memory)
        high, wide, channels, count = filters.shape
        if self.computes == "images":  # the same convolution, with the filters turned round
            filters, top, left = filters[::-1, ::-1], high - 1 - top, wide - 1 - left
        weights = tiles.planes("filters", channels, count)
        yield tiles.transform("filters", channels, count, tiles.taps(filters), weights)

        # Each product overwrites the plane that the one before has read, which halves the room.
        room = tiles.planes("tiles", _BLOCK_TILES, channels, count)
        inputs = tiles.narrowed(room._replace(address=room.address + room.across), channels)
        sums = tiles.narrowed(room, count)
        source = tiles.windows(self.source, memory.row_or_zeros(None, channels), top, left)
        target = tiles.windows(self.result, memory.scratch("outside", sums.tile_stride))
        a = inputs.address, inputs.across, inputs.tile_stride, filters.itemsize
        bias = memory.row_or_zeros(self.bias, count)
        for first, rows in tiles.blocks():
            given, wanted = source._replace(first=first), target._replace(first=first)
            soon = tiles.span(source, first + rows, rows), tiles.span(target, first, rows)
            yield tiles.transform("inputs", rows, channels, given, inputs)
            yield tiles.multiply("zeros", (rows, channels, count), sums, a, weights, weights, soon)
            yield tiles.transform("outputs", rows, count, sums, wanted, bias)


@dataclass(eq=False, kw_only=True)
class WinogradFilterGradient(Algorithm):
    """Sums the products of transformed inputs and gradients, and transforms that sum back.

    The inputs are transformed again, since keeping them would take over twice the images' room.
    """

    tiling: Tiling

    def calls(self, memory: Memory) -> Iterator[Lowered]:
        tiles, (channels, count) = _Tiles(memory, self.tiling, self.out), self.filters.shape[2:]
        inputs = tiles.planes("tiles", _BLOCK_TILES, channels)
        slopes = tiles.planes("gradients", _BLOCK_TILES, count)
        sums = tiles.planes("filters", channels, count)
        zeros = memory.row_or_zeros(None, max(channels, count))
        sources = tiles.windows(self.images, zeros, *self.margins), tiles.windows(self.out, zeros)
        a = inputs.address, inputs.across, self.out.itemsize, inputs.tile_stride
        for first, rows in tiles.blocks():
            images, gradient = (source._replace(first=first) for source in sources)
            soon = tiles.span(images, first + rows, rows), tiles.span(gradient, first + rows, rows)
            yield tiles.transform("inputs", rows, channels, images, inputs)
            yield tiles.transform("output gradient", rows, count, gradient, slopes)
            sizes = channels, rows, count
            yield tiles.multiply("out" if first else "zeros", sizes, sums, a, slopes, sums, soon)
        yield tiles.transform("filter gradient", channels, count, sums, tiles.taps(self.filters))


class _Tiles:
    """Makes the arguments of the kernels, for the tiles that cover some images."""

    def __init__(self, memory: Memory, tiling: Tiling, covered: Array) -> None:
        self.memory, self.tiling, self.itemsize = memory, tiling, covered.itemsize
        self.grid, self.points = tile_grid(tiling, covered), points(tiling)
        self.count = len(covered) * prod(self.grid)

    def blocks(self) -> Iterator[tuple[int, int]]:
        """Each block's first tile, and how many it has."""
        edges = even_edges(self.count, -(-self.count // _BLOCK_TILES), granule=6)
        return ((first, stop - first) for first, stop in pairwise(edges))

    def planes(self, name: str, rows: int, *widths: int) -> Planes:
        """With one to spare. An odd number of lines apart, they spread over the cache's sets."""
        pitch = max(row_pitch(columns * self.itemsize) for columns in widths)
        size = (-(-rows * pitch // CACHE_LINE) | 1) * CACHE_LINE
        address = self.memory.scratch(name, (prod(self.points) + 1) * size)
        return Planes(address, pitch, self.points[1] * size, size)

    def narrowed(self, planes: Planes, columns: int) -> Planes:
        return planes._replace(tile_stride=row_pitch(columns * self.itemsize))

    def taps(self, filters: Array) -> Planes:
        down, across, row, _ = filters.strides
        return Planes(self.memory.rows(filters), row, down, across)

    def windows(self, images: Array, spare: int, top: int = 0, left: int = 0) -> Windows:
        layout = self.memory.rows(images), *images.strides[:3], *images.shape[1:3]
        return Windows._make((0, *layout, top, left, *self.grid, spare))

    def span(self, windows: Windows, first: int, count: int) -> tuple[int, int]:
        """The address and the size of roughly the memory that these tiles touch first."""

        def start(tile: int) -> int:
            image, line = divmod(-(-min(tile, self.count) // self.grid[1]), self.grid[0])
            return int(image * windows.image_stride + line * self.tiling[0][0] * windows.down)

        return windows.address + start(first), start(first + count) - start(first)

    def transform(
        self,
        stage: Stage,
        rows: int,
        channels: int,
        source: Planes | Windows,
        target: Planes | Windows,
        bias: int = 0,
    ) -> Lowered:
        require(channels * self.itemsize >= VECTOR_BYTES, "the channels do not fill a vector")
        kernel = compiled(transform_kernel, self.memory.dtype.type, stage, self.tiling)
        return kernel, (rows, channels * self.itemsize, bias, *source, *target)

    def multiply(
        self,
        start: Literal["zeros", "out"],
        sizes: tuple[int, int, int],
        out: Planes,
        a: tuple[int, int, int, int],
        b: Planes,
        filters: Planes,
        soon: tuple[tuple[int, int], tuple[int, int]],
    ) -> Lowered:
        """`out = a · b` in each plane. `a` is an address, and strides for planes, rows and terms.

        Meanwhile it asks for each next plane of `filters`, and for the spans needed `soon`.
        """
        (rows, inner, columns), planes = sizes, prod(self.points)
        vectors, size = -(-columns * self.itemsize // VECTOR_BYTES), planes * filters.across
        spans = (filters.address + filters.across, size * (size > _CACHED_BYTES)), *soon
        tiles = planes * count_tiles(rows, vectors)
        requests = -(-max(size for _, size in spans) // (tiles * CACHE_LINE))
        words = [planes, rows, inner, vectors, out.address, out.across, out.tile_stride, *a]
        words += [b.address, b.across, b.tile_stride, requests]
        words += [x for at, size in spans for x in (at, size // max(1, tiles * requests))]
        return compiled(planes_kernel, self.memory.dtype.type, start), PlanesArguments(*words)
