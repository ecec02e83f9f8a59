"""The table defaults on cases whose right answers are known."""

import tempfile
import warnings
from pathlib import Path
from time import perf_counter

import numpy as np
from sklearn.datasets import make_regression

import fleetnet as fn
from benchmarks.interleave import print_row


def few_columns_among_many(seed):
    X, y = make_regression(700, 2000, n_informative=5, noise=10, random_state=seed)
    regressor = fn.TabularRegressor(random_state=0).fit(X[:200], y[:200])
    with tempfile.TemporaryDirectory() as folder:
        regressor.save(file := Path(folder, "model"))
        return f"R² {regressor.score(X[200:], y[200:]):.3f}, {file.stat().st_size / 1e6:.1f} MB"


def trend(seed):
    area = np.random.default_rng(seed).uniform(40, 120, (500, 1))
    prices = fn.TabularRegressor(random_state=0).fit(area, 3 * area[:, 0])
    return ", ".join(f"{prices.predict([[x]])[0]:.0f} at {x:g}" for x in (150, 240, 1e9))


def log_normal(seed):
    random = np.random.default_rng(seed)
    X = random.normal(size=(12_000, 5))
    mean = np.exp(1.5 * X[:, 0] + X[:, 1] / 2)
    y = mean * random.lognormal(-0.125, 0.5, len(X))
    found = fn.TabularRegressor(random_state=0).fit(X[:2000], y[:2000]).predict(X[2000:])
    return f"{np.mean(found < 0):.1%} negative, {found.mean() / mean[2000:].mean():.2f} of the mean"


def borehole(seed):
    """The flow of water through a borehole, by Morris, Mitchell and Ylvisaker (1993)."""
    low = 0.05, 100, 63070, 990, 63.1, 700, 1120, 9855
    high = 0.15, 50_000, 115_600, 1110, 116, 820, 1680, 12_045
    X = np.random.default_rng(seed).uniform(low, high, (2000, 8))
    rw, r, Tu, Hu, Tl, Hl, L, Kw = X.T
    log = np.log(r / rw)
    y = 2 * np.pi * Tu * (Hu - Hl) / (log * (1 + 2 * L * Tu / (log * rw**2 * Kw) + Tu / Tl))
    return f"RMSE {fn.autofit((X, y)).test.headline.value / y.std():.4f} of the deviation"


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    print_row("Case", "Seed", "Result", "Seconds", heading=True)
    for case in few_columns_among_many, trend, log_normal, borehole:
        for seed in 10, 11:
            began = perf_counter()
            result = case(seed)
            print_row(case.__name__, str(seed), result, f"{perf_counter() - began:.1f}")
