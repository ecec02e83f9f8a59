"""How a member's outputs change with its inputs."""

from math import prod
from typing import Any

import numpy as np

from fleetnet.data.arrays import is_sparse, require_finite
from fleetnet.engine import Array, Plan, add_scaled, copy
from fleetnet.engine.batches import Backend, Batches, Span
from fleetnet.errors import InputError
from fleetnet.memory import require_memory
from fleetnet.model.member import Member


def input_gradients(member: Member, X: Any, threads: int) -> Array:
    """Shaped (rows, outputs, inputs), for the mean of its networks, in the user's units."""
    if member.inputs.encoder is not None:
        raise InputError(
            "This model reads a table's categories, dates and gaps, which have no gradient. "
            "Train on an array of numbers, without an `encoding=`, or use permutation importance."
        )
    matrix = member.inputs.matrix(X)
    require_finite(matrix)
    gradients = _gradients(member, matrix, threads)
    for order in member.mirrors:  # a mirror undoes itself
        gradients += _gradients(member, matrix[:, order], threads)[..., order]
    return gradients / (1 + len(member.mirrors))


def _gradients(member: Member, matrix: Any, threads: int) -> Array:
    inputs, networks, outputs = member.inputs, member.networks, member.task.outputs
    width, dtype = prod(inputs.shape), networks[0].dtype
    rows = matrix.shape[0]
    require_memory(3 * 8 * rows * (outputs + 1) * width, "The gradients", "give fewer rows at once")
    matrix = matrix.toarray() if is_sparse(matrix) else matrix
    # Each run takes one output back to the inputs.
    chosen, slopes = np.zeros(outputs, dtype), np.empty((rows, width), dtype)

    def plan_batch(plan: Plan, span: Span) -> None:
        x = inputs.gather(plan, matrix, span.of_rows(np.arange(rows)))
        mean: Any = 0.0
        for network in networks:
            passes = network.forward(plan, x, training=False)
            dy = plan.map(copy, chosen, out=plan.array((span.rows, outputs)))
            dx = plan.reshape(network.input_gradient(plan, passes, dy), (span.rows, width))
            mean = plan.map(add_scaled, mean, 1 / len(networks), dx)
        plan.map(copy, mean, out=span.of_rows(slopes))

    batches = Batches(rows, networks[0].piece_size, plan_batch, dtype, Backend(threads=threads))
    gradients = np.empty((rows, outputs, width))
    for output in range(outputs):
        chosen[:] = np.arange(outputs) == output
        batches.run()
        gradients[:, output] = slopes
    if inputs.scaling is not None:
        gradients /= inputs.scaling.spread
    gradients *= inputs.unit_of(matrix)
    if (scaling := getattr(member.task, "scaling", None)) is not None:
        gradients *= scaling.spread[:, None]
    return gradients
