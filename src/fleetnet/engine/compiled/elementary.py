"""The functions of the formula vocabulary, on SIMD vectors, to within a few rounding errors.

All of them pass NaN on, so that a diverging run is noticed.
"""

import math
from collections.abc import Callable, Sequence

import numpy as np
from llvmlite import ir
from numpy.polynomial import Chebyshev, Polynomial

from fleetnet.engine.compiled.processor import HAS_AVX512
from fleetnet.engine.compiled.simd import Simd
from fleetnet.engine.compiled.staging import Value, call, constant, select

# Each constant is a short head, whose multiples are exact, and the rest.
_LN2 = (0.693359375, -2.1219444005469058e-4)
_PI = (3.140625, 9.67502593994140625e-4, 1.5099579909783765e-7)
_ERF_REACH = 3.92
"""From here on, the error function rounds to 1 in float32."""


def maximum(a: Value, b: Value) -> Value:
    return select((a < b) | (a.like(b) != b), b, a)


def minimum(a: Value, b: Value) -> Value:
    return select((a > b) | (a.like(b) != b), b, a)


def _polynomial(x: Value, coefficients: Sequence[float]) -> Value:
    total = x.like(coefficients[-1])
    for coefficient in reversed(coefficients[:-1]):
        total = total * x + coefficient
    return total


class Elementary:
    def __init__(self, simd: Simd) -> None:
        self.simd = simd
        self.limits = np.finfo(simd.dtype)
        self.single = simd.dtype == np.float32
        self.exponent_bias = self.limits.maxexp - 1

    maximum, minimum = staticmethod(maximum), staticmethod(minimum)

    def absolute(self, x: Value) -> Value:
        return call("llvm.fabs", x)

    def floor(self, x: Value) -> Value:
        return call("llvm.floor", x)

    def sign(self, x: Value) -> Value:
        return select(x > 0, 1, select(x < 0, -1, x))

    def sqrt(self, x: Value) -> Value:
        if not (HAS_AVX512 and self.single):
            return call("llvm.sqrt", x)
        # An estimate and one Newton step leave the slow divider free for Adam's division.
        every_lane = constant(-1, ir.IntType(16))
        inverse = call("llvm.x86.avx512.rsqrt14.ps.512", x, x, every_lane, returns=x.type)
        root = x * inverse
        root.factors = None
        refined = root + (x - root * root) * (0.5 * inverse)
        # Zero and infinity are their own roots, and the step above has made NaN of them.
        own_roots = constant(1 << 8 | 1 << 20, self.simd.integers)
        no_traps, any_rounding = (constant(flag, ir.IntType(32)) for flag in (0, 4))
        operands = refined, x, own_roots, no_traps, every_lane, any_rounding
        return call("llvm.x86.avx512.mask.fixupimm.ps.512", *operands, returns=x.type)

    def exp(self, x: Value) -> Value:
        power, excess = self._split_exp(x)
        return power * (excess + 1)

    def expm1(self, x: Value) -> Value:
        power, excess = self._split_exp(x)
        return select(power == math.inf, power, power * excess + (power - 1))

    def tanh(self, x: Value) -> Value:
        power, excess = self._split_exp(-2 * self.absolute(x))
        below_one = power * excess + (power - 1)
        return call("llvm.copysign", below_one / (below_one + 2), x)

    def log(self, x: Value) -> Value:
        # x = 2^n m, with m near 1, and ln m = 2 artanh((m - 1) / (m + 1)).
        shift = self.limits.nmant
        biased = self._bits(x * math.sqrt(2)) >> shift
        m = self._real(self._bits(x) - ((biased - self.exponent_bias) << shift))
        n = biased.convert("sitofp", x.type) - self.exponent_bias
        s = (m - 1) / (m + 1)
        series = _polynomial(s * s, [2 / (2 * k + 1) for k in range(5 if self.single else 11)])
        result = n * math.log(2) + s * series
        special = select(x == 0, -math.inf, select(x < 0, math.nan, x))
        return select((x > 0) & (x < math.inf), result, special)

    def log1p(self, x: Value) -> Value:
        rounded = x._add(1)
        lost = (x - (rounded - 1)) / rounded
        return self.log(rounded) + select(lost == lost, lost, 0)

    def sin(self, x: Value) -> Value:
        return self._sine(x, 0)

    def cos(self, x: Value) -> Value:
        return self._sine(x, 0.5)

    def erf(self, x: Value) -> Value:
        if self.single:  # a ratio of polynomials takes a third of the instructions
            size = self.absolute(x)
            above, below = (_polynomial(size * size, part) for part in _erf_ratio())
            return call("llvm.copysign", select(size >= _ERF_REACH, 1, size * above / below), x)

        # With t = 2 / (2 + x), erfc(x) exp(x²) is smooth enough in t for a short polynomial.
        def smooth(t: float) -> float:
            return math.erfc(2 / t - 2) * math.exp((2 / t - 2) ** 2)

        size = minimum(self.absolute(x), x.like(6))  # beyond 6 the result rounds to 1
        series = _interpolate(smooth, 0.25, 1, degree=20)
        tail = _polynomial((2 / (2 + size) - 0.625) * (1 / 0.375), series) * self.exp(-size * size)
        return call("llvm.copysign", 1 - tail, x)

    def _split_exp(self, x: Value) -> tuple[Value, Value]:
        """2^n and e^r - 1, where x = n ln 2 + r. Out of range, 2^n is zero or infinite."""
        low, high = -self.exponent_bias * math.log(2), self.limits.maxexp * math.log(2)
        x = minimum(maximum(x, x.like(low)), x.like(high))
        n, low_bits = self._round(x * (1 / math.log(2)))
        r = x - n * _LN2[0] - n * _LN2[1]
        series = [1 / math.factorial(k) for k in range(1, 8 if self.single else 14)]
        power = self._real((low_bits + self.exponent_bias) << self.limits.nmant)
        return power, r * _polynomial(r, series)

    def _sine(self, x: Value, half_turns: float) -> Value:
        """sin(x + π half_turns)."""
        n, low_bits = self._round(x * (1 / math.pi) + half_turns)
        for part in _PI:
            x = x - (n - half_turns) * part
        terms = 7 if self.single else 11
        series = [(-1) ** k / math.factorial(2 * k + 1) for k in range(terms)]
        odd = low_bits << (self.limits.bits - 1)
        return self._real(self._bits(x * _polynomial(x * x, series)) ^ odd)

    def _round(self, x: Value) -> tuple[Value, Value]:
        """The nearest whole number, and a word whose low bits hold it."""
        shifter = 1.5 * 2.0**self.limits.nmant
        shifted = x + shifter
        return shifted - shifter, self._bits(shifted)

    def _bits(self, x: Value) -> Value:
        return x.convert("bitcast", self.simd.integers)

    def _real(self, bits: Value) -> Value:
        return bits.convert("bitcast", self.simd.vector)


def _interpolate(f: Callable[[float], float], low: float, high: float, degree: int) -> list[float]:
    """A polynomial that follows f from `low` to `high`, in a variable that runs from -1 to 1."""
    series = Chebyshev.interpolate(np.vectorize(f), degree, domain=[low, high])
    return [float(c) for c in Chebyshev(series.coef).convert(kind=Polynomial).coef]


def _erf_ratio(degree: int = 5) -> tuple[list[float], list[float]]:
    """P and Q, for which erf(x) is close to x P(x²) / Q(x²), by reweighted least squares."""
    x = _ERF_REACH * np.sin(np.linspace(0.01, np.pi / 2, 200))
    y, powers = np.vectorize(math.erf)(x), np.vander(x * x, degree + 1, increasing=True)
    terms, below = np.c_[x[:, None] * powers, -y[:, None] * powers[:, 1:]], np.ones_like(x)
    for _ in range(5):
        solution = np.linalg.lstsq(terms / below[:, None], y / below)[0]
        above, rest = np.split(solution, [degree + 1])
        below = powers @ np.r_[1, rest]
    return above.tolist(), [1.0, *rest.tolist()]
