"""Winograd's convolution. A block of tiles stays in the cache from one transform to the other.

Transformed tiles are held as planes: a matrix for each point, with a row for each tile.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from math import prod
from typing import Self

from fleetnet.engine.arrays import CACHE_LINE, Array, Shape
from fleetnet.engine.compiled.cache import compiled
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
from fleetnet.engine.operations import Convolution, Operands

_BLOCK_TILES, _GRADIENT_BLOCK_TILES = 48, 64
_PREFETCH = 7
_CHANNEL_GRANULE = 16
"""Threads share out channels by this many, which fill a vector of any processor."""


def points(tiling: Tiling) -> tuple[int, int]:
    (down, high), (across, wide) = tiling
    return down + high - 1, across + wide - 1


def tile_grid(tiling: Tiling, images: Array) -> tuple[int, int]:
    """How many tiles cover an image, down and across."""
    return -(-images.shape[1] // tiling[0][0]), -(-images.shape[2] // tiling[1][0])


def plane_layout(rows: int, row_bytes: int) -> tuple[int, int]:
    """The bytes of a row and of a plane. An odd number of lines spreads over the cache's sets."""
    pitch = -(-row_bytes // VECTOR_BYTES) * VECTOR_BYTES
    pitch += CACHE_LINE * (pitch % (4 * CACHE_LINE) == 0)
    return pitch, (-(-rows * pitch // CACHE_LINE) | 1) * CACHE_LINE


@dataclass(eq=False)
class TransformFilters:
    """`planes` is shaped (points down, points across, channels, filters). It is cut by channels."""

    planes: Array
    filters: Array
    tiling: Tiling

    @property
    def shape(self) -> Shape:
        return self.filters.shape[2:]

    @property
    def reads(self) -> Operands:
        return (self.filters,)

    @property
    def writes(self) -> Operands:
        return (self.planes,)

    def rows(self, part: slice) -> Self:
        return replace(self, planes=self.planes[:, :, part], filters=self.filters[:, :, part])

    def calls(self, memory: Memory) -> Iterator[Lowered]:
        source, target = _as_planes(memory, self.filters), _as_planes(memory, self.planes)
        yield _transform(
            memory, "filters", self.tiling, self.shape[0], self.shape[1], source, target
        )


@dataclass(eq=False)
class Winograd:
    """`out`, from `images` and the `planes` of `TransformFilters`."""

    out: Array
    images: Array
    planes: Array
    bias: Array | None
    margins: tuple[int, int]
    tiling: Tiling

    @property
    def shape(self) -> Shape:
        return self.out.shape

    @property
    def reads(self) -> Operands:
        return (self.images, self.planes, *([] if self.bias is None else [self.bias]))

    @property
    def writes(self) -> Operands:
        return (self.out,)

    def rows(self, part: slice) -> Self:
        return replace(self, out=self.out[part], images=self.images[part])

    def calls(self, memory: Memory) -> Iterator[Lowered]:
        tiling, (*_, channels, filters) = self.tiling, self.planes.shape
        grid, count = tile_grid(tiling, self.out), prod(points(tiling))
        edges = _block_edges(len(self.out) * prod(grid), _BLOCK_TILES)
        layouts = [plane_layout(_BLOCK_TILES, n * self.out.itemsize) for n in (channels, filters)]
        size = max(plane for _, plane in layouts)
        # Each product overwrites the plane that the one before has read, which halves the room.
        room = memory.scratch("tiles", (count + 1) * size)
        inputs, sums = (
            Planes(at, pitch, points(tiling)[1] * size, size)
            for at, (pitch, _) in zip((room + size, room), layouts, strict=True)
        )
        weights, bias = _as_planes(memory, self.planes), memory.row_or_zeros(self.bias, filters)
        source = _windows(
            memory, self.images, grid, self.margins, memory.row_or_zeros(None, channels)
        )
        target = _windows(memory, self.out, grid, (0, 0), memory.scratch("spare", sums.tile_stride))
        zeros = memory.row_or_zeros(None, filters)
        for first, stop in pairwise(edges):
            tiles = stop - first
            soon = [
                (weights.address + weights.across, count * weights.across),
                _stretch(source, tiling, stop, stop + tiles),
                _stretch(target, tiling, first, stop),
            ]
            yield _transform(
                memory, "inputs", tiling, tiles, channels, source._replace(first=first), inputs
            )
            a = inputs.address, size, inputs.tile_stride, self.out.itemsize
            yield _multiply(
                memory, (count, tiles, channels, filters), zeros, sums, a, weights, soon
            )
            yield _transform(
                memory, "outputs", tiling, tiles, filters, sums, target._replace(first=first), bias
            )


@dataclass(eq=False, kw_only=True)
class WinogradFilterGradient(Convolution):
    """Sums the products of transformed inputs and gradients, and transforms that sum back.

    Transforming the inputs again costs less than reading them back from memory. It is cut by
    channels.
    """

    tiling: Tiling

    @property
    def shape(self) -> Shape:
        return max(1, self.filters.shape[2] // _CHANNEL_GRANULE), self.filters.shape[3]

    def rows(self, part: slice) -> Self:
        stop = None if part.stop == self.shape[0] else part.stop * _CHANNEL_GRANULE
        part = slice(part.start * _CHANNEL_GRANULE, stop)
        return replace(self, images=self.images[..., part], filters=self.filters[:, :, part])

    def calls(self, memory: Memory) -> Iterator[Lowered]:
        tiling, (*_, channels, filters) = self.tiling, self.filters.shape
        grid, count = tile_grid(tiling, self.out), prod(points(tiling))

        def planes(name: str, rows: int, columns: int) -> Planes:
            pitch, size = plane_layout(rows, columns * self.out.itemsize)
            return Planes(memory.scratch(name, count * size), pitch, points(tiling)[1] * size, size)

        inputs = planes("tiles", _GRADIENT_BLOCK_TILES, channels)
        gradients = planes("gradients", _GRADIENT_BLOCK_TILES, filters)
        sums, zeros = (
            planes("sums", channels, filters),
            memory.row_or_zeros(None, max(channels, filters)),
        )
        source = _windows(memory, self.images, grid, self.margins, zeros)
        given = _windows(memory, self.out, grid, (0, 0), zeros)
        for first, stop in pairwise(
            _block_edges(len(self.out) * prod(grid), _GRADIENT_BLOCK_TILES, 1)
        ):
            tiles = stop - first
            soon = [
                (sums.address + sums.across, count * sums.across),
                *(_stretch(windows, tiling, stop, stop + tiles) for windows in (source, given)),
            ]
            yield _transform(
                memory, "inputs", tiling, tiles, channels, source._replace(first=first), inputs
            )
            yield _transform(
                memory,
                "output gradient",
                tiling,
                tiles,
                filters,
                given._replace(first=first),
                gradients,
            )
            a = inputs.address, inputs.across, self.out.itemsize, inputs.tile_stride
            sizes = count, channels, tiles, filters
            yield _multiply(memory, sizes, 0 if first else zeros, sums, a, gradients, soon)
        target = _as_planes(memory, self.filters)
        yield _transform(memory, "filter gradient", tiling, channels, filters, sums, target)


def _block_edges(tiles: int, most: int, granule: int = 6) -> list[int]:
    return even_edges(tiles, -(-tiles // most), granule)


def _as_planes(memory: Memory, array: Array) -> Planes:
    return Planes(memory.rows(array), array.strides[2], array.strides[0], array.strides[1])


def _windows(
    memory: Memory, images: Array, grid: tuple[int, int], margins: tuple[int, int], spare: int
) -> Windows:
    strides, sides = images.strides[:3], images.shape[1:3]
    return Windows._make((0, memory.rows(images), *strides, *sides, *margins, *grid, spare))


def _stretch(w: Windows, tiling: Tiling, first: int, stop: int) -> tuple[int, int]:
    """The address and the size of roughly the memory that these tiles are the first to touch."""

    def start(tile: int) -> int:
        image, line = divmod(-(-tile // w.tiles_across), w.tiles_down)
        return int(w.address + image * w.image_stride + line * tiling[0][0] * w.down)

    return start(first), start(stop) - start(first)


def _transform(
    memory: Memory,
    stage: Stage,
    tiling: Tiling,
    tiles: int,
    channels: int,
    source: Planes | Windows,
    target: Planes | Windows,
    bias: int = 0,
) -> Lowered:
    channel_bytes = channels * memory.dtype.itemsize
    require(channel_bytes >= VECTOR_BYTES, "the channels do not fill a vector")
    kernel = compiled(transform_kernel, memory.dtype.type, stage, tiling)
    return kernel, (tiles, channel_bytes, bias, *source, *target)


def _multiply(
    memory: Memory,
    sizes: tuple[int, int, int, int],
    start: int,
    out: Planes,
    a: tuple[int, int, int, int],
    b: Planes,
    soon: Sequence[tuple[int, int]],
) -> Lowered:
    """`sizes` counts the planes, and each one's rows, terms and columns."""
    planes, rows, inner, columns = sizes
    vectors = -(-columns * memory.dtype.itemsize // VECTOR_BYTES)
    tiles = planes * count_tiles(rows, vectors)
    words = [planes, rows, inner, vectors, start, out.address, out.across, out.tile_stride]
    words += [*a, b.address, b.across, b.tile_stride]
    words += [
        word
        for i, (at, size) in enumerate(soon)
        for word in (at, -(-size // tiles) * (_PREFETCH >> i & 1))
    ]
    return compiled(planes_kernel, memory.dtype.type), PlanesArguments(*words)
