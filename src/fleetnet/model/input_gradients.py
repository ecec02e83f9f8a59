"""How a model's outputs change with its inputs."""

from collections.abc import Mapping, Sequence
from math import prod
from typing import TYPE_CHECKING, Any

import numpy as np

from fleetnet.data.arrays import is_sparse, require_finite
from fleetnet.data.tasks import Regression
from fleetnet.engine import Array, Plan, add_scaled, copy
from fleetnet.engine.batches import Backend, Batches, Span
from fleetnet.errors import InputError
from fleetnet.memory import require_memory
from fleetnet.model.inputs import Inputs
from fleetnet.model.member import Member
from fleetnet.model.trend import short_of_floor
from fleetnet.notices import muted

if TYPE_CHECKING:  # it imports Arrow, which only a table needs
    from fleetnet.data.columns.encoder import Encoder


def input_gradients(
    members: Sequence[Member], X: Any, matrices: Mapping[Inputs, Any], outputs: Array, threads: int
) -> Array:
    """Shaped (rows, outputs, *input shape), in the user's units. `outputs` are the model's own."""
    task, first = members[0].task, members[0].inputs
    if members[0].exposure is not None:
        raise InputError("A model with an exposure has no gradients: use explain.")
    networks, trends, added = (np.zeros(()) for _ in range(3))
    for inputs, matrix in matrices.items():
        own = [member for member in members if member.inputs is inputs]
        slopes = sum(member.weight * _of_member(member, matrix, threads) for member in own)
        if inputs.encoder is not None:
            slopes, lines = _by_column(inputs.encoder, X, np.asarray(slopes))
            if inputs.trend is not None and (beyond := inputs.trend.beyond(matrix)) is not None:
                share = sum(member.weight for member in own)
                trends, added = trends + share * lines, added + share * beyond
        networks = networks + slopes
    gradients = networks + trends
    if isinstance(task, Regression):
        if task.floor is not None:
            room = (outputs - task.scaled(task.floor)) * (task.scaling or (0, 1))[1]
            # A falling trend stops at this share of the networks' own height above the floor.
            left = short_of_floor(1.0, -np.inf, 0.0)
            is_stopped = -added * left > (1 - left) * room
            gradients = np.where(is_stopped[..., None], left * networks, gradients)
            gradients[room <= 0] = 0
        if task.levels:
            gradients = np.take_along_axis(gradients, outputs.argsort()[..., None], axis=1)
    return gradients if first.encoder else gradients.reshape(*outputs.shape, *first.shape)


def _by_column(encoder: "Encoder", X: Any, slopes: Array) -> tuple[Array, Array]:
    """From slopes along the matrix to those along a table's columns; and those of its trend.

    A gap, and a column that the model leaves out, have a slope of zero.
    """
    schema = encoder.schema
    if others := [column for column in schema.used if column.kind != "number"]:
        raise InputError(
            f"This model reads {others[0].name!r} as a {others[0].kind}, which has no gradient: "
            "use explain, or permutation importance."
        )
    names = [name for name in schema.layout if name != schema.target]
    with muted():
        columns = {reading.column.name: reading.values for reading in schema.read(X)}
    within, beyond = np.zeros((2, *slopes.shape[:2], len(names)))
    for name, _, part in encoder.placed:
        if (scale := encoder.value_scales.get(part.start)) is None:
            continue
        x, (values, places), at = np.asarray(columns[name]), scale.knots, names.index(name)
        steps = np.diff(places) / np.diff(values)
        rise = steps.take(values.searchsorted(x, "right") - 1, mode="clip")
        is_within = (x >= values[0]) & (x <= values[-1])
        within[..., at] = slopes[..., part.start] * (rise * is_within)[:, None]
        if scale.slopes is not None:
            first, last = scale.path[0, [0, -1]]
            sides = np.column_stack([(first < x) & (x < values[0]), (values[-1] < x) & (x < last)])
            beyond[..., at] = sides @ scale.slopes / np.ptp(values)
    return within, beyond


def _of_member(member: Member, matrix: Any, threads: int) -> Array:
    """Shaped (rows, outputs, columns of the matrix), for the mean of its networks."""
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
