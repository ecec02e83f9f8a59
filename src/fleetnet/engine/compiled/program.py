"""A plan as a table of kernel calls, and the threads that run it."""

import threading
from functools import cache
from time import perf_counter, thread_time
from typing import Any

import numpy as np

from fleetnet.engine.arrays import address, allocate
from fleetnet.engine.compiled.cache import compiled
from fleetnet.engine.compiled.lowering import Lowering
from fleetnet.engine.compiled.rewrites import own_formulas
from fleetnet.engine.compiled.runner import Call, Run, runner_kernel
from fleetnet.engine.compiled.schedule import Schedule
from fleetnet.engine.cores import keep_off_this_core
from fleetnet.engine.plan import Plan

_BURST_SECONDS = 0.1
"""Compiled code hands control back this often, so that Python can act on Ctrl-C."""
_FIRST_BURST_WORK = 500_000_000
_WORK_TO_START_THREADS = 100_000_000
_WORK_PER_CALL = 2000
_RELEASED = 2**62


class CompiledProgram:
    def __init__(self, plan: Plan, threads: int) -> None:
        schedule = Schedule(plan, threads)
        _compile_what_sizes_may_need(plan.dtype)
        self._lowering = Lowering(plan.dtype)
        calls = [self._lowering.lower(task.operation) for task in schedule.tasks]
        self._arguments = np.array([word for _, words in calls for word in words], np.int64)
        table, at = [], address(self._arguments)
        for task, (kernel, words) in zip(schedule.tasks, calls, strict=True):
            table.append(Call(kernel.address, at, task.lane, task.waits))
            at += 8 * len(words)
        self._table = np.array(table, np.int64)
        self._arrivals = allocate((1,), np.int64)
        top = address(self._table)
        run = np.array(Run(0, 0, 1, top, top + self._table.nbytes, address(self._arrivals)))
        self._run, self._run_address = run.data, address(run)
        self._runner = compiled(runner_kernel).ctypes
        self._work = schedule.work + _WORK_PER_CALL * (len(calls) + 1)
        self._burst = max(1, _FIRST_BURST_WORK // self._work)
        self._crew = _Crew(schedule.lanes)

    def run(self, start: int = 0, stop: int = 1) -> None:
        if start < 0 or stop > self._lowering.steps:
            raise IndexError(f"Steps {start} to {stop} run past the end of a stream.")
        if (stop - start) * self._work < _WORK_TO_START_THREADS:
            self._run[0], self._run[1], self._run[2] = start, stop, 1
            self._runner(self._run_address, 0)
            return
        while start < stop:
            steps = min(self._burst, stop - start)
            workers = self._crew.size()
            self._run[0], self._run[1], self._run[2] = start, start + steps, workers
            began = perf_counter()
            self._run_together(workers)
            if steps == self._burst:
                fitting = int(steps * _BURST_SECONDS / (perf_counter() - began))
                self._burst = max(1, min(fitting, 4 * steps))
            start += steps

    def _run_together(self, workers: int) -> None:
        """Threads last for one burst only, so a forked child inherits nothing half alive."""
        busy = [0.0] * workers

        def work(worker: int) -> None:
            before = thread_time()
            self._runner(self._run_address, worker)
            busy[worker] = thread_time() - before

        self._arrivals[0] = 0
        helpers = [threading.Thread(target=work, args=(i,)) for i in range(1, workers)]
        try:
            for helper in helpers:
                helper.start()
            keep_off_this_core(helpers)
            began = perf_counter()
            work(0)
            if helpers:
                self._crew.report(min(filter(None, busy), default=0), perf_counter() - began)
        finally:
            # Opens every barrier, in case this thread was interrupted before it could take part.
            self._arrivals[0] = _RELEASED
            for helper in helpers:
                if helper.ident is not None:
                    helper.join()


@cache
def _compile_what_sizes_may_need(dtype: np.dtype[Any]) -> None:
    """So that a later change of sizes compiles nothing."""
    for operation in own_formulas(dtype):
        Lowering(dtype).lower(operation)


class _Crew:
    """Chooses how many threads to run. When others take the cores, barriers stall: use fewer.

    Any number of threads can run the lanes of one table, with the same result.
    """

    _WINDOW_SECONDS, _FAIR_SHARE = 0.02, 0.7
    _SHORTEST_REST, _LONGEST_REST = 0.1, 3.0

    def __init__(self, lanes: int) -> None:
        self._lanes = self._size = lanes
        self._busy = self._elapsed = self._retry_at = 0.0
        self._rest = self._SHORTEST_REST

    def size(self) -> int:
        if self._size < self._lanes and perf_counter() > self._retry_at:
            self._size = self._lanes
        return self._size

    def report(self, busy: float, elapsed: float) -> None:
        self._busy += busy
        self._elapsed += elapsed
        if self._elapsed < self._WINDOW_SECONDS:
            return
        if self._busy < self._FAIR_SHARE * self._elapsed:
            self._size = max(1, self._size // 2)
            self._retry_at = perf_counter() + self._rest
            self._rest = min(4 * self._rest, self._LONGEST_REST)
        elif self._size == self._lanes:
            self._rest = self._SHORTEST_REST
        self._busy = self._elapsed = 0.0
