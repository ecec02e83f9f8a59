"""`explain` against exact Shapley values, and against the time of shap's permutation explainer.

The exact values are marginal, with training rows as the background. shap runs with its defaults
on the encoded rows, so it pays nothing for encoding. It explains a few rows, one at a time as it
always does, and its time is scaled to 1,000.
"""

import argparse
import time
import warnings
from math import comb
from pathlib import Path

import numpy as np
import pandas as pd
import shap

import fleetnet as fn

ROWS, TIMED_ROWS = 2000, 1000
EXACT_ROWS, EXACT_BACKGROUND, SHAP_ROWS = 25, 200, 3


def made_up(rows, columns):
    """Correlated numbers, a skewed one and two categories, with interactions of two and three."""
    random = np.random.default_rng(0)
    x = random.normal(size=(columns - 2, rows)) + 0.7 * random.normal(size=rows)
    x[5] = np.exp(x[5] / 2)
    town, kind = random.choice(6, rows, p=np.arange(1, 7) / 21), random.random(rows) < 0.3
    y = x[0] * x[1] + 2 * np.sin(x[2]) + np.where(kind, 2, -1) * x[3] + town % 3 * x[5]
    y += 2 * (x[0] > 0) * (x[4] > 0) * (town > 2) + 0.3 * random.normal(size=rows)
    X = pd.DataFrame(x.T).add_prefix("x")
    return X.assign(town=np.array(list("ABCDEF"))[town], kind=np.where(kind, "new", "old")), y


def exact_shapley(predict, rows, background):
    """From all 2^columns coalitions."""
    count = rows.shape[1]
    own = rows.iloc[np.arange(len(rows)).repeat(len(background))].reset_index(drop=True)
    others = pd.concat([background] * len(rows), ignore_index=True)
    values = np.zeros(rows.shape)
    for coalition in range(2**count):
        known = (coalition >> np.arange(count) & 1).astype(bool)
        mixed = others.assign(**{name: own[name] for name in rows.columns[known]})
        worth, size = predict(mixed).reshape(len(rows), -1).mean(axis=1), known.sum()
        if size > 0:
            values[:, known] += worth[:, None] / (count * comb(count - 1, size - 1))
        if size < count:
            values[:, ~known] -= worth[:, None] / (count * comb(count - 1, size))
    return values


def seconds(work):
    began = time.perf_counter()
    work()
    return time.perf_counter() - began


def accuracy(name, model, X, y):
    rows = X[ROWS:][:EXACT_ROWS]
    found = model.explain(rows)
    gap = abs(found.base + found.contributions.sum(axis=1) - model.predict(rows)).max() / y.std()
    exact = exact_shapley(model.predict, rows[list(found.columns)], X[:EXACT_BACKGROUND])
    correlation = np.corrcoef(found.contributions.ravel(), exact.ravel())[0, 1]
    print(f"{name}: correlation {correlation:.3f}; sums are within {gap:.0e} of the deviation")


def speed(model, X):
    def predict(matrix):
        return model.task.decode(model.mean_outputs({model.inputs: matrix.astype(np.float32)}))

    matrix = model.inputs.matrix(X)
    peer = shap.PermutationExplainer(predict, matrix[:ROWS])
    peer(matrix[-1:], silent=True), model.explain(X[-1:])  # they compile
    theirs = seconds(lambda: peer(matrix[ROWS:][:SHAP_ROWS], silent=True)) * TIMED_ROWS / SHAP_ROWS
    ours = seconds(lambda: model.explain(X[ROWS:][:TIMED_ROWS]))
    print(f"{TIMED_ROWS:,} rows: {ours:.1f} s, against shap's {theirs:.0f} s ({ours / theirs:.3f})")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=["accuracy", "speed", "wide"])
    parser.add_argument("--table", type=Path, help="a CSV file of a few columns and then a target")
    parser.add_argument("--bags", type=int, help="train this many networks, not the default model")
    arguments = parser.parse_args()
    warnings.simplefilter("ignore", fn.DataWarning)
    X, y = made_up(ROWS + TIMED_ROWS, 200 if arguments.part == "wide" else 8)
    if arguments.table:
        X = pd.read_csv(arguments.table).sample(frac=1, random_state=0)
        y = X.pop(X.columns[-1]).to_numpy(float)
    estimator = fn.TabularRegressor(bags=arguments.bags, random_state=0)
    model = estimator.fit(X[:ROWS], y[:ROWS]).model_
    print(model)
    if arguments.part == "accuracy":
        accuracy(arguments.table.name if arguments.table else "Made-up", model, X, y)
    elif arguments.part == "speed":
        speed(model, X)
    else:
        for rows in (1, 1, 100):
            print(f"{rows} of 200 columns: {seconds(lambda n=rows: model.explain(X[-n:])):.1f} s")


if __name__ == "__main__":
    main()
