"""The derivative of any formula, from one rule for each primitive. It is a formula too."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache, partial

import numpy as np

from fleetnet.engine.formulas import (
    REDUCTIONS,
    Formula,
    Symbol,
    Trace,
    Values,
    evaluate,
    row_sum,
    trace,
)

# From the gradient g at a primitive's result y, the gradient at each of its operands a, b, c.
# Comparisons, logic, `sign` and `floor` are flat, and so have no rule.
RULES: dict[str, Callable[..., tuple[Values, ...]]] = {
    "add": lambda g, y, a, b: (g, g),
    "subtract": lambda g, y, a, b: (g, -g),
    "negative": lambda g, y, a: (-g,),
    "multiply": lambda g, y, a, b: (g * b, g * a),
    "divide": lambda g, y, a, b: (g / b, -(g / b) * y),
    "absolute": lambda g, y, a: (g * np.sign(a),),
    "maximum": lambda g, y, a, b: _either(y > b, g),  # in a tie, b takes it all
    "minimum": lambda g, y, a, b: _either(y < b, g),
    "where": lambda g, y, a, b, c: (None, *_either(a, g)),
    "sqrt": lambda g, y, a: (g * (0.5 / y),),
    "exp": lambda g, y, a: (g * y,),
    "expm1": lambda g, y, a: (g * (y + 1),),
    "log": lambda g, y, a: (g / a,),
    "log1p": lambda g, y, a: (g / (1 + a),),
    "tanh": lambda g, y, a: (g * (1 - y * y),),
    "sin": lambda g, y, a: (g * np.cos(a),),
    "cos": lambda g, y, a: (-g * np.sin(a),),
    "erf": lambda g, y, a: (g * (2 / math.sqrt(math.pi)) * np.exp(-a * a),),
    "row_sum": lambda g, y, a: (g,),
    "row_max": lambda g, y, a: (np.where(a == y, g / row_sum(a == y), 0),),
}
_UNBOUNDED = {"divide", "sqrt", "exp", "expm1", "log", "log1p"}
"""These, or their slopes, can be infinite or NaN where their operands are ordinary numbers."""
_KEEP_ZERO = {"add", "subtract", "negative", "maximum", "minimum", "where", "row_sum"}


def _either(condition: Values, g: Values) -> tuple[Values, Values]:
    return np.where(condition, g, 0), np.where(condition, 0, g)


@dataclass(frozen=True)
class WithDerivative:
    """A formula of one array, with a hand-written `backward(dy, x, y)` that gives dx."""

    function: Formula
    backward: Formula

    def __call__(self, x: Values) -> Values:
        return self.function(x)


@lru_cache(maxsize=512)
def derivative(forward: Trace, wanted: tuple[int, ...], wide: tuple[bool, ...]) -> Formula:
    """A formula from `(*inputs, *results, *gradients at results)` to those at the wanted inputs.

    `wide` says of each input and result whether it has a value for each element, or else only
    one for each row. The gradient at a value that a row shares is summed over that row.
    """
    arity = len(wide) + len(forward.results)
    return partial(evaluate, trace(partial(_chain_rule, forward, wanted, wide), arity))


def _chain_rule(
    forward: Trace, wanted: tuple[int, ...], wide: tuple[bool, ...], *operands: Symbol
) -> tuple[Values, ...]:
    inputs = len(wide) - len(forward.results)
    results, seeds = operands[inputs : len(wide)], operands[len(wide) :]
    values, is_wide, is_unbounded = list(operands[:inputs]), list(wide[:inputs]), [False] * inputs
    for position, (name, *arguments) in enumerate(forward.steps[inputs:], inputs):
        sources = forward.sources(position)
        is_wide.append(name not in REDUCTIONS and any(is_wide[i] for i in sources))
        is_unbounded.append(name in _UNBOUNDED or any(is_unbounded[i] for i in sources))
        stored = zip(results, forward.results, wide[inputs:], strict=True)
        known = [y for y, at, is_y_wide in stored if (at, is_y_wide) == (position, is_wide[-1])]
        if name == "constant":
            values.append(Symbol(operands[0].steps, (name, *arguments)))
        else:  # a result that is stored need not be worked out again
            values.append(
                known[0] if known else operands[0].record(name, *(values[i] for i in sources))
            )

    # Gradients that come from each element are kept apart, to be summed over the row only once.
    gradients: dict[tuple[int, bool], Values] = {}

    def add(position: int, per_element: bool, g: Values) -> None:
        key = position, per_element and not is_wide[position]
        gradients[key] = gradients[key] + g if key in gradients else g

    def total(position: int) -> Values:
        if (position, True) in gradients:
            add(position, False, row_sum(gradients.pop((position, True))))
        return gradients.get((position, False))

    for position, per_element, seed in zip(forward.results, wide[inputs:], seeds, strict=True):
        add(position, per_element, seed)
    for position in reversed(range(inputs, len(values))):
        name, sources = forward.steps[position][0], forward.sources(position)
        if name not in RULES or (g := total(position)) is None:
            continue
        shares = RULES[name](g, values[position], *(values[i] for i in sources))
        for source, share in zip(sources, shares, strict=True):
            if share is None:
                continue
            if is_unbounded[position] and name not in _KEEP_ZERO:
                # What has no effect has no gradient, though its slope may have overflowed:
                # the side of a `where` that was not taken, or exp(-z) in a saturated sigmoid.
                share = np.where(g == 0, 0, share)
            add(source, is_wide[position] or name in REDUCTIONS, share)
    return tuple(0.0 if (g := total(index)) is None else g for index in wanted)


def gradient_at(formula: Formula, x: Values, *others: Values, y: Values, dy: Values) -> Values:
    """The gradient at x, where `y = formula(x, *others)`. It works on arrays and in formulas."""
    arity = 1 + len(others)
    return derivative(trace(formula, arity), (0,), (True,) * (arity + 1))(x, *others, y, dy)
