"""Scores the table defaults on a folder of real tables, beside any errors that it lists.

    python -m benchmarks.tables FOLDER [--time-limit 60] [--fold 1] [--catboost] [--only NAME ...]

docs/tables.md describes the two layouts of a folder. The peer needs `pip install catboost`.
"""

import argparse
import json
import warnings
from pathlib import Path
from time import perf_counter

import numpy as np
import pandas as pd
from scipy.optimize import minimize
from scipy.special import expit, log_expit
from scipy.stats import gmean
from sklearn import metrics

import fleetnet as fn
from benchmarks.interleave import print_row

ANCHOR = "RF (default)"
PEERS = ["CAT (default)", "CAT (tuned + ensemble)", "REALMLP_GPU (tuned + ensemble)"]


def fitted(X, y, is_regression, seed, options):
    kind = "Regressor" if is_regression else "Classifier"
    if not options.catboost:
        limit = {"time_limit": options.time_limit} if options.time_limit else {}
        return getattr(fn, f"Tabular{kind}")(random_state=seed, **limit).fit(X, y)
    import catboost

    settings = {"random_seed": seed, "verbose": 0, "allow_writing_files": False}
    categories = list(X.select_dtypes(exclude="number"))
    return getattr(catboost, f"CatBoost{kind}")(cat_features=categories, **settings).fit(X, y)


def on_a_fold(name, about, options):
    """TabArena's errors: RMSE, 1 - ROC AUC for two classes, and log loss for more."""
    X, task = pd.read_parquet(options.folder / f"{name}.parquet"), about["task"]
    y, is_test = X.pop("target").to_numpy(), X.pop("fold").to_numpy() == options.fold
    model = fitted(X[~is_test], y[~is_test], task == "regression", 0, options)
    if task == "regression":
        return metrics.root_mean_squared_error(y[is_test], model.predict(X[is_test]))
    chances = model.predict_proba(X[is_test])
    if task == "binary":
        return 1 - metrics.roc_auc_score(y[is_test], chances[:, 1])
    return metrics.log_loss(y[is_test], chances, labels=model.classes_)


def on_three_shuffles(name, about, options):
    """The share misclassified, or the RMSE over the target's deviation."""
    table = pd.read_csv(options.folder / f"{name}.csv.gz", keep_default_na=False, na_values="")
    errors, is_regression = [], about["task"] == "regression"
    for seed in range(3):
        X = table.drop_duplicates().sample(frac=1, random_state=seed)[:12_000]
        y, cut = X.pop(about["target"]).to_numpy(), len(X) * 3 // 4
        guess = np.ravel(fitted(X[:cut], y[:cut], is_regression, seed, options).predict(X[cut:]))
        if is_regression:
            errors.append(metrics.root_mean_squared_error(y[cut:], guess) / y[cut:].std())
        else:
            errors.append(np.mean(guess != y[cut:]))
    return np.mean(errors)


def elo(errors):
    """Bradley and Terry's ratings of a frame's columns, from who beats whom in each row."""
    ours, theirs = errors.to_numpy()[:, :, None], errors.to_numpy()[:, None, :]
    wins = np.sum(ours < theirs, axis=0) + np.sum(ours == theirs, axis=0) / 2 + 0.01

    def surprise(strengths):
        lead = strengths[:, None] - strengths
        upsets = wins * expit(-lead)
        return -np.sum(wins * log_expit(lead)), upsets.sum(axis=0) - upsets.sum(axis=1)

    strengths = pd.Series(minimize(surprise, np.zeros(len(wins)), jac=True).x, errors.columns)
    return 1000 + 400 / np.log(10) * (strengths - strengths[ANCHOR])


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--time-limit", type=float)
    parser.add_argument("--fold", type=int, default=0)
    parser.add_argument("--catboost", action="store_true")
    parser.add_argument("--only", nargs="+")
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    folder, known = options.folder, pd.DataFrame()
    if (folder / "index.csv").exists():
        index, score = pd.read_csv(folder / "index.csv", index_col="name").T, on_a_fold
        if options.fold == 0 and (folder / "published.csv").exists():
            known = pd.read_csv(folder / "published.csv", index_col="dataset")
    else:
        index, score = json.loads((folder / "index.json").read_text()), on_three_shuffles
        if (folder / "peers.json").exists():
            known = pd.read_json(folder / "peers.json")
    peers, errors, began = PEERS if ANCHOR in known else list(known), {}, perf_counter()

    print_row("Table", "Error", "Seconds", *peers, heading=True)
    for name in options.only or index:
        start = perf_counter()
        errors[name] = score(name, index[name], options)
        others = (f"{known.loc[name, peer]:.5g}" for peer in peers)
        print_row(name, f"{errors[name]:.5g}", f"{perf_counter() - start:.1f}", *others)
    seconds, table = f"{perf_counter() - began:.0f}", known.reindex(list(errors)).assign(own=errors)
    if ANCHOR in known:
        own, *others = (f"{rating:.0f}" for rating in elo(table)[["own", *peers]])
        print_row("Elo", own, seconds, *others)
    else:
        ratios = (gmean((table.own + 0.01) / (table[peer] + 0.01)) for peer in peers)
        print_row("Error over theirs", "", seconds, *(f"{ratio:.3f}" for ratio in ratios))


if __name__ == "__main__":
    main()
