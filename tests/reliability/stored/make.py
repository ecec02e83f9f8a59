"""Writes a small model of each kind into a folder, with some rows and its predictions for them.

Every later version must open these files, so never write them again. When the format changes,
add a folder: python tests/reliability/stored/make.py tests/reliability/stored/format-2
"""

import json
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import polars as pl

import fleetnet as fn

random = np.random.default_rng(0)
RECIPE = fn.Recipe([fn.Dense(8, "tanh"), fn.Output()], optimizer=fn.Adam(0.03), batch_size=20)


def dense():
    X = random.normal(50, 10, (100, 4)).round(1)
    return fn.train(RECIPE, X, np.column_stack([X[:, 0] * X[:, 1], X[:, 2]])), X


def convolutional():
    X = random.random((100, 6, 6, 2)).round(1)
    layers = [fn.Conv2D(3, 3, "relu", padding=1), fn.MaxPool(), fn.Dropout(0.1), fn.Output()]
    y = np.where(X[..., 0].sum(axis=(1, 2)) > X[..., 1].sum(axis=(1, 2)), "red", "green")
    return fn.train(replace(RECIPE, layers=layers), X, y), X


def pruned():
    X = random.normal(size=(100, 5)).round(1)
    y = X[:, :3].argmax(axis=1)
    return fn.prune(fn.train(RECIPE, X, y), X, y, keep=0.3), X


def table():
    sizes, colours = random.lognormal(size=100).round(2), random.choice(["red", "tan", "blue"], 100)
    columns = {
        "size": [None, *sizes[1:].tolist()],
        "colour": colours,
        "made": (np.datetime64("2020-01-01") + random.integers(900, size=100)).astype(str),
        "sold": random.random(100) < 0.5,
    }
    X, y = pl.DataFrame(columns), np.where((sizes > 1) ^ (colours == "red"), "dear", "cheap")
    layers = [fn.Embedding(size=2, bins=4), *RECIPE.layers]
    return fn.train(replace(RECIPE, layers=layers, encoding=fn.Encoding(), bags=2), X, y), X


if __name__ == "__main__":
    folder = Path(sys.argv[1])
    folder.mkdir()
    for make in (dense, convolutional, pruned, table):
        model, X = make()
        rows = X[:4]
        record = {
            "rows": rows.to_dict(as_series=False) if make is table else rows.tolist(),
            "predictions": model.predict(rows).tolist(),
            "outputs": model.outputs(rows).tolist(),
            "parameters": model.parameter_count,
        }
        model.save(folder / f"{make.__name__}.safetensors")
        (folder / f"{make.__name__}.json").write_text(json.dumps(record) + "\n")
