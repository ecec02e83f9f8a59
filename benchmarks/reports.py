"""Times the HTML report, for a run on MNIST and for a sweep of 100 trials."""

import tempfile
import time
from pathlib import Path

import fleetnet as fn


def main() -> None:
    mnist = fn.datasets.load("mnist")
    recipe = fn.Recipe([fn.Dense(800, "relu"), fn.Output()], epochs=2)
    model = fn.train(recipe, *mnist.train, valid=mnist.valid)
    model.predict(mnist.test.X)  # compiles, if the cache is empty
    few = mnist.train.X[:500], mnist.train.y[:500]
    small = recipe.with_settings({"layers.0.units": 20, "epochs": 20})
    rates = {"optimizer.learning_rate": fn.Between(1e-4, 0.1, log=True)}
    sweep = fn.sweep(small, rates, *few, draws=100, test=mnist.test)

    cases = {"784-800-10, imports included": model, "The same, again": model, "100 trials": sweep}
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "report.html")
        for name, result in cases.items():
            start = time.perf_counter()
            fn.write_report(result, path, test=mnist.test)
            seconds = time.perf_counter() - start
            print(f"{name:<30}{seconds:>6.2f} s{path.stat().st_size / 1e6:>6.2f} MB")


if __name__ == "__main__":
    main()
