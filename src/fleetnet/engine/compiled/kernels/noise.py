"""The kernel of `RandomUniform`."""

from typing import Any, NamedTuple

import numpy as np
from llvmlite import ir

from fleetnet.engine.compiled.cache import Kernel
from fleetnet.engine.compiled.simd import Simd
from fleetnet.engine.compiled.staging import (
    Int,
    Value,
    Variable,
    constant,
    loop,
    read,
    staged,
    unpack,
    when,
)
from fleetnet.engine.operations import random_bits

_WORD = ir.IntType(32)


class NoiseArguments(NamedTuple):
    rows: Int
    columns: Int
    out: Int
    out_stride: Int
    seed: Int
    seed_step: Int
    salt: Int
    first: Int


def noise_kernel(real: type) -> Kernel:
    def kernel(arguments: int, step: int) -> None:
        _draw(real, unpack(arguments, NoiseArguments), step)

    return kernel


@staged
def _draw(dtype: np.dtype[Any], p: NoiseArguments, step: Int) -> None:
    simd, seed = Simd(dtype), read(p.seed + step * p.seed_step) + p.salt
    low, high = (simd.spread(half.convert("trunc", _WORD)) for half in (seed, seed >> 32))
    lanes, whole = constant(list(range(simd.lanes)), simd.of(_WORD)), p.columns & -simd.lanes

    def numbers(counters: Value) -> Value:
        return random_bits(counters, low, high).convert("sitofp", simd.vector) * 2.0**-24

    for i in loop(0, p.rows):
        row, first = p.out + i * p.out_stride, (p.first + i * p.columns).convert("trunc", _WORD)
        counters = Variable(simd.spread(first) + lanes)
        for j in loop(0, whole, simd.lanes):
            simd.store(row + j * simd.itemsize, numbers(counters.value))
            counters.value += simd.lanes
        with when(whole < p.columns):
            rest = simd.first(p.columns - whole)
            simd.store(row + whole * simd.itemsize, numbers(counters.value), rest)
