"""Compiles Arm kernels in a native Python, which is many times faster than an emulated one.

As a pytest plugin in the emulated Python, it sends each kernel that a test needs to the native
one. That runs this file as a program, and leaves the machine code in Numba's cache on disk.
"""

import os
import pickle
import sys
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from subprocess import PIPE, Popen
from threading import Lock
from typing import Any
from unittest import mock

import llvmlite.binding as llvm
import pytest


@pytest.fixture(scope="session", autouse=True)
def cross_compiling() -> Iterator[None]:
    from fleetnet.engine.compiled import cache as kernels

    load, lock = kernels._compile, Lock()
    command = [os.environ["NATIVE_PYTHON"], __file__, llvm.get_process_triple()]
    with Popen(command, stdin=PIPE, stdout=PIPE, bufsize=0) as compiler:

        @cache
        def compile_and_load(*request: Any) -> Any:
            with lock:
                compiler.stdin.write(pickle.dumps(request))
                assert compiler.stdout.readline(), "The native compiler has stopped."
            return load(*request)

        with mock.patch.object(kernels, "_compile", compile_and_load):
            yield


def serve(triple: str) -> None:
    """Numba takes its target from LLVM when it is first imported. Nothing compiled is run here."""
    llvm.initialize_all_targets()
    llvm.initialize_all_asmprinters()
    llvm.get_process_triple = lambda: triple
    llvm.Target.from_default_triple = lambda: llvm.Target.from_triple(triple)
    from fleetnet.engine.compiled.cache import _compile

    while sys.stdin.buffer.peek():
        request = pickle.load(sys.stdin.buffer)
        with suppress(Exception):  # the emulated Python then compiles it, and shows the error
            _compile(*request)
        print("done", flush=True)


if __name__ == "__main__":
    serve(sys.argv[1])
