"""A schedule as a table of kernel calls, and the threads that run it."""

import math
from array import array
from threading import Thread
from typing import Any

import numpy as np

from fleetnet.engine.arrays import address, allocate
from fleetnet.engine.compiled.cache import compiled
from fleetnet.engine.compiled.lowering import Lowering
from fleetnet.engine.compiled.runner import Burst, Call, runner_kernel
from fleetnet.engine.compiled.work_sharing import Assignment
from fleetnet.threads import keep_off_this_core

_RELEASED = 2**62


class CallTable:
    def __init__(self, assignments: list[Assignment], dtype: np.dtype[Any]) -> None:
        self._lanes = {lane: Lowering(dtype) for lane in {each.lane for each in assignments}}
        calls, arguments = [], array("q")
        for each in assignments:
            for i, (kernel, words) in enumerate(self._lanes[each.lane].lower(each.operation)):
                calls.append(
                    Call(kernel.address, 8 * len(arguments), each.lane, each.waits and i == 0)
                )
                arguments.extend(words)
        self.steps = min((lane.steps for lane in self._lanes.values()), default=math.inf)
        self._arguments = np.array(arguments, np.int64)
        self._rows = np.array(calls, np.int64).reshape(-1, len(Call._fields))
        self._rows[:, 1] += address(self._arguments)
        self._arrivals = allocate((1,), np.int64)
        top = address(self._rows)
        run = np.array(Burst(0, 0, 1, top, top + self._rows.nbytes, address(self._arrivals)))
        self._run, self._run_address = run.data, address(run)
        self._runner = compiled(runner_kernel).ctypes

    def run(self, start: int, stop: int, workers: int) -> None:
        """Any number of workers can run the lanes of one table, with the same result."""
        self._run[0], self._run[1], self._run[2] = start, stop, workers
        if workers == 1:
            self._runner(self._run_address, 0)
        else:
            self._run_together(workers)

    def _run_together(self, workers: int) -> None:
        """Threads last for one burst only, so a forked child inherits nothing half alive."""
        self._arrivals[0] = 0
        arguments = [(self._run_address, worker) for worker in range(1, workers)]
        helpers = [Thread(target=self._runner, args=each) for each in arguments]
        try:
            for helper in helpers:
                helper.start()
            keep_off_this_core(helpers)
            self._runner(self._run_address, 0)
        finally:
            # Opens every barrier, in case this thread was interrupted before it could take part.
            self._arrivals[0] = _RELEASED
            for helper in helpers:
                if helper.ident is not None:
                    helper.join()
