"""The compiled executor: runs a plan in bursts, each on the number of threads that suits it."""

from functools import cache
from time import perf_counter
from typing import Any

import numpy as np

from fleetnet.engine.compiled.call_table import CallTable
from fleetnet.engine.compiled.lowering import Lowering
from fleetnet.engine.compiled.rewrites import live_operations, optional_operations
from fleetnet.engine.compiled.thread_tuner import ThreadTuner
from fleetnet.engine.compiled.work_sharing import WorkSharing, work_of
from fleetnet.engine.operations import Convolution, Product
from fleetnet.engine.plan import Plan
from fleetnet.threads import stop_if_cancelled, usable_cores

# Work is counted in multiply-adds.
_WORK_PER_LANE, _LEAST_WORK_PER_LANE = 500_000, 20_000
"""In an average product, this much surely repays a thread's barriers, and this much may."""
_WORK_TO_START_THREADS = 100_000_000
_WORK_PER_CALL = 2000
_WORK_PER_SECOND = 5e10


class CompiledProgram:
    def __init__(self, plan: Plan, threads: int) -> None:
        _compile_what_sizes_may_need(plan.dtype)
        self._plan, self._operations = plan, live_operations(plan)
        work = sum(map(work_of, self._operations))
        self._work = work + _WORK_PER_CALL * (len(self._operations) + 1)
        products = sum(isinstance(x, Product | Convolution) for x in self._operations)
        per_product = work // max(1, products)
        threads = threads if threads == 1 else min(threads, usable_cores())
        first, most = (
            max(1, min(threads, per_product // least))
            for least in (_WORK_PER_LANE, _LEAST_WORK_PER_LANE)
        )
        self._tuner = ThreadTuner(first, max(first, most), self._work / _WORK_PER_SECOND)
        self._first = self._schedule(first)
        self._tables = {first: self._first}

    def run(self, start: int = 0, stop: int = 1) -> None:
        if start < 0 or stop > self._first.steps:
            raise IndexError(f"Steps {start} to {stop} run past the end of a stream.")
        if (stop - start) * self._work < _WORK_TO_START_THREADS:
            self._first.run(start, stop, workers=1)
            return
        while start < stop:
            stop_if_cancelled()
            # Equal bursts, because a last one of a few steps would be timed as slow.
            size, steps = self._tuner.size, (stop - start) // -((start - stop) // self._tuner.steps)
            if size not in self._tables:
                self._tables[size] = self._schedule(size)
            began = perf_counter()
            self._tables[size].run(start, start + steps, size)
            self._tuner.report(steps, perf_counter() - began)
            start += steps

    def _schedule(self, lanes: int) -> CallTable:
        return CallTable(
            WorkSharing(self._plan, self._operations, lanes).assignments, self._plan.dtype
        )


@cache
def _compile_what_sizes_may_need(dtype: np.dtype[Any]) -> None:
    """So that a later change of sizes compiles nothing."""
    for operation in optional_operations(dtype):
        Lowering(dtype).lower(operation)
