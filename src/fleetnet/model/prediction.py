"""Runs trained networks forward, in bounded memory, from any number of threads."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from itertools import groupby
from math import prod
from typing import Any

import numpy as np

from fleetnet.data.arrays import is_sparse, require_finite
from fleetnet.engine import Array, Plan, Values, add_scaled, build, copy, row_sum
from fleetnet.engine.batches import Span
from fleetnet.errors import InputError
from fleetnet.model.inputs import Inputs
from fleetnet.model.network import Network
from fleetnet.model.sharing import forward_shared
from fleetnet.model.tabulation import Tabulated, TabulatedPasses
from fleetnet.threads import checked_threads, map_on_threads

_BLOCK_ELEMENTS = 1 << 17
"""The inputs and outputs of one block: enough to hide Python's share, and still in the cache."""
_MOST_PIECES = 8
_WORK_PER_THREAD = 20_000_000
"""The multiply-adds that repay starting a thread."""


class Predictor:
    """The mean output of some networks, which may differ in their layers."""

    def __init__(
        self,
        networks: Sequence[Network],
        inputs: Inputs,
        mirrors: Sequence[Array] = (),
        shares: Sequence[Array | float] = (),
        tabulates: bool = False,
    ) -> None:
        """`mirrors` are other orders of a row's values, whose outputs join the mean.

        `shares` weigh the networks, each with one factor, or with one for each output.
        Weights are read afresh at every call, unless it `tabulates` those of embeddings. Then it
        notices only assignments to a network's `weights`.
        """
        self.networks, self.inputs, self._mirrors = networks, inputs, mirrors
        self.width = prod(networks[0].shapes[-1])
        self.shares = shares or [1 / len(networks)] * len(networks)
        self._piece = min(network.piece_size for network in networks)
        fitting = _BLOCK_ELEMENTS // (self._piece * (prod(inputs.shape) + self.width))
        self._block = self._piece * min(max(fitting, 1), _MOST_PIECES)
        self._work = sum(tensor.values.size for network in networks for tensor in network.tensors)
        # Planning takes longer than thousands of rows do, so programs are kept between calls.
        self._idle: dict[tuple[int, Any], list[_Forward]] = defaultdict(list)
        self.tabulated: dict[Network, Tabulated] = {}
        if tabulates:
            self._tabulate(networks)

    def _tabulate(self, networks: Iterable[Network]) -> None:
        forms = {network: Tabulated.of(network, len(self.networks)) for network in networks}
        self.tabulated = {network: form for network, form in forms.items() if form}
        self._idle = defaultdict(list)
        self._revisions = [network.revision for network in self.tabulated]

    def __call__(
        self, matrix: Any, threads: int | None = None, finish: Callable[[Array], Array] = copy
    ) -> Array:
        """`finish` turns each block of outputs into answers, so that only those are kept."""
        rows = matrix.shape[0]
        outliers: list[bool] = []
        if self.tabulated and self._revisions != [network.revision for network in self.tabulated]:
            self._tabulate(self.tabulated)
        try:
            if is_sparse(matrix):
                if rows * matrix.shape[1] > _BLOCK_ELEMENTS and not self._mirrors:
                    return self._in_blocks(matrix, threads, finish, self._sparse, 16 * self._block)
                matrix = matrix.toarray()
            if rows <= self._block:
                answers = finish(self._dense(matrix, outliers))
            else:
                dense = partial(self._dense, outliers=outliers)
                answers = self._in_blocks(matrix, threads, finish, dense, self._block)
        except FloatingPointError:
            require_finite(matrix)
            raise InputError(
                f"The outputs overflow {self.networks[0].dtype}: X holds values too large "
                "for this model. Scale X as the training rows were."
            ) from None
        if outliers:
            require_finite(matrix)
            self.inputs.notify_of_outliers(matrix)
        return answers

    def _dense(self, block: Array, outliers: list[bool]) -> Array:
        rows = len(block)
        size = 1 << (rows - 1).bit_length()
        capacity = size if size < self._piece else self._block
        idle = self._idle[capacity, block.dtype]
        try:
            forward = idle.pop()
        except IndexError:
            # Spare rows repeat a real one, because zeros might overflow once they are scaled.
            staging = np.repeat(block[:1], capacity, axis=0)
            forward = _Forward(self, staging, min(capacity, self._piece))
        forward.matrix[:rows] = block
        outputs = forward(rows, outliers)
        if self._mirrors:
            for order in self._mirrors:
                forward.matrix[:rows] = block[:, order]
                outputs += forward(rows, outliers)
            outputs /= 1 + len(self._mirrors)
        idle.append(forward)
        return outputs

    def _sparse(self, block: Any) -> Array:
        rows = block.shape[0]
        require_finite(block)
        return _Forward(self, block, min(rows, self._piece))(rows, [])

    def _in_blocks(
        self,
        matrix: Any,
        threads: int | None,
        finish: Callable[[Array], Array],
        forward: Callable[[Any], Array],
        size: int,
    ) -> Array:
        rows, like = matrix.shape[0], finish(np.ones((1, self.width), self.networks[0].dtype))
        answers = np.empty((rows, *like.shape[1:]), like.dtype)
        workers = max(1, min(checked_threads(threads), rows * self._work // _WORK_PER_THREAD))
        size = min(size, -(-rows // (workers * self._piece)) * self._piece)

        def answer(start: int) -> None:
            answers[start : start + size] = finish(forward(matrix[start : start + size]))

        map_on_threads(answer, range(0, rows, size), workers)
        return answers


class _Forward:
    """A program for one thread, which passes the first rows of `matrix` forward, by pieces."""

    def __init__(self, owner: Predictor, matrix: Any, piece: int) -> None:
        dtype = owner.networks[0].dtype
        span = Span(0, -(-matrix.shape[0] // piece), 0, piece)
        order = np.minimum(np.arange(span.steps * piece), matrix.shape[0] - 1)
        self.matrix, self._piece = matrix, piece
        bounds = owner.inputs.bounds
        self._usual_row = (
            0 if bounds is None else bounds.mean(axis=0) / owner.inputs.unit_of(matrix)
        )
        self._outputs = np.empty((len(order), owner.width), dtype)
        self._alarms = np.zeros((2, piece), dtype)[..., None]
        """Not zero once a value has overflowed, or an input has been out of bounds."""
        self._faults = self._alarms[0]

        plan = Plan(dtype, whole_sums=True)
        x = owner.inputs.gather(plan, matrix, span.of_rows(order))
        if not is_sparse(matrix):
            flat = plan.reshape(x, (piece, matrix.shape[1]))
            if bounds is not None:
                centre, spread = owner.inputs.scaling or (0, 1)
                limit = float(np.finfo(dtype.name).max)
                bounds = np.clip((bounds - centre) / spread, -limit, limit)
                plan.map(
                    _outliers_in,
                    flat,
                    *map(plan.constant, bounds),
                    self._alarms[1],
                    out=self._alarms[1],
                )
            elif matrix.dtype.kind == "f":
                plan.map(_faults_in, flat, self._faults, out=self._faults)
        mean: Any = 0.0
        for share, y in zip(owner.shares, _outputs_of_each(plan, owner, x), strict=True):
            y = plan.reshape(y, (piece, owner.width))
            if len(owner.shares) == 1 and np.all(share == 1):
                mean = y
            else:
                factor = plan.constant(share) if np.ptp(share) else float(np.max(share))
                mean = plan.map(add_scaled, mean, factor, y)
        outputs = span.of_rows(self._outputs)
        plan.map(_deliver, mean, self._faults, out=[outputs, self._faults])
        self._run = build(plan).run

    def __call__(self, rows: int, outliers: list[bool]) -> Array:
        self._run(0, -(-rows // self._piece))
        if np.count_nonzero(self._alarms):
            if np.count_nonzero(self._faults):
                raise FloatingPointError
            outliers.append(True)
            # Rows that a later call leaves in place must not raise the alarm again.
            self._alarms[...] = 0
            with np.errstate(all="ignore"):
                self.matrix[...] = self._usual_row
        return self._outputs[:rows].copy()


def _outputs_of_each(plan: Plan, owner: Predictor, x: Any) -> Iterator[Array]:
    """Plans the networks one by one. An output must be used before the next is asked for."""
    passes = TabulatedPasses(plan, x)
    for _, group in groupby(owner.networks, lambda network: network.layers):
        alike = list(group)
        if alike[0] in owner.tabulated:
            yield from (passes(owner.tabulated[network]) for network in alike)
        else:
            features, heads = forward_shared(plan, alike, x)
            yield from (head.forward(plan, features, training=False)[-1].y for head in heads)


def _outliers_in(x: Values, low: Values, high: Values, count: Values) -> Values:
    """It counts NaN too."""
    return count + row_sum(np.where((x >= low) & (x <= high), 0.0, 1.0))


def _faults_in(x: Values, faults: Values) -> Values:
    """Stays zero while every value is finite. In the plan, this check reads only the cache."""
    return faults + row_sum(x - x)


def _deliver(y: Values, faults: Values) -> Values:
    return y, _faults_in(y, faults)
