"""The training time of `fleetnet train mnist`, beside 15 epochs of scikit-learn's default MLP.

python -m benchmarks.mnist [SEEDS]
"""

import json
import subprocess
import sys
import tempfile
import warnings
from statistics import median
from time import perf_counter

from sklearn.exceptions import ConvergenceWarning
from sklearn.neural_network import MLPClassifier

import fleetnet as fn


def run_command(*flags):
    """The whole command's seconds, and its results."""
    command = [sys.executable, "-m", "fleetnet", "train", "mnist", "--json", *flags]
    with tempfile.TemporaryDirectory() as folder:
        began = perf_counter()
        done = subprocess.run(command, cwd=folder, capture_output=True, check=True)
        return perf_counter() - began, json.loads(done.stdout)


def run_scikit_learn(mnist, seed):
    """The seconds of `fit`, on the same float32 rows, and the test accuracy."""
    (X, y), (X_test, y_test) = ((X.reshape(len(X), -1), y) for X, y in (mnist.train, mnist.test))
    began = perf_counter()
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        model = MLPClassifier(max_iter=15, random_state=seed).fit(X, y)
    return perf_counter() - began, model.score(X_test, y_test)


def main(seeds=3):
    mnist = fn.datasets.load("mnist")
    run_command("--epochs", "1", "--no-report")  # fills the compile cache
    print("seed  fleetnet: training  command  accuracy  scikit-learn: training  accuracy")
    ratios = []
    for seed in range(seeds):
        whole, ours = run_command("--seed", str(seed))
        seconds, accuracy = run_scikit_learn(mnist, seed)
        ratios.append(seconds / ours["seconds"])
        print(
            f"{seed:4}  {ours['seconds']:16.1f} s  {whole:5.1f} s  {ours['test']['accuracy']:8.2%}"
            f"  {seconds:20.1f} s  {accuracy:8.2%}",
            flush=True,
        )
    print(f"fleetnet's training ends {median(ratios):.1f} times as soon (median).")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
