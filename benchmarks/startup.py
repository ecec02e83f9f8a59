"""Times whole processes: imports, a first compilation, and reaching 98% on MNIST."""

import os
import pickle
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

from benchmarks.cases import LENET, Case
from benchmarks.interleave import best_seconds, print_row

RECIPES = [
    Case("784-512-10, dropout 0.2", "mnist", (512,), 125, 400, dropout=0.2),
    Case("LeNet-5", "mnist", (120, 84), 125, 400, front=LENET),
]
FIRST_FIT = """
import numpy as np, fleetnet as fn
X, y = np.eye(64, dtype="float32"), np.arange(64) % 4
fn.train(fn.Recipe([fn.Dense(16, "relu"), fn.Output()]), X, y, valid=(X, y)).predict(X)
"""


def python(*arguments, **environment):
    command, environment = [sys.executable, *map(str, arguments)], os.environ | environment
    return subprocess.run(command, env=environment, capture_output=True, check=True).stdout


def train_to_98(library, file):
    """Runs in a process of its own, which reads the same file whichever the library is."""
    from benchmarks.peers import TRAINERS

    with Path(file).open("rb") as stream:
        case, weights, training, (X, y) = pickle.load(stream)
    trainer = TRAINERS[library](case, weights, *training, os.cpu_count())
    for epoch in range(1, 100):
        trainer.epoch()
        if (trainer.outputs(X).argmax(axis=1) == y).mean() >= 0.98:
            return print(epoch)
    sys.exit("It did not reach 98%.")


def time_starts(folder):
    commands = {
        "`import fleetnet`": ("-c", "import fleetnet"),
        "`fleetnet --help`": ("-m", "fleetnet", "--help"),
        "`import torch`": ("-c", "import torch"),
    }
    rivals = {name: partial(python, *arguments) for name, arguments in commands.items()}
    fit = partial(python, "-c", FIRST_FIT, NUMBA_CACHE_DIR=str(folder / "numba"))
    seconds = best_seconds(rivals, rounds=3)
    seconds |= best_seconds({"A first fit, with an empty cache": fit}, rounds=1)
    seconds |= best_seconds({"The same fit again": fit}, rounds=2)
    print_row("Process", "Seconds", heading=True)
    for name, time in seconds.items():
        print_row(name, f"{time:.2f}")


def time_to_98(folder):
    import fleetnet as fn

    warm_cache = {
        "JAX_COMPILATION_CACHE_DIR": str(folder / "jax"),
        "JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS": "0",
    }
    libraries, file, epochs = ("fleetnet", "JAX", "PyTorch"), folder / "job.pickle", {}

    def run(library):
        epochs[library] = int(python("-m", "benchmarks.startup", library, file, **warm_cache))

    print_row("To 98% on the validation images", *libraries, "Ratio", heading=True)
    for case in RECIPES:
        training, (X, y) = case.rows()[0], fn.datasets.load("mnist").valid
        validation = X.reshape(-1, *training[0].shape[1:]), y
        file.write_bytes(pickle.dumps((case, case.network().weights, training, validation)))
        seconds = best_seconds({library: partial(run, library) for library in libraries}, rounds=2)
        own, *others = seconds.values()
        cells = [f"{seconds[name]:.1f} s, {epochs[name]} epochs" for name in libraries]
        print_row(case.name, *cells, f"{min(others) / own:.1f}")


if __name__ == "__main__":
    if sys.argv[1:]:
        train_to_98(*sys.argv[1:])
    else:
        with tempfile.TemporaryDirectory() as scratch:
            time_starts(Path(scratch))
            print()
            time_to_98(Path(scratch))
