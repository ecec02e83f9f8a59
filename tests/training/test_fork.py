"""Servers such as gunicorn load a model, use it, and then fork."""

import subprocess
import sys

import pytest

SCRIPT = """
import os, signal, sys
import numpy as np, pandas as pd, polars as pl
import fleetnet as fn

columns = {"x": np.arange(600) ** 0.5, "town": ["Ayr", "Rye"] * 300}
columns["day"] = ["2024-01-31", "1 May 24"] * 300
pd.DataFrame(columns).to_csv(sys.argv[1], index=False)
frame = pl.DataFrame(columns).sort("x")
recipe = fn.Recipe([fn.Dense(4), fn.Output()], encoding=fn.Encoding(), epochs=1)
model = fn.train(recipe, frame, columns["x"])

def answers():
    tables = columns, frame, pl.DataFrame(columns), pd.DataFrame(columns)
    return [model.predict(table) for table in (*tables, fn.read_table(sys.argv[1]))]

before = answers()
if not (child := os.fork()):
    signal.alarm(60)
    os._exit(0 if np.array_equal(answers(), before) else 1)
sys.exit(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]))
"""


@pytest.mark.skipif(sys.platform != "linux", reason="Windows has no fork, and macOS no safe one")
def test_a_table_model_predicts_in_a_forked_child(tmp_path):
    subprocess.run([sys.executable, "-c", SCRIPT, tmp_path / "rows.csv"], check=True)
