"""The kernel of Winograd's products: one small product for each plane, all of them in the cache."""

from typing import Any, NamedTuple

import numpy as np

from fleetnet.engine.arrays import CACHE_LINE
from fleetnet.engine.compiled.cache import Kernel
from fleetnet.engine.compiled.kernels.tiles import Panel, Tiler, even_tiles, panels
from fleetnet.engine.compiled.processor import prefetch_line
from fleetnet.engine.compiled.staging import (
    Int,
    Variable,
    loop,
    repeat_while,
    select,
    staged,
    unpack,
)


class PlanesArguments(NamedTuple):
    """The rows of `b` and `out` are contiguous, and filled up to whole vectors."""

    planes: Int
    rows: Int
    inner: Int
    vectors: Int
    start: Int
    out: Int
    out_plane_stride: Int
    out_row_stride: Int
    a: Int
    a_plane_stride: Int
    a_row_stride: Int
    a_inner_stride: Int
    b: Int
    b_plane_stride: Int
    b_inner_stride: Int
    # Three stretches of memory that are needed soon, and how many bytes of each a tile asks for.
    first: Int
    first_bytes: Int
    second: Int
    second_bytes: Int
    third: Int
    third_bytes: Int


def planes_kernel(real: type) -> Kernel:
    def kernel(arguments: int, step: int) -> None:
        _multiply(real, unpack(arguments, PlanesArguments))

    return kernel


@staged
def _multiply(dtype: np.dtype[Any], p: PlanesArguments) -> None:
    stretches = [
        (Variable(at), Variable(at), size) for at, size in zip(p[-6::2], p[-5::2], strict=True)
    ]
    for plane in loop(0, p.planes):
        out, b = p.out + plane * p.out_plane_stride, p.b + plane * p.b_plane_stride
        for offset, vectors in panels(p.vectors):
            start = select(p.start == 0, 0, p.start + offset)
            tiler = Tiler(
                dtype, Panel(b + offset, p.b_inner_stride, out + offset, start, None), vectors
            )
            for rows in even_tiles(p.rows, vectors):
                for asked, goal, size in stretches:
                    goal.value += size
                    with repeat_while(lambda: asked.value < goal.value):  # noqa: B023
                        prefetch_line(asked.value)
                        asked.value += CACHE_LINE
                a_rows = [p.a + plane * p.a_plane_stride + row * p.a_row_stride for row in rows]
                terms = (
                    (k, [a_row + k * p.a_inner_stride for a_row in a_rows])
                    for k in loop(0, p.inner)
                )
                tiler.tile([row * p.out_row_stride for row in rows], terms)
