"""The processor that Numba compiles for, and the few instructions that are particular to it."""

import sys

from llvmlite import ir
from llvmlite.binding import get_host_cpu_name, get_process_triple
from numba.core import cgutils, config
from numba.core.codegen import get_host_cpu_features

from fleetnet.engine.compiled.staging import (
    INT,
    Int,
    Value,
    builder,
    call,
    constant,
    pointer,
    staged,
)

_WORD, _BYTE, _VOID = ir.IntType(32), ir.IntType(8), ir.VoidType()
_FEATURES = get_host_cpu_features() if config.CPU_FEATURES is None else config.CPU_FEATURES
# LLVM's own target. The system names the hardware, which differs when Python is emulated.
_ARCHITECTURE = get_process_triple().partition("-")[0]
_IS_X86, _IS_ARM = _ARCHITECTURE == "x86_64", _ARCHITECTURE in ("aarch64", "arm64")

HAS_AVX512 = "+avx512f" in _FEATURES.split(",")
VECTOR_BYTES = 64 if HAS_AVX512 else 32 if "+avx" in _FEATURES.split(",") else 16
VECTOR_REGISTERS = 32 if HAS_AVX512 or _IS_ARM else 16
_HALVES_VECTORS = HAS_AVX512 and (config.CPU_NAME or get_host_cpu_name()) == "znver4"
CYCLES_PER_VECTOR = 1.0 if _HALVES_VECTORS else 0.5
"""For a multiply-add, or a load."""
HAS_FAST_INT16 = ("+avx512vnni" if HAS_AVX512 else "+avx2") in _FEATURES.split(",")
"""Whether products of 16-bit integers outrun those of float32."""

FLUSH_SUBNORMALS = 0x8040 if _IS_X86 else 1 << 24
"""The bits of the floating-point mode that treat subnormal numbers as zero."""


@staged
def floating_point_mode() -> Int:
    if _IS_X86:
        slot = cgutils.alloca_once(builder(), _WORD)
        call("llvm.x86.sse.stmxcsr", Value(slot), returns=_VOID)
        return Value(builder().load(slot)).convert("zext", INT)
    return call("llvm.aarch64.get.fpcr", returns=INT) if _IS_ARM else constant(0)


@staged
def set_floating_point_mode(mode: Int) -> None:
    if _IS_X86:
        slot = cgutils.alloca_once_value(builder(), mode.convert("trunc", _WORD).llvm)
        call("llvm.x86.sse.ldmxcsr", Value(slot), returns=_VOID)
    elif _IS_ARM:
        call("llvm.aarch64.set.fpcr", mode, returns=_VOID)


@staged
def pause() -> None:
    if _IS_X86:
        call("llvm.x86.sse2.pause", returns=_VOID)
    elif _IS_ARM:  # its `yield` takes no time on most cores, so a barrier serves instead
        call("llvm.aarch64.isb", constant(15, _WORD), returns=_VOID)


@staged
def yield_core() -> None:
    call("SwitchToThread" if sys.platform == "win32" else "sched_yield", returns=_WORD)


def prefetch_line(address: Int) -> None:
    """Asks for a line in L2, which can wait for more at once than L1. Any address is safe."""
    reading, second_level, data = (constant(flag, _WORD) for flag in (0, 2, 1))
    call("llvm.prefetch.p0", pointer(address, _BYTE), reading, second_level, data, returns=_VOID)
