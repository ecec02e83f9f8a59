"""The kernel of `Map`: a traced formula inside loops over up to four axes."""

import math
import operator
from ast import literal_eval
from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np

from fleetnet.engine.compiled.cache import Kernel
from fleetnet.engine.compiled.elementary import Elementary
from fleetnet.engine.compiled.processor import VECTOR_BYTES
from fleetnet.engine.compiled.simd import Simd
from fleetnet.engine.compiled.staging import Int, Value, Variable, loop, read, select, staged
from fleetnet.engine.formulas import Extent, Trace

AXES = 4
OPERAND_WORDS = 1 + AXES
"""The arguments are the lengths of the axes and then, for each operand, these words: its
address, and its strides from step to step and along each axis but the last."""

_LOGIC: dict[str, Callable[..., Value]] = {
    "bitwise_and": operator.and_,
    "bitwise_or": operator.or_,
    "invert": operator.invert,
}
_OPERATORS: dict[str, Callable[..., Value]] = {
    "add": operator.add,
    "subtract": operator.sub,
    "multiply": operator.mul,
    "divide": operator.truediv,
    "negative": operator.neg,
    "less": operator.lt,
    "less_equal": operator.le,
    "greater": operator.gt,
    "greater_equal": operator.ge,
    "equal": operator.eq,
    "not_equal": operator.ne,
}
_REDUCTIONS: dict[str, tuple[Callable[[Value, Value], Value], float]] = {
    "row_sum": (operator.add, 0.0),
    "row_max": (lambda a, b: select(a < b, b, a), -math.inf),
}


def map_kernel(real: type, trace: Trace, extents: tuple[Extent, ...]) -> Kernel:
    """`extents` describes the inputs that the trace uses, and then the outputs."""
    # Numba hands a string to a staged function as a constant, and can key its cache on one.
    variant = repr((tuple(trace), extents))

    def kernel(arguments: int, step: int) -> None:
        _map(real, variant, arguments, step)

    return kernel


@staged
def _map(dtype: np.dtype[Any], variant: str, arguments: Int, step: Int) -> None:
    fields, extents = literal_eval(variant)
    simd, trace = Simd(dtype), Trace(*fields)
    words = [read(arguments + 8 * i) for i in range(AXES + OPERAND_WORDS * len(extents))]
    *lengths, width = words[:AXES]
    operands = [words[at : at + OPERAND_WORDS] for at in range(AXES, len(words), OPERAND_WORDS)]
    starts = [address + step * stride for address, stride, *_ in operands]
    scalars = {
        index: simd.broadcast(start)
        for index, start, extent in zip(trace.inputs, starts, extents, strict=False)
        if extent == "scalar"
    }
    for i in loop(0, lengths[0]):
        for j in loop(0, lengths[1]):
            for k in loop(0, lengths[2]):
                addresses = [
                    start + i * a + j * b + k * c
                    for start, (_, _, a, b, c) in zip(starts, operands, strict=True)
                ]
                _Row(simd, trace, list(zip(addresses, extents, strict=True)), scalars).emit(width)


class _Row:
    """One row: a sweep for each level of nested reductions, with the stores in the last."""

    def __init__(
        self,
        simd: Simd,
        trace: Trace,
        operands: list[tuple[Value, Extent]],
        scalars: dict[int, Value],
    ) -> None:
        self.simd, self.trace, self.functions = simd, trace, Elementary(simd)
        inputs = dict(zip(trace.inputs, operands, strict=False))
        self.outputs = list(zip(trace.results, operands[len(inputs) :], strict=True))
        self.vectors = {index: at for index, (at, extent) in inputs.items() if extent == "element"}
        # Values that hold for the whole row, by position in the trace. Inputs come first there.
        self.known = scalars | {
            index: simd.broadcast(at) for index, (at, extent) in inputs.items() if extent == "row"
        }

    def emit(self, width: Value) -> None:
        @cache
        def level(position: int) -> int:
            below = max(map(level, self.trace.sources(position)), default=0)
            return below + (self.trace.steps[position][0] in _REDUCTIONS)

        reductions = [at for at, step in enumerate(self.trace.steps) if step[0] in _REDUCTIONS]
        stores = [(at, address) for at, (address, extent) in self.outputs if extent == "element"]
        sweeps = max([*map(level, reductions), *(level(at) + 1 for at, _ in stores), 0])
        for sweep in range(1, sweeps + 1):
            due = [at for at in reductions if level(at) == sweep]
            self._sweep(width, due, stores if sweep == sweeps else [])
        values = dict(self.known)
        for at, (address, extent) in self.outputs:
            if extent != "element":
                self.simd.store_first_lane(address, self._real(at, values))

    def _sweep(self, width: Value, reductions: list[int], stores: list[tuple[int, Value]]) -> None:
        simd = self.simd
        rules = {at: _REDUCTIONS[self.trace.steps[at][0]] for at in reductions}
        totals = {at: Variable(simd.constant(neutral)) for at, (_, neutral) in rules.items()}

        def visit(offset: Value, mask: Value | None) -> None:
            loaded = {index: simd.load(at + offset, mask) for index, at in self.vectors.items()}
            values = self.known | loaded
            for at, (combine, _) in rules.items():
                total = totals[at].value
                combined = combine(total, self._real(self.trace.sources(at)[0], values))
                totals[at].value = combined if mask is None else select(mask, combined, total)
            for at, address in stores:
                simd.store(address + offset, self._real(at, values), mask)

        whole = (width - 1) & -simd.lanes
        for offset in loop(0, whole * simd.itemsize, VECTOR_BYTES):
            visit(offset, None)
        visit(whole * simd.itemsize, simd.first(width - whole))
        for at, (combine, _) in rules.items():
            self.known[at] = simd.reduce(combine, totals[at].value)

    def _real(self, position: int, values: dict[int, Value]) -> Value:
        return self.simd.as_real(self._value(position, values))

    def _truth(self, position: int, values: dict[int, Value]) -> Value:
        value = self._value(position, values)
        return value != 0 if value.is_real else value

    def _value(self, position: int, values: dict[int, Value]) -> Value:
        if position not in values:
            name, *sources = self.trace.steps[position]
            if name == "constant":
                value = self.simd.constant(float.fromhex(sources[0]))
            elif name == "where":
                yes, no = (self._real(source, values) for source in sources[1:])
                value = select(self._truth(sources[0], values), yes, no)
            elif name in _LOGIC:
                value = _LOGIC[name](*(self._truth(source, values) for source in sources))
            else:
                function = _OPERATORS.get(name) or getattr(self.functions, name)
                value = function(*(self._real(source, values) for source in sources))
            values[position] = value
        return values[position]
