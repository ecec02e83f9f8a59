"""Times whole `fit` calls of fleetnet's MLPClassifier and scikit-learn's, at the same settings.

Every setting is the default but for `max_iter`, which shortens the large cases. That favours
scikit-learn, since checking the input and planning then weigh more. Compiling is left out.
"""

import argparse
import warnings
from functools import partial
from statistics import geometric_mean

import numpy as np
from scipy import sparse
from sklearn import datasets, neural_network

import fleetnet as fn
from benchmarks.interleave import best_seconds, print_row

KINDS = {"scikit-learn": neural_network.MLPClassifier, "fleetnet": fn.MLPClassifier}


def iris():
    return datasets.load_iris(return_X_y=True)


def digits():
    X, y = datasets.load_digits(return_X_y=True)
    return X / 16, y


def dense(rows=20_000):
    return datasets.make_classification(rows, 32, n_informative=16, n_classes=4, random_state=0)


def mnist(rows=None):
    X, y = fn.datasets.load("mnist").train
    return X[:rows].reshape(-1, 784), y[:rows]


def words():
    random = np.random.default_rng(0)
    X = sparse.random_array((10_000, 50_000), density=0.002, format="csr", rng=random)
    return X, (X @ random.normal(size=(50_000, 4))).argmax(axis=1)


FITS = {
    "adam": [
        ("iris", iris, 200),
        ("digits", digits, 100),
        ("20,000 x 32", dense, 10),
        ("MNIST", mnist, 3),
        ("sparse 10,000 x 50,000", words, 1),
    ],
    "lbfgs": [
        ("iris", iris, 100),
        ("digits", digits, 50),
        ("20,000 x 32", dense, 20),
        ("MNIST, 10,000 rows", partial(mnist, 10_000), 15),
    ],
}


def compare(name, work, rounds):
    """Prints and returns the ratio. `work` takes an estimator class, and returns its last loss."""
    losses = {}

    def run(library):
        losses[library] = work(KINDS[library])

    seconds = best_seconds({library: partial(run, library) for library in KINDS}, rounds)
    ratio = seconds["scikit-learn"] / seconds["fleetnet"]
    times = (f"{1e3 * x:,.1f}" for x in seconds.values())
    print_row(name, *times, f"{ratio:.2f}", ", ".join(f"{x:.5f}" for x in losses.values()))
    return ratio


def fit(kind, X, y, **settings):
    return kind(random_state=0, **settings).fit(X, y).loss_


def whole_fits(solver, rounds):
    ratios = []
    for name, load, iterations in FITS[solver]:
        X, y = load()
        for dtype in ("float32", "float64"):
            work = partial(fit, X=X.astype(dtype), y=y, solver=solver)
            work(fn.MLPClassifier, max_iter=1)
            title = f"{solver}, {name}, {dtype}, max_iter={iterations}"
            ratios.append(compare(title, partial(work, max_iter=iterations), rounds))
    return f"{solver}: geometric mean {geometric_mean(ratios):.2f}x, least {min(ratios):.2f}x."


def many_fits(count):
    tables = [datasets.make_classification(200, 5, random_state=seed) for seed in range(count)]
    fit(fn.MLPClassifier, *tables[0])
    compare(f"{count:,} fits on 200 x 5", lambda kind: [fit(kind, *t) for t in tables][-1], 1)


def partial_fits(rounds):
    X, y = dense()

    def work(kind):
        model = kind(random_state=0)
        for rows in np.split(np.arange(len(y)), 200):
            model.partial_fit(X[rows], y[rows], classes=[0, 1, 2, 3])
        return model.loss_

    compare("200 calls of partial_fit on 100 x 32", work, rounds + 1)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parts = [*FITS, "many", "partial"]
    parser.add_argument("--only", nargs="+", choices=parts, default=parts)
    parser.add_argument("--rounds", type=int, default=2)
    parser.add_argument("--fits", type=int, default=200, help="the length of the loop of fits")
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    print_row("Case", *(f"{name}, ms" for name in KINDS), "Ratio", "Losses", heading=True)
    means = [whole_fits(solver, options.rounds) for solver in FITS if solver in options.only]
    if "many" in options.only:
        many_fits(options.fits)
    if "partial" in options.only:
        partial_fits(options.rounds)
    print("", *means, sep="\n")


if __name__ == "__main__":
    main()
