"""Records a convolution, and its gradients. See `Convolution`."""

from dataclasses import replace

from fleetnet.engine.arrays import Array, Shape
from fleetnet.engine.operations import Convolution
from fleetnet.engine.plan import Plan


def convolve(
    plan: Plan,
    images: Array,
    filters: Array,
    bias: Array,
    sides: Shape,
    stride: int,
    margins: tuple[int, int],
) -> Convolution:
    """The operation, whose `out` has these `sides`."""
    out = plan.array((len(images), *sides, filters.shape[-1]))
    plan.operations.append(op := Convolution(out, images, filters, bias, stride, margins))
    return op


def gradient_at_images(plan: Plan, op: Convolution, gradient: Array) -> Array:
    images = plan.array(op.images.shape)
    plan.operations.append(replace(op, out=gradient, images=images, bias=None, computes="images"))
    return images


def gradient_at_filters(plan: Plan, op: Convolution, gradient: Array) -> Array:
    """As a matrix, with a column for each filter."""
    matrix = plan.array((op.filters[..., 0].size, op.filters.shape[-1]))
    filters = matrix.reshape(op.filters.shape)
    plan.operations.append(
        replace(op, out=gradient, filters=filters, bias=None, computes="filters")
    )
    return matrix
