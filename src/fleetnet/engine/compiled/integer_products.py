"""Products of 16-bit integers: where they are faster than float32's, and their calls."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from fleetnet.engine.compiled.cache import compiled
from fleetnet.engine.compiled.kernels import integer_product as kernel
from fleetnet.engine.compiled.kernels.rounding import DEPTH
from fleetnet.engine.compiled.memory import Lowered, Memory
from fleetnet.engine.compiled.processor import HAS_FAST_INT16
from fleetnet.engine.operations import Product

_LEAST_COST = 0.66
"""The time of a product of integers that are already rounded, over that of one of float32."""
_ROWS, _TERMS, _COLUMNS = 5.5, 5.0, 6.0
"""Rounding the right factor costs as much as so many rows of the float32 product. Scaling the sums
costs so many of its terms, and rounding the left factor so many of its columns."""


@dataclass(eq=False)
class IntegerProduct(Product):
    def calls(self, memory: Memory) -> Iterator[Lowered]:
        a, b, out = self.a, self.b, self.out
        assert isinstance(a, np.ndarray)
        memory.require_rows(out)
        blocks = -(-len(a) // kernel.MOST_ROWS)
        arguments = kernel.IntegerArguments(
            rows=len(a),
            inner=len(b),
            columns=out.shape[1],
            block_rows=-(-len(a) // blocks),
            out=memory.with_slack(out),
            out_stride=out.strides[0],
            start=0 if self.accumulate else memory.row_or_zeros(self.bias, out.shape[1]),
            a=memory.with_slack(a),
            a_row_stride=a.strides[0],
            a_inner_stride=a.strides[1],
            b=memory.with_slack(b),
            b_inner_stride=b.strides[0],
            b_column_stride=b.strides[1],
            scratch=memory.scratch("integers", kernel.SCRATCH_BYTES),
        )
        yield compiled(kernel.integer_product_kernel), arguments


def in_integers_if_faster(op: Product) -> Product:
    """It must be decided before a product is cut, or threads would change the bits."""
    matrices = op.a, op.b
    if not (HAS_FAST_INT16 and op.out.dtype == np.float32) or not all(
        isinstance(x, np.ndarray) and x.ndim == 2 and x.itemsize in x.strides for x in matrices
    ):
        return op
    (rows, inner), columns = op.a.shape, op.b.shape[1]
    if _LEAST_COST + _ROWS / rows + _TERMS / min(inner, DEPTH) + _COLUMNS / columns >= 1:
        return op
    return IntegerProduct(op.out, op.a, op.b, op.bias, op.accumulate)
