"""The kernel of Winograd's products: one small product for each plane, all of them in the cache."""

from typing import Any, Literal, NamedTuple

import numpy as np

from fleetnet.engine.compiled.cache import Kernel
from fleetnet.engine.compiled.kernels.tiles import Panel, Tiler, even_tiles, panels
from fleetnet.engine.compiled.processor import prefetch_line
from fleetnet.engine.compiled.staging import (
    Int,
    Value,
    Variable,
    constant,
    in_register,
    loop,
    progression,
    staged,
    unpack,
)


class PlanesArguments(NamedTuple):
    """The rows of `b` and `out` are contiguous, and filled up to whole vectors."""

    planes: Int
    rows: Int
    inner: Int
    vectors: Int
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
    # Each tile asks for three stretches of memory that are needed soon, each so many times.
    requests: Int
    first: Int
    first_step: Int
    second: Int
    second_step: Int
    third: Int
    third_step: Int


def planes_kernel(real: type, start: Literal["zeros", "out"]) -> Kernel:
    def kernel(arguments: int, step: int) -> None:
        _multiply(real, start, unpack(arguments, PlanesArguments))

    return kernel


@staged
def _multiply(dtype: np.dtype[Any], start: str, p: PlanesArguments) -> None:
    stretches = [(Variable(at), step) for at, step in zip(p[-6::2], p[-5::2], strict=True)]
    for plane in loop(0, p.planes):
        a, b = p.a + plane * p.a_plane_stride, p.b + plane * p.b_plane_stride
        for offset, vectors in panels(p.vectors):
            first_row = None if start == "zeros" else constant(0)
            tiler = Tiler(dtype, Panel(b + offset, p.b_inner_stride, 0, first_row, None), vectors)
            out = p.out + plane * p.out_plane_stride + offset
            for rows in even_tiles(p.rows, vectors):
                for _ in loop(0, p.requests):
                    for address, step in stretches:
                        prefetch_line(address.value)
                        address.value += step
                a_rows = progression(a + rows[0] * p.a_row_stride, p.a_row_stride, len(rows))
                terms = ((k, _moved(a_rows, k * p.a_inner_stride)) for k in loop(0, p.inner))
                out_rows = progression(
                    out + rows[0] * p.out_row_stride, p.out_row_stride, len(rows)
                )
                tiler.tile(out_rows, terms)


def _moved(addresses: list[Value], offset: Value) -> list[Value]:
    """All share one index, where LLVM would step each of them on."""
    index = in_register(offset)
    return [address + index for address in addresses]
