"""What more rows, regularisers, other types of input and a busy machine cost in training."""

import subprocess
import sys
import tempfile
import tracemalloc
from contextlib import ExitStack
from functools import partial
from pathlib import Path

import numpy as np

import fleetnet as fn
from benchmarks.cases import SIX
from benchmarks.interleave import best_seconds, print_row
from fleetnet.threads import available_cores

CASES = {case.name: case for case in SIX}


def compare(name, plain, changed, rounds=5):
    plain(), changed()
    before, after = best_seconds({"plain": plain, "changed": changed}, rounds).values()
    print_row(name, f"{before:.2f} s", f"{after:.2f} s", f"{after / before:.2f}")


def compare_times(X, y):
    train = partial(fn.train, X=X, y=y)
    default = CASES["default"].recipe(epochs=5)
    print_row("Change", "Before", "After", "Ratio", heading=True)
    tenth = partial(fn.train, default, X[:5000], y[:5000])
    compare("Ten times the rows", tenth, partial(train, default))

    wide = CASES["wide"].recipe(epochs=1)
    dropped = wide.with_settings({"layers": [x for d in wide.layers for x in (fn.Dropout(0.2), d)]})
    compare("Dropout before each layer of `wide`", partial(train, wide), partial(train, dropped), 3)
    simard = wide.with_settings({"layers": wide.layers[1:]})
    elastic = simard.with_settings({"augment": fn.Elastic()})
    compare("Elastic distortion for 784-800-10", partial(train, simard), partial(train, elastic))

    alone, cores = partial(train, default, threads=1), available_cores()
    compare("From one thread to four per core", alone, partial(train, default, threads=4 * cores))
    with ExitStack() as stack:
        for _ in range(cores):
            hog = stack.enter_context(subprocess.Popen([sys.executable, "-c", "while True: pass"]))
            stack.callback(hog.kill)
        compare("From one thread to all, with every core busy", alone, partial(train, default), 3)


def compare_memory(X, y, folder):
    np.save(folder / "X.npy", X)
    inputs = {
        "float32": X,
        "uint8": (X > 0.5).astype(np.uint8),
        "memory-mapped": np.load(folder / "X.npy", mmap_mode="r"),
    }
    recipe = CASES["default"].recipe(epochs=1)
    print_row("Input", "Its size", "Peak memory besides", heading=True)
    for name, array in inputs.items():
        fn.train(recipe, array, y)
        tracemalloc.start()
        fn.train(recipe, array, y)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        print_row(name, f"{array.nbytes / 1e6:.0f} MB", f"{peak / 1e6:.1f} MB")


if __name__ == "__main__":
    mnist = fn.datasets.load("mnist")
    compare_times(*mnist.train)
    print()
    with tempfile.TemporaryDirectory() as scratch:
        compare_memory(*mnist.train, Path(scratch))
