"""Runs a plan over rows, a batch at a time. A short last batch gets a plan of its own."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from fleetnet.engine import Array, Executor, Plan, Stream, build
from fleetnet.threads import stop_if_cancelled

_TRAFFIC_TO_PLAN_AGAIN = 1 << 35
"""Bytes of temporaries over a pass. So many take about ten seconds."""


class Backend(NamedTuple):
    """What runs the plans."""

    executor: Executor = "compiled"
    threads: int = 1


class Span(NamedTuple):
    """Consecutive batches of one size."""

    first_step: int
    steps: int
    first_row: int
    rows: int

    def of_rows(self, array: Array) -> Stream:
        """Each step's part of an array that has an entry for every row."""
        part = array[self.first_row : self.first_row + self.steps * self.rows]
        return Stream(part.reshape(self.steps, self.rows, *array.shape[1:]))

    def of_steps(self, array: Array) -> Stream:
        return Stream(array[self.first_step : self.first_step + self.steps])


def spans(rows: int, batch_size: int) -> list[Span]:
    whole, rest = divmod(rows, batch_size)
    both = Span(0, whole, 0, batch_size), Span(whole, 1, rows - rest, rest)
    return [span for span in both if span.steps and span.rows]


class Batches:
    """Programs that together visit `rows` rows, once `plan_batch` has said what to do with some."""

    def __init__(
        self,
        rows: int,
        batch_size: int,
        plan_batch: Callable[[Plan, Span], None],
        dtype: Any,
        backend: Backend,
    ) -> None:
        self.seeds = np.zeros(-(-rows // batch_size), np.int64)
        self._spans = spans(rows, batch_size)
        self._plan_batch, self._dtype, self._backend = plan_batch, dtype, backend
        plans = {span: self._plan(span) for span in self._spans}
        self.is_random = any(plan.is_random for plan in plans.values())
        traffic = sum(plan.temporary_bytes * span.steps for span, plan in plans.items())
        # Where planning is nothing beside a pass, the two programs take turns in memory.
        are_kept = len(plans) < 2 or traffic < _TRAFFIC_TO_PLAN_AGAIN
        self._programs = {span: build(plan, *backend) for span, plan in plans.items() if are_kept}

    def run(self, *entropy: int) -> None:
        """`entropy` decides every random number that the plans draw."""
        stop_if_cancelled()
        if self.is_random:
            self.seeds[:] = np.random.default_rng(entropy).integers(2**62, size=len(self.seeds))
        for span in self._spans:
            (self._programs.get(span) or build(self._plan(span), *self._backend)).run(0, span.steps)

    def _plan(self, span: Span) -> Plan:
        plan = Plan(self._dtype, span.of_steps(self.seeds))
        self._plan_batch(plan, span)
        return plan
