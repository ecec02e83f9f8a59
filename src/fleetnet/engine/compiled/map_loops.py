"""The loops that run a `Map`. They follow from shapes and strides, which many operations share."""

from functools import lru_cache
from math import prod
from typing import NamedTuple

from fleetnet.engine.arrays import Shape
from fleetnet.engine.compiled.kernels.map import AXES
from fleetnet.engine.compiled.memory import require
from fleetnet.engine.formulas import Extent


class Loops(NamedTuple):
    lengths: Shape
    strides: tuple[Shape, ...]
    """Each operand's, along every loop but the innermost."""
    extents: tuple[Extent, ...]


@lru_cache(maxsize=1024)
def map_loops(
    shape: Shape,
    views: tuple[tuple[Shape, Shape], ...],
    whole_outputs: int,
    reduces: bool,
    itemsize: int,
) -> Loops:
    """`views` has each operand's shape and strides. So many at its end must not repeat rows."""
    extents, strides = tuple(_extent(*view, shape) for view in views), []
    for (own, steps), extent in zip(views, extents, strict=True):
        is_contiguous = extent != "element" or own[-1] == 1 or steps[-1] == itemsize
        require(is_contiguous, "an array's last axis is not contiguous")
        along = [0 if n == 1 else step for n, step in zip(own, steps, strict=True)]
        along = [0] * (len(shape) - len(own)) + along
        strides.append([*along[:-1], itemsize if extent == "element" else 0])
    for own, _ in views[len(views) - whole_outputs :]:
        require(prod(own[:-1]) == prod(shape[:-1]), "an output is too small")
    lengths = _merge_axes(shape, strides, reduces)
    require(len(lengths) <= AXES, f"a formula can run over at most {AXES} axes")
    near = len(lengths) == 1 or all(abs(along[-2]) < 2**28 for along in strides)
    require(near or not reduces, "rows are too far apart for 32-bit indices")
    missing = AXES - len(lengths)
    outer = tuple((*[0] * missing, *along[:-1]) for along in strides)
    return Loops((*[1] * missing, *lengths), outer, extents)


def _extent(own: Shape, strides: Shape, shape: Shape) -> Extent:
    if not own:
        return "scalar"
    return "row" if strides[-1] == 0 or own[-1] < shape[-1] else "element"


def _merge_axes(shape: Shape, strides: list[list[int]], reduces: bool) -> list[int]:
    """Joins neighbouring axes that every operand steps through evenly, to lengthen loops."""
    lengths = list(shape)
    for axis in reversed(range(len(lengths) - 1)):
        joins_rows = reduces and axis == len(lengths) - 2
        even = all(along[axis] == along[axis + 1] * lengths[axis + 1] for along in strides)
        if lengths[axis] == 1 or (even and not joins_rows):
            lengths[axis : axis + 2] = [lengths[axis] * lengths[axis + 1]]
            for along in strides:
                del along[axis]
    return lengths
