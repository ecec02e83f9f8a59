"""Times the encoder or, on a CSV file with text, scores a model against TF-IDF with ridge.

The error is 1 - ROC AUC for two classes, or else the RMSE over the target's deviation, on a
quarter of the rows. The ridge regression gets the best of nine settings on those very rows.
"""

import argparse
import timeit
import warnings

import numpy as np
import pandas as pd
import polars as pl
from scipy import sparse
from sklearn import metrics
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import Ridge
from sklearn.preprocessing import OneHotEncoder

import fleetnet as fn

TERMS = [
    {},
    {"ngram_range": (1, 2), "sublinear_tf": True},
    {"analyzer": "char_wb", "ngram_range": (3, 4), "sublinear_tf": True},
]


def time_encoder(rows=1_000_000):
    random = np.random.default_rng(0)
    numbers = {f"x{n}": random.gamma(1 + n**2, size=rows).round(3) for n in range(14)}
    words = {
        f"c{n}": random.choice([f"Kind {k}" for k in range(5 + 5 * n)], rows) for n in range(5)
    }
    days = np.datetime64("2020-01-01") + random.integers(1000, size=rows)
    table = pd.DataFrame(numbers | words | {"day": days})
    recipe = fn.Recipe([fn.Embedding(), fn.Output()], encoding=fn.Encoding(), epochs=1)
    encode = fn.train(recipe, table[:3000], table["x9"][:3000]).encoder.transform
    cases = {
        "a list of one record": [table.iloc[0].to_dict()],
        "a Polars frame of one row": pl.from_pandas(table[:1]),
        "a pandas frame of one row": table[:1].copy(),
        "a pandas frame of a million rows": table,
    }
    for name, X in cases.items():
        calls = 1 if X is table else 100
        seconds = min(timeit.repeat(lambda X=X: encode(X), number=calls, repeat=3)) / calls
        print(f"{name:34}{1000 * seconds:10.2f} ms")


def score_text(path, target, columns, takes_logarithm):
    table = pd.read_csv(path).sample(frac=1, random_state=0)
    X, y, cut = table[columns], table[target].to_numpy(), len(table) * 3 // 4
    has_classes = y.dtype == object
    y = (y == y[0]) * 1 if has_classes else np.log(y) if takes_logarithm else y

    def error(answers):
        if has_classes:
            return 1 - metrics.roc_auc_score(y[cut:], answers)
        return metrics.root_mean_squared_error(y[cut:], answers) / y[cut:].std()

    model = fn.train(fn.presets.TABLE, X[:cut], y[:cut])
    ours = error(model.predict_proba(X[cut:])[:, 1] if has_classes else model.predict(X[cut:]))
    texts = [name for name, reading in model.encoder.readings.items() if reading == "text"]
    others = [OneHotEncoder().fit_transform(X[[x]].astype(str)) for x in X if x not in texts]
    theirs = []
    for terms in TERMS:
        vectors = [TfidfVectorizer(**terms).fit(X[x][:cut]).transform(X[x]) for x in texts]
        matrix = sparse.hstack(vectors + others).tocsr()
        ridges = (Ridge(penalty).fit(matrix[:cut], y[:cut]) for penalty in (0.3, 1, 3))
        theirs += [error(ridge.predict(matrix[cut:])) for ridge in ridges]
    print(f"text in {', '.join(texts)}: fleetnet {ours:.3f}, TF-IDF with ridge {min(theirs):.3f}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file", nargs="?")
    parser.add_argument("--target")
    parser.add_argument("--columns", nargs="+")
    parser.add_argument("--log", action="store_true", help="predict the target's logarithm")
    args = parser.parse_args()
    warnings.simplefilter("ignore")
    if args.file:
        score_text(args.file, args.target, args.columns, args.log)
    else:
        time_encoder()


if __name__ == "__main__":
    main()
