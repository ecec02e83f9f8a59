"""Emits a traced formula for some rows: one sweep over the columns for each level of reductions."""

import math
import operator
from collections.abc import Callable, Iterator, Sequence
from typing import Protocol, TypeAlias

from fleetnet.engine.compiled.elementary import Elementary
from fleetnet.engine.compiled.simd import Simd
from fleetnet.engine.compiled.staging import Value, Variable, select
from fleetnet.engine.formulas import Extent, Trace

Combine: TypeAlias = Callable[[Value, Value], Value]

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
_REDUCTIONS: dict[str, tuple[Combine, float]] = {
    "row_sum": (operator.add, 0.0),
    "row_max": (lambda a, b: select(a < b, b, a), -math.inf),
}


class Rows(Protocol):
    """How the lanes of a vector are laid over some rows. Operands go by their position."""

    def columns(self) -> Iterator[Value | None]:
        """Moves through the columns, and yields a mask where some lanes lie beyond them."""

    def load(self, operand: int, extent: Extent) -> Value: ...
    def store(self, operand: int, extent: Extent, value: Value) -> None: ...
    def total(self, combine: Combine, partial: Value) -> Value: ...


class Body:
    """Values go by their position in the trace, where the inputs come first."""

    def __init__(
        self, simd: Simd, trace: Trace, extents: Sequence[Extent], scalars: dict[int, Value]
    ) -> None:
        self.simd, self.trace, self.scalars, self.functions = simd, trace, scalars, Elementary(simd)
        self.operands = list(enumerate(zip([*trace.inputs, *trace.results], extents, strict=True)))
        self.input_count = len(trace.inputs)
        self.levels: list[int] = []
        for position, (name, *_) in enumerate(trace.steps):
            below = max((self.levels[source] for source in trace.sources(position)), default=0)
            self.levels.append(below + (name in _REDUCTIONS))

    def emit(self, rows: Rows) -> None:
        outputs = self.operands[self.input_count :]
        stored = [self.levels[at] + 1 for _, (at, extent) in outputs if extent == "element"]
        sweeps = max(self.levels + stored)
        known = self.scalars | self._load(rows, "row")
        for level in range(1, sweeps + 1):
            known |= self._sweep(rows, level, known, stores=level == sweeps)
        self._store(rows, ("row", "scalar"), known)

    def _sweep(
        self, rows: Rows, level: int, known: dict[int, Value], stores: bool
    ) -> dict[int, Value]:
        """Works out the reductions of one level. Only the last sweep may overwrite its inputs."""
        rules = {
            at: _REDUCTIONS[name]
            for at, (name, *_) in enumerate(self.trace.steps)
            if name in _REDUCTIONS and self.levels[at] == level
        }
        totals = {at: Variable(self.simd.constant(neutral)) for at, (_, neutral) in rules.items()}
        for mask in rows.columns():
            values = known | self._load(rows, "element")
            for at, (combine, _) in rules.items():
                total = totals[at].value
                combined = combine(total, self._real(self.trace.sources(at)[0], values))
                totals[at].value = combined if mask is None else select(mask, combined, total)
            if stores:
                self._store(rows, ("element",), values)
        return {at: rows.total(combine, totals[at].value) for at, (combine, _) in rules.items()}

    def _load(self, rows: Rows, wanted: Extent) -> dict[int, Value]:
        inputs = self.operands[: self.input_count]
        return {at: rows.load(i, extent) for i, (at, extent) in inputs if extent == wanted}

    def _store(self, rows: Rows, wanted: Sequence[Extent], values: dict[int, Value]) -> None:
        for i, (at, extent) in self.operands[self.input_count :]:
            if extent in wanted:
                rows.store(i, extent, self._real(at, values))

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
