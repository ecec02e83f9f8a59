"""The kernels, compiled for other processors than this one."""

import os
import platform
import subprocess
import sys
from pathlib import Path

import pytest
from numba.core.codegen import get_host_cpu_features

HERE = Path(__file__).parent
AVX2 = {"NUMBA_CPU_NAME": "haswell", "NUMBA_CPU_FEATURES": "+avx,+avx2,+fma,+bmi,+bmi2"}
GENERIC = {"NUMBA_CPU_NAME": "generic"}
runs_avx2 = pytest.mark.skipif("+avx2" not in get_host_cpu_features(), reason="needs AVX2")
on_arm = platform.machine().lower() in ("aarch64", "arm64")
not_on_arm = pytest.mark.skipif(on_arm, reason="here the other tests run the NEON kernels")

FOR_ARM = """
import llvmlite.binding as llvm, numba, numpy as np
numba.njit(lambda: 0)()
llvm.get_process_triple = lambda: "aarch64-linux-gnu"
from numba.core import codegen
from fleetnet.engine.compiled.kernels.indexed import indexed_kernel
from fleetnet.engine.compiled.kernels.product import product_kernel
from fleetnet.engine.compiled.kernels.transform import transform_kernel
from fleetnet.engine.compiled.runner import runner_kernel

llvm.initialize_all_targets()
llvm.initialize_all_asmprinters()
machine = llvm.Target.from_triple("aarch64-linux-gnu").create_target_machine(opt=2)

finalize = codegen.CPUCodeLibrary._finalize_final_module

def print_as_arm(library):
    if not library.name.endswith("kernel"):
        return finalize(library)
    library._final_module.triple = machine.triple
    print(machine.emit_assembly(library._final_module))
    raise SystemExit  # this processor could not run it

codegen.CPUCodeLibrary._finalize_final_module = print_as_arm
for kernel in (
    product_kernel(np.float32),
    indexed_kernel(np.float32),
    transform_kernel(np.float32, "inputs", ((4, 3), (4, 3))),
    runner_kernel(),
):
    try:
        numba.njit("void(int64, int64)", error_model="numpy")(kernel)
    except SystemExit:
        pass
"""


def python(*arguments, **environment):
    command, environment = [sys.executable, *arguments], os.environ | environment
    finished = subprocess.run(command, env=environment, capture_output=True, text=True, check=False)
    assert finished.returncode == 0, finished.stdout + finished.stderr
    return finished.stdout


@pytest.mark.parametrize(
    "target",
    [pytest.param(AVX2, marks=runs_avx2), pytest.param(GENERIC, marks=not_on_arm)],
    ids=["avx2", "generic"],
)
def test_the_kernels_pass_on(target):
    files = [HERE / "test_executors.py", HERE / "test_formulas.py"]
    files += [f"{HERE / 'test_convolution.py'}::test_a_strided_and_an_ordinary_layer"]
    assert " passed" in python("-m", "pytest", "-q", "-p", "no:cacheprovider", *files, **target)


@not_on_arm
@pytest.mark.skipif(sys.platform != "linux", reason="it compiles for Linux")
def test_the_kernels_compile_to_neon():
    assembly = python("-c", FOR_ARM, **GENERIC)
    assert "fmla" in assembly
    assert "FPCR" in assembly
    assert "isb" in assembly


def test_an_emulated_python_compiles_for_itself_and_not_for_the_hardware():
    script = """if True:
        import platform
        hardware = "AMD64" if platform.machine().lower() in ("aarch64", "arm64") else "ARM64"
        platform.machine = lambda: hardware
        from fleetnet.engine.compiled.runner import runner_kernel
        import numba
        numba.njit("void(int64, int64)")(runner_kernel())
        print("compiled")
    """
    assert python("-c", script) == "compiled\n"
