"""The coverage and width of 90% intervals, against conformalised quantile regression by CatBoost.

Each .csv.gz or .parquet file in the folders is a table, whose target is the column `target` or
else the last. A small table is cross-validated, and a large one trains on 6,000 of its rows.
"""

import argparse
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from catboost import CatBoostRegressor
from joblib import Memory
from sklearn.model_selection import KFold

import fleetnet as fn

LEVEL = 0.9
MOST_ROWS, MOST_TEST_ROWS = 6000, 10_000
FEWEST_VALUES = 50
"""A target with fewer different values is taken for classes, and its table is skipped."""


def tables(folders):
    for path in sorted(path for folder in folders for path in folder.iterdir()):
        if path.name.endswith((".csv.gz", ".parquet")):
            X = pd.read_parquet(path) if path.suffix == ".parquet" else pd.read_csv(path)
            X = X.drop(columns="fold", errors="ignore")
            y = X.pop("target" if "target" in X else X.columns[-1])
            if pd.api.types.is_numeric_dtype(y) and y.nunique() >= FEWEST_VALUES:
                yield path.name, X, y.to_numpy(float)


def splits(count):
    if count <= MOST_ROWS:
        return list(KFold(5, shuffle=True, random_state=0).split(np.arange(count)))
    order = np.random.default_rng(0).permutation(count)
    return [(order[:MOST_ROWS], order[MOST_ROWS:][:MOST_TEST_ROWS])]


def ours(X, y, X_new):
    model = fn.train(fn.presets.TABLE.with_settings(task="regression"), X, y)
    return model.predict_interval(X_new, LEVEL)


def catboost(X, y, X_new):
    """Romano, Patterson and Candès (2019), with a quarter of the rows to calibrate on."""
    words = [name for name in X if not pd.api.types.is_numeric_dtype(X[name])]
    X, X_new = (x.astype(dict.fromkeys(words, str)) for x in (X, X_new))
    held, kept = np.split(np.random.default_rng(0).permutation(len(y)), [len(y) // 4])
    options = {"cat_features": words, "one_hot_max_size": 16, "allow_writing_files": False}
    low, high = (
        CatBoostRegressor(loss_function=f"Quantile:alpha={alpha:g}", verbose=0, **options).fit(
            X.iloc[kept], y[kept]
        )
        for alpha in ((1 - LEVEL) / 2, (1 + LEVEL) / 2)
    )
    misses = np.maximum(low.predict(X.iloc[held]) - y[held], y[held] - high.predict(X.iloc[held]))
    margin = np.sort(misses)[int(np.ceil(LEVEL * (len(held) + 1))) - 1]
    return low.predict(X_new) - margin, high.predict(X_new) + margin


def measure(method, X, y):
    """The share of test rows that are covered, and the mean width."""
    covered, widths = [], []
    for train, test in splits(len(y)):
        low, high = method(X.iloc[train], y[train], X.iloc[test])
        covered += list((low <= y[test]) & (y[test] <= high))
        widths += list(high - low)
    return np.mean(covered), np.mean(widths)


def varying_noise(rows, seed):
    """X, y, and the deviation of the noise, which rises twentyfold along one column."""
    random = np.random.default_rng(seed)
    X = pd.DataFrame(random.uniform(size=(rows, 6)), columns=list("abcdef"))
    noise = 0.1 * 20 ** X.c.to_numpy()
    return X, 3 * np.sin(5 * X.a) + 4 * X.b * X.d + noise * random.normal(size=rows), noise


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folders", nargs="*", type=Path)
    parser.add_argument("--cache", help="a folder that keeps CatBoost's results between runs")
    arguments = parser.parse_args()
    warnings.simplefilter("ignore", fn.DataWarning)
    peer, ratios = Memory(arguments.cache, verbose=0).cache(catboost), []
    print("| Table | Coverage | CatBoost's | Width | CatBoost's | Ratio |\n|" + "---|" * 6)
    for name, X, y in tables(arguments.folders):
        (covered, width), (peer_covered, peer_width) = (measure(f, X, y) for f in (ours, peer))
        ratios.append(width / peer_width)
        cells = f"{covered:.1%} | {peer_covered:.1%} | {width:,.5g} | {peer_width:,.5g}"
        print(f"| {name} | {cells} | {ratios[-1]:.2f} |", flush=True)
    if ratios:
        print(f"\nThe mean ratio of widths is {np.mean(ratios):.2f}.")

    (X, y, _), (X_new, y_new, noise) = varying_noise(3000, 0), varying_noise(20_000, 1)
    low, high = ours(X, y, X_new)
    covered, quarters = (low <= y_new) & (y_new <= high), pd.qcut(noise, 4, labels=False)
    print("\n| Quarter, from quiet to noisy | Coverage | Width |\n|---|---|---|")
    for quarter in range(4):
        rows = quarters == quarter
        print(f"| {quarter + 1} | {covered[rows].mean():.1%} | {(high - low)[rows].mean():.2f} |")


if __name__ == "__main__":
    main()
