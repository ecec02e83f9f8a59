"""What a model's networks predict for the rows that they did not train on."""

from collections.abc import Sequence
from functools import reduce
from typing import NamedTuple

import numpy as np

from fleetnet.data.dataset import Dataset
from fleetnet.data.tasks import Task
from fleetnet.engine import Array
from fleetnet.model.ensemble import rescaling
from fleetnet.model.inputs import Inputs
from fleetnet.model.member import Member
from fleetnet.model.network import Network
from fleetnet.model.prediction import Predictor
from fleetnet.notices import muted


class OutOfFold(NamedTuple):
    data: Dataset
    """The caller's own rows, with any weights, groups and times."""
    outputs: Array
    """A row for each of `data.rows`, on the scale of the model's first member."""


def out_of_fold(
    member: Member, held_out: Sequence[Dataset], source: Dataset, threads: int
) -> OutOfFold:
    """`held_out` has each network's validation examples, which number their rows as `source`."""
    pairs = zip(held_out, member.networks, strict=True)
    rows, outputs = pooled(held_out, [outputs_for(*pair, member.inputs, threads) for pair in pairs])
    return OutOfFold(source.subset(rows), outputs.astype(float))


def outputs_for(examples: Dataset, network: Network, inputs: Inputs, threads: int) -> Array:
    with muted():
        return Predictor([network], inputs)(examples.compact().X, threads)


def pooled(held_out: Sequence[Dataset], outputs: Sequence[Array]) -> tuple[Array, Array]:
    """The rows that some networks held out, and for each the mean of those networks' outputs."""
    totals = np.zeros((len(held_out[0].y), outputs[0].shape[1]), outputs[0].dtype)
    counts = np.zeros((len(totals), 1), totals.dtype)
    for examples, own in zip(held_out, outputs, strict=True):
        totals[examples.rows] += own
        counts[examples.rows] += 1
    rows = np.flatnonzero(counts)
    return rows, totals[rows] / counts[rows]


def weighted_mean(members: Sequence[Member], parts: Sequence[OutOfFold]) -> OutOfFold:
    """From each member's own, over the rows that they all held out."""
    rows = reduce(np.intersect1d, (part.data.rows for part in parts))
    total = sum(
        member.weight
        * rescaled(part.outputs[np.isin(part.data.rows, rows)], member.task, members[0].task)
        for member, part in zip(members, parts, strict=True)
    )
    return OutOfFold(parts[0].data.subset(rows), np.asarray(total, float))


def rescaled(values: Array, own: Task, other: Task) -> Array:
    """Outputs or encoded targets, from the scale of one task to that of another."""
    factor, offset = rescaling(own, other)
    return np.asarray(values * factor + offset, values.dtype)
