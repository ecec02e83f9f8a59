"""Formulas: plain NumPy functions that every executor can run.

A formula takes arrays and returns one array or a tuple of them. It may use arithmetic,
comparisons, `np.where`, the ufuncs in `VOCABULARY`, `row_sum` and `row_max`, but no `if` on
values. `trace` calls it once on symbols, which turns it into plain data that can be compiled.
"""

from collections.abc import Callable, Sequence
from functools import reduce
from numbers import Real
from operator import mul
from typing import Any, Literal, NamedTuple, TypeAlias

import numpy as np

from fleetnet.errors import InputError

Values: TypeAlias = Any
"""What a formula computes with: an array, a number, or a symbol while it is traced."""

Formula: TypeAlias = Callable[..., Values]

Extent: TypeAlias = Literal["scalar", "row", "element"]
"""Whether a value is one number, one for each row, or one for each element."""

_OPERATORS = {"add", "subtract", "multiply", "divide", "negative"}
_COMPARISONS = {"less", "less_equal", "greater", "greater_equal", "equal", "not_equal"}
_LOGIC = {"bitwise_and", "bitwise_or", "invert"}
_FUNCTIONS = {"absolute", "sign", "maximum", "minimum", "floor", "sqrt", "erf"}
_TRANSCENDENTALS = {"exp", "expm1", "log", "log1p", "tanh", "sin", "cos"}
VOCABULARY = _OPERATORS | _COMPARISONS | _LOGIC | _FUNCTIONS | _TRANSCENDENTALS
REDUCTIONS = {"row_sum", "row_max"}


class Trace(NamedTuple):
    """A formula as data. Each step is a name and the positions of the steps it works on.

    The exceptions are `("input", index)` and `("constant", hexadecimal)`.
    """

    steps: tuple[tuple[Any, ...], ...]
    results: tuple[int, ...]
    inputs: tuple[int, ...]
    """The indices of the inputs that the results depend on."""

    def sources(self, position: int) -> tuple[int, ...]:
        return _sources(self.steps[position])

    @property
    def reduces(self) -> bool:
        return any(step[0] in REDUCTIONS for step in self.steps)


_steady: set[Trace] = set()
"""The traces that have come out the same many times."""
_RETRACES = 12  # a tossed coin passes for steady once in 4,096 times
HOW_TO_DRAW = "For random numbers, give a formula plan.uniform(shape) as an argument."


def row_sum(x: Values) -> Values:
    """The sum over the last axis, which stays as an axis of length 1."""
    return x.record("row_sum", x) if isinstance(x, Symbol) else x.sum(axis=-1, keepdims=True)


def row_max(x: Values) -> Values:
    """The maximum over the last axis, which stays as an axis of length 1. It passes over NaN."""
    if isinstance(x, Symbol):
        return x.record("row_max", x)
    return np.fmax.reduce(x + 0.0, axis=-1, keepdims=True, initial=-np.inf)


def erf(x: Values) -> Values:
    """The error function, without the cost of importing SciPy for a compiled formula."""
    if isinstance(x, Symbol):
        return x.record("erf", x)
    from scipy import special

    return special.erf(x)


def add_scaled(y: Values, scale: Values, x: Values) -> Values:
    """The formula that executors recognise, and may fold into the product that makes `x`."""
    return y + scale * x


def copy(x: Values) -> Values:
    return x


class TracedOnce:
    """A formula that is planned many times, always with as many inputs, and keeps its trace."""

    def __init__(self, formula: Formula, arity: int) -> None:
        self.formula, self.trace = formula, trace(formula, arity)

    def __call__(self, *inputs: Values) -> Values:
        return self.formula(*inputs)


def trace(formula: Formula, arity: int) -> Trace:
    if isinstance(formula, TracedOnce):
        return formula.trace
    traced = _trace_once(formula, arity)
    if traced not in _steady:
        if any(_trace_once(formula, arity) != traced for _ in range(_RETRACES)):
            raise InputError(
                "A formula changes from call to call, as it does if it draws a random number. It "
                f"is compiled once, which would freeze that value. {HOW_TO_DRAW}"
            )
        _steady.add(traced)
    return traced


def _trace_once(formula: Formula, arity: int) -> Trace:
    steps: dict[tuple[Any, ...], int] = {}
    symbols = [Symbol(steps, ("input", index)) for index in range(arity)]
    results = formula(*symbols)
    results = results if isinstance(results, tuple) else (results,)
    positions = tuple(_as_symbol(steps, result).position for result in results)
    needed = _needed(tuple(steps), positions)
    return Trace(tuple(steps), positions, tuple(i for i in range(arity) if i in needed))


def _needed(steps: Sequence[tuple[Any, ...]], results: Sequence[int]) -> set[int]:
    needed = set(results)
    for position in reversed(range(len(steps))):
        if position in needed:
            needed.update(_sources(steps[position]))
    return needed


def evaluate(traced: Trace, *inputs: Values) -> Values:
    """Runs a trace as the formula that it stands for, on arrays or on symbols."""
    symbol = next((x for x in inputs if isinstance(x, Symbol)), None)
    values: dict[int, Values] = {}
    for position in sorted(_needed(traced.steps, traced.results)):
        name, *arguments = traced.steps[position]
        operands = [values[source] for source in traced.sources(position)]
        if name == "input":
            values[position] = inputs[arguments[0]]
        elif name == "constant":
            values[position] = float.fromhex(arguments[0])
        elif symbol is not None:
            values[position] = symbol.record(name, *operands)
        elif name in REDUCTIONS:  # a value that a row shares counts once for each element
            whole, *_ = np.broadcast_arrays(*operands, *inputs)
            values[position] = (row_sum if name == "row_sum" else row_max)(whole)
        else:
            values[position] = (erf if name == "erf" else getattr(np, name))(*operands)
    results = tuple(values[position] for position in traced.results)
    return results[0] if len(results) == 1 else results


def _sources(step: tuple[Any, ...]) -> tuple[int, ...]:
    return () if step[0] in ("input", "constant") else step[1:]


def _operator(name: str, reflected: bool = False) -> Callable[..., "Symbol"]:
    if reflected:
        return lambda self, other: self.record(name, other, self)
    return lambda self, *others: self.record(name, self, *others)


class Symbol:
    """Stands in for an array, and records what is done to it. Equal steps are recorded once."""

    __slots__ = ("position", "steps")

    def __init__(self, steps: dict[tuple[Any, ...], int], step: tuple[Any, ...]) -> None:
        self.steps = steps
        self.position = steps.setdefault(step, len(steps))

    def record(self, name: str, *operands: Values) -> "Symbol":
        positions = [_as_symbol(self.steps, operand).position for operand in operands]
        return Symbol(self.steps, (name, *positions))

    __add__, __radd__ = _operator("add"), _operator("add", reflected=True)
    __sub__, __rsub__ = _operator("subtract"), _operator("subtract", reflected=True)
    __mul__, __rmul__ = _operator("multiply"), _operator("multiply", reflected=True)
    __truediv__, __rtruediv__ = _operator("divide"), _operator("divide", reflected=True)
    __neg__, __abs__, __invert__ = _operator("negative"), _operator("absolute"), _operator("invert")
    __and__, __or__ = _operator("bitwise_and"), _operator("bitwise_or")
    __lt__, __le__ = _operator("less"), _operator("less_equal")
    __gt__, __ge__ = _operator("greater"), _operator("greater_equal")
    __eq__, __ne__ = _operator("equal"), _operator("not_equal")  # type: ignore[assignment]

    def __pow__(self, power: Values) -> Values:
        if isinstance(power, Real) and power == int(float(power)) and power != 0:
            product = reduce(mul, [self] * abs(int(float(power))))
            return product if float(power) > 0 else 1 / product
        return np.exp(power * np.log(self))

    def __bool__(self) -> bool:
        raise TypeError("A formula cannot branch on values: write np.where(condition, a, b).")

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *operands: Values) -> "Symbol":
        if ufunc.__name__ not in VOCABULARY or method != "__call__":
            raise _outside_vocabulary(ufunc.__name__)
        return self.record(ufunc.__name__, *operands)

    def __array_function__(
        self, function: Formula, types: object, operands: Sequence[Values], keywords: object
    ) -> Values:
        if function is not np.where:
            raise _outside_vocabulary(function.__name__)
        return self.record("where", *operands)


def _as_symbol(steps: dict[tuple[Any, ...], int], value: Values) -> Symbol:
    if isinstance(value, Symbol):
        return value
    if not isinstance(value, Real):
        raise TypeError(
            f"A formula works on its arguments and on numbers, not on {value!r}. {HOW_TO_DRAW}"
        )
    return Symbol(steps, ("constant", float(value).hex()))


def _outside_vocabulary(name: str) -> TypeError:
    known = ", ".join(sorted(_FUNCTIONS | _TRANSCENDENTALS | REDUCTIONS | {"where"}))
    return TypeError(f"A formula cannot use {name}. Build it from arithmetic and {known}.")
