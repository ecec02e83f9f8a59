"""The kernel that transposes a matrix, a square of vectors at a time."""

from typing import Any, NamedTuple

import numpy as np

from fleetnet.engine.compiled.cache import Kernel
from fleetnet.engine.compiled.simd import Simd
from fleetnet.engine.compiled.staging import Int, loop, smaller, staged, unpack


class TransposeArguments(NamedTuple):
    """Whole squares are written, so `out` needs room to round up its rows and its columns."""

    rows: Int
    columns: Int
    source: Int
    source_stride: Int
    out: Int
    out_stride: Int


def transpose_kernel(real: type) -> Kernel:
    def kernel(arguments: int, step: int) -> None:
        _staged_transpose(real, unpack(arguments, TransposeArguments))

    return kernel


def transpose(dtype: np.dtype[Any], p: TransposeArguments) -> None:
    simd = Simd(dtype)
    for top in loop(0, p.rows, simd.lanes):
        rows = [
            p.source + smaller(top + i, p.rows - 1) * p.source_stride for i in range(simd.lanes)
        ]
        for left in loop(0, p.columns, simd.lanes):
            square = simd.load_transposed([row + left * simd.itemsize for row in rows])
            for i, row in enumerate(square):
                simd.store(p.out + (left + i) * p.out_stride + top * simd.itemsize, row)


_staged_transpose = staged(transpose)
