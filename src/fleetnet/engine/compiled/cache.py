"""Compiles kernels, and keeps them in memory and in Numba's cache on disk."""

import hashlib
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any, TypeAlias

from numba import cfunc, types
from numba.core.caching import FunctionCache
from numba.core.ccallback import CFunc

from fleetnet.engine.compiled.processor import VECTOR_BYTES

Kernel: TypeAlias = Callable[[int, int], None]
"""Every kernel takes the address of its arguments, and the number of the step."""

_SIGNATURE = types.void(types.int64, types.int64)


def compiled(make_kernel: Callable[..., Kernel], *variant: Any) -> CFunc:
    """The machine code of `make_kernel(*variant)`. A variant never depends on sizes."""
    return _compile(make_kernel, variant)


@cache
def _compile(make_kernel: Callable[..., Kernel], variant: tuple[Any, ...]) -> CFunc:
    kernel = make_kernel(*variant)
    # Numba tells cached functions apart by name, in an index that it does not lock, and it does
    # not see edits to the files they call. A name of their own cures both.
    digest = hashlib.sha256(repr(variant).encode() + _engine_source()).hexdigest()
    kernel.__qualname__ = f"{make_kernel.__name__}_{digest[:24]}"
    try:
        return cfunc(_SIGNATURE, cache=True, error_model="numpy")(kernel)
    except Exception:  # a damaged or unwritable cache raises many kinds; a real fault recurs below
        with suppress(OSError, RuntimeError):
            FunctionCache(kernel).flush()
        return cfunc(_SIGNATURE, error_model="numpy")(kernel)


@cache
def _engine_source() -> bytes:
    files = sorted(Path(__file__).parents[1].rglob("*.py"))
    source = b"".join(file.read_bytes() for file in files)
    return hashlib.sha256(source + bytes([VECTOR_BYTES])).digest()
