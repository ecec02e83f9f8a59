"""What the algorithms share: how threads divide a convolution, and its transposed filters."""

from collections.abc import Generator
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from fleetnet.engine.arrays import CACHE_LINE, Array, Shape
from fleetnet.engine.compiled.cache import compiled
from fleetnet.engine.compiled.kernels.transpose import TransposeArguments, transpose_kernel
from fleetnet.engine.compiled.memory import Lowered, Memory
from fleetnet.engine.compiled.processor import VECTOR_BYTES
from fleetnet.engine.operations import Convolution

_GRANULE = 16
"""Threads share out channels by this many, which fill a vector of any processor."""


@dataclass(eq=False, kw_only=True)
class Algorithm(Convolution):
    """A `Routine` for a convolution. Each thread prepares the filters that it uses for itself."""

    by_channels: bool
    """Whether it is cut by the channels of its result, and not by images."""

    @property
    def shape(self) -> Shape:
        channels = self.filters.shape[3 if self.computes == "out" else 2]
        return max(1, channels // _GRANULE) if self.by_channels else len(self.out), 1

    def rows(self, part: slice) -> Self:
        if not self.by_channels:
            return replace(self, out=self.out[part], images=self.images[part])
        stop = None if part.stop == self.shape[0] else part.stop * _GRANULE
        part = slice(part.start * _GRANULE, stop)
        if self.computes != "out":
            return replace(self, images=self.images[..., part], filters=self.filters[:, :, part])
        bias = None if self.bias is None else self.bias[part]
        return replace(self, out=self.out[..., part], filters=self.filters[..., part], bias=bias)

    @property
    def source(self) -> Array:
        """The images that are read, unless it computes the filters."""
        return self.images if self.computes == "out" else self.out

    def applied_filters(self, memory: Memory) -> Generator[Lowered, None, Array]:
        """The filters with a row for each channel of the source, and any calls that make them."""
        if self.computes == "out":
            return self.filters
        (*window, channels, count), lanes = self.filters.shape, VECTOR_BYTES // self.out.itemsize
        pitch = row_pitch(channels * self.out.itemsize) // self.out.itemsize
        room = memory.room("transposed", (*window, -(-count // lanes) * lanes, pitch))
        for tap in np.ndindex(*window):
            source, out = self.filters[tap], room[tap]
            addresses = memory.rows(source), source.strides[0], memory.at(out), out.strides[0]
            kernel = compiled(transpose_kernel, memory.dtype.type)
            yield kernel, TransposeArguments(channels, count, *addresses)
        return room[:, :, :count, :channels]


def row_pitch(row_bytes: int) -> int:
    """Whole vectors. Rows a large power of two apart would crowd into a few sets of the cache."""
    pitch = -(-row_bytes // VECTOR_BYTES) * VECTOR_BYTES
    return pitch + CACHE_LINE * (pitch % (4 * CACHE_LINE) == 0)
