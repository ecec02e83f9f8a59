"""Runs a plan over rows, a batch at a time. A short last batch gets a plan of its own."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from fleetnet.engine import Array, Executor, Plan, Precision, Stream, build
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
        precision: Precision = "full",
    ) -> None:
        self.seeds = seeds = np.zeros(-(-rows // batch_size), np.int64)

        def planned(span: Span) -> Plan:
            plan = Plan(dtype, span.of_steps(seeds), precision=precision)
            plan_batch(plan, span)
            return plan

        def plan_and_run(span: Span) -> None:
            build(planned(span), *backend).run(0, span.steps)

        plans = {span: planned(span) for span in spans(rows, batch_size)}
        self.is_random = any(plan.is_random for plan in plans.values())
        traffic = sum(plan.temporary_bytes * span.steps for span, plan in plans.items())
        # Where planning is nothing beside a pass, the two programs take turns in memory.
        take_turns = len(plans) > 1 and traffic >= _TRAFFIC_TO_PLAN_AGAIN
        self._passes = [
            partial(plan_and_run, span)
            if take_turns
            else partial(build(plan, *backend).run, 0, span.steps)
            for span, plan in plans.items()
        ]

    def run(self, *entropy: int) -> None:
        """`entropy` decides every random number that the plans draw."""
        stop_if_cancelled()
        if self.is_random:
            self.seeds[:] = np.random.default_rng(entropy).integers(2**62, size=len(self.seeds))
        for run in self._passes:
            run()
