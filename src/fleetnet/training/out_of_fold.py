"""What a model's networks predict for the rows that they did not train on."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from fleetnet.data.dataset import Dataset
from fleetnet.engine import Array
from fleetnet.model.member import Member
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
    totals = np.zeros((len(source.y), member.task.outputs))
    counts = np.zeros(len(totals))
    for network, examples in zip(member.networks, held_out, strict=True):
        with muted():
            alone = replace(member, networks=[network])
            totals[examples.rows] += alone.predictor(examples.compact().X, threads)
        counts[examples.rows] += 1
    rows = np.flatnonzero(counts)
    return OutOfFold(source.subset(rows), totals[rows] / counts[rows, None])
