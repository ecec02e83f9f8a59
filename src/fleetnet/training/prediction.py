"""Runs trained networks forward, in bounded memory, from any number of threads."""

from collections import defaultdict
from collections.abc import Sequence
from math import prod
from typing import Any

import numpy as np

from fleetnet.engine import Array, Plan, add_scaled, available_cores, copy
from fleetnet.training.batches import Batches, Machine, Span
from fleetnet.training.inputs import Inputs, is_sparse, require_finite
from fleetnet.training.network import Network
from fleetnet.training.passes import piece_size

_FEW_ROWS = 256


class Predictor:
    """The mean output of some networks, after their first `depth` layers."""

    def __init__(self, networks: Sequence[Network], inputs: Inputs, depth: int) -> None:
        self._networks, self._inputs, self._depth = networks, inputs, depth
        self._dtype, self._width = networks[0].dtype, prod(networks[0].shapes[depth])
        self._idle: dict[int, list[tuple[Array, Array, Batches]]] = defaultdict(list)

    def __call__(self, matrix: Any, threads: int | None = None) -> Array:
        require_finite(matrix)
        rows = matrix.shape[0]
        if rows > _FEW_ROWS or is_sparse(matrix):
            outputs, batches = self._plan(matrix, threads or available_cores())
            batches.run()
            return outputs
        # Planning would take longer than a few rows do, so plans are kept, with their own input.
        capacity = 1 << (rows - 1).bit_length()
        try:
            staging, outputs, batches = self._idle[capacity].pop()
        except IndexError:
            staging = np.zeros((capacity, matrix.shape[1]))
            outputs, batches = self._plan(staging, threads=1)
        staging[:rows] = matrix
        batches.run()
        result = outputs[:rows].copy()
        self._idle[capacity].append((staging, outputs, batches))
        return result

    def _plan(self, matrix: Any, threads: int) -> tuple[Array, Batches]:
        rows = matrix.shape[0]
        order, outputs = np.arange(rows), np.empty((rows, self._width), self._dtype)

        def plan_batch(plan: Plan, span: Span) -> None:
            x = self._inputs.gather(plan, matrix, span.of_rows(order))
            mean: Any = 0.0
            for network in self._networks:
                layers = network.layers[: self._depth]
                y = network.forward(plan, x, training=False, layers=layers)[-1].y
                y = plan.reshape(y, (span.rows, self._width))
                mean = plan.map(add_scaled, mean, 1 / len(self._networks), y)
            plan.map(copy, mean, out=span.of_rows(outputs))

        size, machine = piece_size(self._networks[0]), Machine(threads=threads)
        return outputs, Batches(rows, size, plan_batch, self._dtype, machine)
