"""Operations over array views, and their executors. Nothing here knows of neural networks."""

from typing import Literal, Protocol, TypeAlias

from fleetnet.engine.arrays import Array, Shape, SparseRows, Stream, allocate, allocate_copy
from fleetnet.engine.derivatives import derive
from fleetnet.engine.formula_derivatives import WithDerivative, gradient_at
from fleetnet.engine.formulas import (
    Formula,
    TracedOnce,
    Values,
    add_scaled,
    copy,
    erf,
    row_max,
    row_sum,
    trace,
)
from fleetnet.engine.plan import Plan, Precision
from fleetnet.engine.rehearsal import rehearsed

__all__ = [
    "Array",
    "Executor",
    "Formula",
    "Plan",
    "Precision",
    "Program",
    "Shape",
    "SparseRows",
    "Stream",
    "TracedOnce",
    "Values",
    "WithDerivative",
    "add_scaled",
    "allocate",
    "allocate_copy",
    "build",
    "copy",
    "derive",
    "erf",
    "gradient_at",
    "rehearsed",
    "row_max",
    "row_sum",
    "trace",
]

Executor: TypeAlias = Literal["compiled", "numpy"]


class Program(Protocol):
    """A plan made ready to run. One thread at a time may use it."""

    def run(self, start: int = 0, stop: int = 1) -> None:
        """Carries out the plan once for each step from `start` up to `stop`."""


def build(plan: Plan, executor: Executor = "compiled", threads: int = 1) -> Program:
    """Readies a plan for an executor, which uses at most `threads` threads."""
    # Imported here because Numba and SciPy are slow to load, and a run needs only one.
    if executor == "compiled":
        from fleetnet.engine.compiled.program import CompiledProgram

        return CompiledProgram(plan, threads)
    if executor == "numpy":
        from fleetnet.engine.reference import NumpyProgram

        return NumpyProgram(plan)
    raise ValueError(f"Unknown executor {executor!r}: use 'compiled' or 'numpy'.")
