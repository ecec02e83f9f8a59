"""The compiled loop that each thread runs: it calls the kernels of a table, step after step."""

from typing import NamedTuple

from llvmlite import ir

from fleetnet.engine.compiled.cache import Kernel
from fleetnet.engine.compiled.processor import (
    FLUSH_SUBNORMALS,
    floating_point_mode,
    pause,
    set_floating_point_mode,
    yield_core,
)
from fleetnet.engine.compiled.staging import INT, Int, Value, builder, pointer, staged, unpack

_SPINS_BEFORE_YIELDING = 2000


class Call(NamedTuple):
    """A row of the table."""

    kernel: Int
    arguments: Int
    lane: Int
    waits: Int  # whether all earlier calls must end, on every thread, before this one


class Burst(NamedTuple):
    start: Int
    stop: Int
    workers: Int
    table: Int
    table_end: Int
    arrivals: Int  # the address of a count of the workers that have reached a barrier


_CALL_BYTES = 8 * len(Call._fields)


def runner_kernel() -> Kernel:
    def kernel(arguments: int, worker: int) -> None:
        run = unpack(arguments, Burst)
        # Moments that decay towards zero would otherwise make late steps many times slower.
        callers_mode = floating_point_mode()
        set_floating_point_mode(callers_mode | FLUSH_SUBNORMALS)
        expected = 0
        for step in range(run.start, run.stop):
            for row in range(run.table, run.table_end, _CALL_BYTES):
                call = unpack(row, Call)
                if call.waits and run.workers > 1:
                    expected += run.workers
                    _increment(run.arrivals)
                    spins = 0
                    while _current(run.arrivals) < expected:
                        spins += 1
                        if spins < _SPINS_BEFORE_YIELDING:
                            pause()
                        else:
                            yield_core()
                if run.workers == 1 or call.lane % run.workers == worker:
                    _invoke(call.kernel, call.arguments, step)
        set_floating_point_mode(callers_mode)

    return kernel


@staged
def _invoke(kernel: Int, arguments: Int, step: Int) -> None:
    function = pointer(kernel, ir.FunctionType(ir.VoidType(), [INT, INT]))
    builder().call(function.llvm, [arguments.llvm, step.llvm])


@staged
def _increment(counter: Int) -> None:
    builder().atomic_rmw("add", pointer(counter, INT).llvm, INT(1), "acq_rel")


@staged
def _current(counter: Int) -> Int:
    return Value(builder().load_atomic(pointer(counter, INT).llvm, "acquire", 8))
