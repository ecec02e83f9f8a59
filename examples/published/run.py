"""Trains the recipes in this folder on MNIST, and prints each error beside the published one."""

import argparse
import time
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

import fleetnet as fn


class Published(NamedTuple):
    error: float
    """On the test images, in per cent."""
    images: int
    """How many its source trained on."""
    pruned_from: str | None = None


RESULTS = {
    "weight-decay": Published(1.53, 60_000),
    "plain": Published(1.6, 50_000),
    "affine": Published(1.1, 50_000),
    "elastic": Published(0.7, 50_000),
    "dropout": Published(1.25, 60_000),
    "max-norm": Published(1.06, 60_000),
    "lenet-5": Published(0.95, 60_000),
    "lenet-300-100": Published(1.64, 60_000),
    "pruned": Published(1.59, 60_000, pruned_from="lenet-300-100"),
}


def fit(name: str, X: np.ndarray, y: np.ndarray, small: bool, threads: int | None) -> fn.Model:
    recipe = fn.Recipe.from_toml(Path(__file__).with_name(f"{name}.toml").read_text())
    if small:
        recipe = replace(recipe, epochs=2)
    if (whole := RESULTS[name].pruned_from) is None:
        return fn.train(recipe, X, y, threads=threads)
    model = fit(whole, X, y, small, threads)
    return fn.prune(
        model, X, y, keep=1 / 12, rounds=3, epochs=recipe.epochs, recipe=recipe, threads=threads
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help=f"any of {', '.join(RESULTS)}; by default all")
    parser.add_argument(
        "--validate",
        action="store_true",
        help="train on 50,000 images and score on the validation images, to choose settings",
    )
    parser.add_argument(
        "--small", action="store_true", help="validate, after two epochs on 1,000 images"
    )
    parser.add_argument("--threads", type=int)
    options = parser.parse_args()
    if unknown := set(options.names) - set(RESULTS):
        parser.error(f"there is no recipe named {unknown.pop()}: use {', '.join(RESULTS)}")

    mnist = fn.datasets.load("mnist")
    X, y = map(np.concatenate, zip(mnist.train, mnist.valid, strict=True))
    tests = not (options.validate or options.small)
    scored, kind = (mnist.test, "Test") if tests else (mnist.valid, "Validation")
    print(f"{'Recipe':<14}{'Images':>8}{kind + ' error':>18}{'Published':>11}{'Seconds':>9}")
    for name in options.names or RESULTS:
        published = RESULTS[name]
        images = published.images if tests else 1000 if options.small else len(mnist.train.y)
        start = time.perf_counter()
        model = fit(name, X[:images], y[:images], options.small, options.threads)
        seconds = time.perf_counter() - start
        error = model.evaluate(*scored, threads=options.threads).error
        print(
            f"{name:<14}{images:>8,}{error:>18.2%}{published.error:>10.2f}%{seconds:>9.0f}",
            flush=True,
        )


if __name__ == "__main__":
    main()
