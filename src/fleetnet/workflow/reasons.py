"""The largest contributions to each prediction, as columns of a table."""

from typing import Any

import numpy as np

from fleetnet.engine import Array
from fleetnet.model.explanations import Explanation


def reason_columns(explanation: Explanation, count: int, suffixes: list[str]) -> dict[str, Any]:
    """`suffixes` tell several outputs apart. Each output's contributions add up to its answer."""
    values = explanation.contributions
    names = explanation.columns or [f"pixel {y} {x}" for y, x in np.ndindex(values.shape[1:3])]
    values = values.reshape(len(values), len(names), len(suffixes))
    bases = np.broadcast_to(np.reshape(explanation.base, (-1, len(suffixes))), values[:, 0].shape)
    columns: dict[str, Any] = {}
    if explanation.labels is not None:  # the class whose log-odds these are
        columns["reason_for"] = explanation.labels.astype(str)
    for output, suffix in enumerate(suffixes):
        own, rows = values[..., output], np.arange(len(values))
        order = np.argsort(-abs(own), axis=1, kind="stable")
        for rank, places in enumerate(order.T[:count], 1):
            columns[f"reason{suffix}_{rank}"] = np.array(names, object)[places]
            columns[f"contribution{suffix}_{rank}"] = _short(own[rows, places])
        rest = np.take_along_axis(own, order[:, count:], axis=1).sum(axis=1)
        columns[f"contribution{suffix}_rest"] = _short(rest)
        columns[f"contribution{suffix}_base"] = bases[:, output]
    return columns


def _short(values: Array) -> Array:
    """Digits beyond those of the networks' own arithmetic would only be noise."""
    return values.astype(np.float32)
