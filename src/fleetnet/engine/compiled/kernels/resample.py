"""The kernel of `Resample`: bilinear interpolation, a vector of pixels at a time."""

from typing import Any, NamedTuple

import numpy as np

from fleetnet.engine.compiled.cache import Kernel
from fleetnet.engine.compiled.simd import Simd
from fleetnet.engine.compiled.staging import (
    Int,
    Value,
    call,
    loop,
    select,
    staged,
    unpack,
    when,
)


class ResampleArguments(NamedTuple):
    """Each image and each field of coordinates is contiguous; strides lead to the next."""

    count: Int
    height: Int
    width: Int
    channels: Int
    out: Int
    out_stride: Int
    images: Int
    images_stride: Int
    down: Int
    down_stride: Int
    across: Int
    across_stride: Int


def resample_kernel(real: type) -> Kernel:
    def kernel(arguments: int, step: int) -> None:
        p = unpack(arguments, ResampleArguments)
        for image in range(p.count):
            _resample(real, p, image)

    return kernel


@staged
def _resample(dtype: np.dtype[Any], p: ResampleArguments, n: Int) -> None:
    simd, pixels = Simd(dtype), p.height * p.width
    height, width, channels = map(simd.spread_index, (p.height, p.width, p.channels))
    for pixel in loop(0, pixels, simd.lanes):
        inside, offset = simd.first(pixels - pixel), pixel * simd.itemsize
        top, lower = _split(simd, simd.load(p.down + n * p.down_stride + offset, inside))
        left, further = _split(simd, simd.load(p.across + n * p.across_stride + offset, inside))
        for channel in loop(0, p.channels):
            image = p.images + n * p.images_stride + channel * simd.itemsize
            total = simd.constant(0)
            for row, row_share in ((top, 1 - lower), (top + 1, lower)):
                for column, share in ((left, 1 - further), (left + 1, further)):
                    seen = (row >= 0) & (row < height) & (column >= 0) & (column < width)
                    value = simd.gather(image, (row * width + column) * channels, seen)
                    total += row_share * share * value
            out = p.out + n * p.out_stride + offset * p.channels + channel * simd.itemsize
            with when(p.channels == 1):
                simd.store(out, total, inside)
            with when(p.channels > 1):
                simd.scatter(out, simd.lane_numbers * channels, total, inside)


def _split(simd: Simd, coordinate: Value) -> tuple[Value, Value]:
    """The whole part and the fraction. What is far off, or NaN, becomes merely outside."""
    coordinate = select(call("llvm.fabs", coordinate) < 2.0**30, coordinate, -2)
    whole = call("llvm.floor", coordinate)
    return whole.convert("fptosi", simd.integers), coordinate - whole
