"""The kernel of `RandomUniform`."""

from typing import NamedTuple

import numpy as np
from numba.extending import register_jitable

from fleetnet.engine.compiled.cache import Kernel
from fleetnet.engine.compiled.staging import Int, elements, unpack
from fleetnet.engine.operations import uniform

register_jitable(uniform)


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
        p = unpack(arguments, NoiseArguments)
        seed = elements(p.seed + step * p.seed_step, np.int64)[0] + p.salt
        for i in range(p.rows):
            out = elements(p.out + i * p.out_stride, real)
            for j in range(p.columns):
                out[j] = uniform(seed, p.first + i * p.columns + j)

    return kernel
