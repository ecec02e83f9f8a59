"""Times a sweep beside JAX, and cross-validation beside scikit-learn, with each side's scores."""

import argparse
import multiprocessing
import os
import tempfile
import time
import tracemalloc
import warnings
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from importlib import import_module

import numpy as np

import fleetnet as fn
from benchmarks.cases import SIX

CASES = {case.name: case for case in SIX}
RATES, EPOCHS = [0.5, 0.2, 0.1, 0.05, 0.01, 0.005], 30
FOLDS = 10
CROSS_VALIDATED = {"small": (20_000, 20), "default": (40_000, 10)}
"""The rows and the epochs of each case."""


def timed(function, *arguments, **options):
    began = time.perf_counter()
    result = function(*arguments, **options)
    return time.perf_counter() - began, result


def fleetnet_sweep(mnist):
    recipe = CASES["classic"].recipe(epochs=EPOCHS, init=fn.Uniform(0.1))
    vary = {"optimizer.learning_rate": RATES}
    result = fn.sweep(recipe, vary, *mnist.train, valid=mnist.valid, test=mnist.test, test_all=True)
    return [trial.test.headline.value for trial in result.trials]


def jax_sweep(mnist, together):
    """One compiled epoch serves every rate. Under `vmap`, the six networks share each batch."""
    import jax

    def logits(weights, X):
        (W, b), (V, c) = weights
        return jax.nn.sigmoid(X @ W + b) @ V + c

    def score(weights, X, y):
        z = logits(weights, X)
        loss = -(jax.nn.log_softmax(z) * jax.nn.one_hot(y, 10)).sum(axis=1).mean()
        return loss, (z.argmax(axis=1) == y).mean()

    def epoch(weights, rate, batches, train, valid):
        def step(weights, rows):
            batch = (part[rows] for part in train)
            figures, slopes = jax.value_and_grad(score, has_aux=True)(weights, *batch)
            return jax.tree.map(lambda w, g: w - rate * g, weights, slopes), figures

        weights, figures = jax.lax.scan(step, weights, batches)
        return weights, (jax.tree.map(jax.numpy.mean, figures), score(weights, *valid))

    def fit(rate):
        random, lead = np.random.default_rng(0), np.shape(rate)
        weights = [
            (np.float32(random.uniform(-0.1, 0.1, lead + s)), np.zeros(lead + s[1:], np.float32))
            for s in [(784, 100), (100, 10)]
        ]
        for _ in range(EPOCHS):
            batches = np.int32(random.permutation(len(train[1])).reshape(-1, 100))
            weights, _ = epoch(weights, rate, batches, train, valid)
        return np.asarray(final(weights, *test)[1])

    parts = mnist.train, mnist.valid, mnist.test
    train, valid, test = jax.device_put([(X.reshape(-1, 784), np.int32(y)) for X, y in parts])
    final = jax.jit(jax.vmap(score, (0, None, None)) if together else score)
    epoch = jax.jit(jax.vmap(epoch, (0, 0, None, None, None)) if together else epoch)
    return fit(np.float32(RATES)) if together else [fit(rate) for rate in np.float32(RATES)]


def _after_imports(sweep, modules, cores):
    if cores and hasattr(os, "sched_setaffinity"):
        os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:cores])
    for module in modules:
        import_module(module)
    return timed(sweep, fn.datasets.load("mnist"))


def in_new_process(sweep, *modules, cores=None):
    """Compiling is timed, but importing and reading the data are not."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
        return process.submit(_after_imports, sweep, modules, cores).result()


def time_sweeps(peers):
    own, results = ("fleetnet.studies.sweep", "fleetnet.engine.compiled.program"), {}
    with tempfile.TemporaryDirectory() as os.environ["NUMBA_CACHE_DIR"]:
        results["fleetnet, first run ever"] = in_new_process(fleetnet_sweep, *own)
        results["fleetnet"] = in_new_process(fleetnet_sweep, *own)
    del os.environ["NUMBA_CACHE_DIR"]
    if peers:
        # One network this small trains faster in JAX on one core than on two.
        results["JAX in turn"] = in_new_process(partial(jax_sweep, together=False), "jax", cores=1)
        results["JAX under vmap"] = in_new_process(partial(jax_sweep, together=True), "jax")
    bar = min((x for name, (x, _) in results.items() if "JAX" in name), default=np.nan)
    print(f"| Six rates | Seconds | Speed over JAX | Test accuracy at {RATES} |\n|---|---|---|---|")
    for name, (seconds, scores) in results.items():
        shown = ", ".join(f"{100 * score:.1f}" for score in scores)
        print(f"| {name} | {seconds:.2f} | {bar / seconds:.2f}x | {shown} |")


def scikit_learn_folds(case, X, y, epochs):
    from sklearn.model_selection import cross_val_score
    from sklearn.neural_network import MLPClassifier

    options = {"batch_size": case.batch_size, "max_iter": epochs, "n_iter_no_change": epochs}
    with warnings.catch_warnings(action="ignore"):  # that it has not converged
        network = MLPClassifier(case.hidden, alpha=0, random_state=0, **options)
        return cross_val_score(network, X, y, cv=FOLDS, n_jobs=2).mean()


def peak_memory(function, *arguments, **options):
    tracemalloc.start()
    function(*arguments, **options)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak


def time_folds(peers, rounds=2):
    columns = "scikit-learn, s | Two cores, s | Ratio | One core, s | Ratio | Peak memory / data"
    print(f"| Ten folds | {columns} | Accuracies |\n" + "|---" * 8 + "|")
    for name, (rows, epochs) in CROSS_VALIDATED.items():
        case = CASES[name]
        X, y = (part[:rows] for part in case.rows()[0])
        folds = partial(fn.cross_validate, X=X, y=y, folds=FOLDS)
        folds(case.recipe(epochs=1))
        memory = peak_memory(folds, case.recipe(epochs=1), threads=2) / X.nbytes
        recipe = case.recipe(epochs=epochs)
        runs = [timed(folds, recipe, threads=n) for _ in range(rounds) for n in (1, 2)]
        one, two = (min(seconds for seconds, _ in runs[start::2]) for start in (0, 1))
        peer = score = np.nan
        if peers:
            scikit_learn_folds(case, X[:2000], y[:2000], 1)  # starts its processes
            peer, score = timed(scikit_learn_folds, case, X, y, epochs)
        print(
            f"| {name}, {rows:,} rows, {epochs} epochs | {peer:.2f} | {two:.2f} | {peer / two:.1f}x"
            f" | {one:.2f} | {one / two:.2f}x | {memory:.2f} | {score:.3f}, {runs[0][1].mean:.3f} |"
        )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parts = {"sweep": time_sweeps, "folds": time_folds}
    parser.add_argument("part", choices=parts)
    parser.add_argument("--no-peers", action="store_true", help="time fleetnet alone")
    options = parser.parse_args()
    parts[options.part](peers=not options.no_peers)
