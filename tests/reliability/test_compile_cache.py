"""Fresh processes and Numba's cache on disk: empty, full, damaged and unwritable."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import fleetnet as fn

FIT = """
import json
import numpy as np
from numba.core.event import install_recorder
import fleetnet as fn

def fit(rows, inputs, hidden, batch_size, classes):
    X, y = np.random.default_rng(0).random((rows, inputs)), np.arange(rows) % classes
    layers = [*(fn.Dense(units, "relu") for units in hidden), fn.Output()]
    recipe = fn.Recipe(layers, batch_size=batch_size, epochs=2)
    return fn.train(recipe, X, y, valid=(X, y)).predict_proba(X).tolist()

def report(*sizes):
    with install_recorder("numba:run_pass") as passes:
        result = fit(*sizes)
    print(json.dumps({"compiled": bool(passes.buffer), "result": result}))
"""
FIRST = 50, 7, [9], 16, 3


def start(sizes, environment, *, prefix=(), preamble=""):
    command = [*prefix, sys.executable, "-c", f"{FIT}\n{preamble}\nreport(*{sizes!r})"]
    return subprocess.Popen(command, env=environment, stdout=subprocess.PIPE, text=True)


def reports(process):
    output, _ = process.communicate(timeout=600)
    assert process.returncode == 0
    return [json.loads(line) for line in output.splitlines()]


def using(cache):
    return os.environ | {"NUMBA_CACHE_DIR": str(cache)}


@pytest.fixture(scope="module")
def expected():
    script = {}
    exec(FIT, script)
    return script["fit"](*FIRST)


@pytest.fixture(scope="module")
def race(tmp_path_factory):
    """A cache that four processes filled at once, and what each of them reported."""
    cache = tmp_path_factory.mktemp("cache")
    processes = [start(FIRST, using(cache)) for _ in range(4)]
    return cache, [report for process in processes for report in reports(process)]


def test_four_processes_on_an_empty_cache(race, expected):
    assert [report["result"] for report in race[1]] == [expected] * 4
    assert any(report["compiled"] for report in race[1])


def test_a_second_process_compiles_nothing_whatever_the_sizes(race, expected):
    others = [
        (333, 100, [64, 33], 100, 10),
        (1000, 784, [800], 128, 17),
        (600, 3, [2, 5, 300], 512, 2),
        (65, 20, [16], 32, 4),
        (40, 30, [100], 1, 5),
        (40, 1, [1], 8, 3),
        (1500, 10, [20], "full", 3),
    ]
    preamble = "\n".join(f"report(*{sizes!r})" for sizes in others)
    *new, repeated = reports(start(FIRST, using(race[0]), preamble=preamble))
    assert repeated == {"compiled": False, "result": expected}
    assert [sizes for sizes, report in zip(others, new, strict=True) if report["compiled"]] == []


def test_truncated_cache_files(race, expected, tmp_path):
    cache = shutil.copytree(race[0], tmp_path / "cache")
    indices, code = (sorted(cache.rglob(pattern)) for pattern in ("*.nbi", "*.nbc"))
    for file in (indices[0], code[-1]):
        os.truncate(file, file.stat().st_size // 2)
    assert reports(start(FIRST, using(cache))) == [{"compiled": True, "result": expected}]


@pytest.mark.skipif(os.name != "posix", reason="needs POSIX permissions")
def test_read_only_package_and_home(expected, tmp_path):
    prefix = ()
    if os.geteuid() == 0:  # root must first give up its right to ignore permissions
        prefix = ("setpriv", "--bounding-set=-dac_override", "--inh-caps=-dac_override")
        if not shutil.which("setpriv") or subprocess.run([*prefix, "true"], check=False).returncode:
            pytest.skip("root cannot give up its rights here")
    ignored = shutil.ignore_patterns("__pycache__", "*.gz")
    shutil.copytree(Path(fn.__file__).parent, tmp_path / "fleetnet", ignore=ignored)
    folders = [tmp_path, *(path for path in tmp_path.rglob("*") if path.is_dir())]
    environment = {
        k: v for k, v in os.environ.items() if not k.endswith(("CACHE_DIR", "CACHE_HOME"))
    }
    environment |= {"HOME": str(tmp_path), "PYTHONPATH": str(tmp_path)}
    preamble = f"assert fn.__file__.startswith({str(tmp_path)!r})"
    before = set(tmp_path.rglob("*"))
    try:
        for folder in folders:
            folder.chmod(0o555)
        (report,) = reports(start(FIRST, environment, prefix=prefix, preamble=preamble))
    finally:
        for folder in folders:
            folder.chmod(0o755)
    assert report["result"] == expected
    assert set(tmp_path.rglob("*")) == before


def test_importing_and_asking_for_help_do_not_even_load_the_compiler():
    script = """if True:
        import atexit, sys
        atexit.register(lambda: print("numba" in sys.modules))
        import fleetnet
        fleetnet.Recipe([fleetnet.Dense(1)])
        from fleetnet.cli import main
        main()
    """
    output = subprocess.check_output([sys.executable, "-c", script, "--help"], text=True)
    assert "train" in output
    assert output.split()[-1] == "False"
