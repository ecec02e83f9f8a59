"""Times a default table model: on one record, and `fleetnet predict` on a large file.

With `--against`, another version of fleetnet trains the model, and both predict with that file.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import warnings
from contextlib import chdir
from functools import partial
from pathlib import Path

import numpy as np
import polars as pl

import fleetnet as fn
from benchmarks.interleave import best_seconds, print_row

TRAINING_ROWS = 2000


def customers(rows):
    """Twelve numbers, some with gaps, six categories, a boolean, a date, and last a label."""
    random = np.random.default_rng(0)
    table = {f"amount {i}": random.lognormal(i / 3, 1, rows).round(2) for i in range(4)}
    table |= {f"level {i}": random.normal(50, 20, rows).round(2) for i in range(4)}
    table |= {f"count {i}": random.poisson(3 + 10 * i, rows) for i in range(4)}
    for name in ("amount 0", "level 1"):
        table[name][random.random(rows) < 0.05] = np.nan
    for size in (3, 5, 12, 30, 50, 200):
        table[f"one of {size}"] = "kind_" + pl.Series(random.integers(size, size=rows)).cast(str)
    table["member"] = random.random(rows) < 0.5
    table["joined"] = np.datetime64("2019-01-01") + random.integers(1500, size=rows)
    score = table["level 0"] / 20 + np.log1p(table["amount 1"]) + random.normal(size=rows)
    table["leaves"] = pl.Series(score > 4).replace_strict({True: "yes", False: "no"})
    return pl.DataFrame(table, nan_to_null=True)


def fleetnet(command, source=None):
    environment = os.environ | ({"PYTHONPATH": str(source)} if source else {})
    words = [sys.executable, "-m", "fleetnet", *command.split()]
    subprocess.run(words, env=environment, check=True, capture_output=True)


def time_one_record(model, table):
    record = table.row(0, named=True)
    matrices = model.matrices(record)
    calls = {
        "`predict_proba` of a dict": partial(model.predict_proba, record),
        "of which encoding": partial(model.matrices, record),
        "of which the networks": partial(model.mean_outputs, matrices),
        "`predict_proba` of a Polars frame": partial(model.predict_proba, table[:1]),
    }
    print_row("One record", "Microseconds", heading=True)
    for name, seconds in best_seconds(calls, rounds=3, calls=100).items():
        print_row(name, f"{1e6 * seconds:.0f}")


def time_files(table, sources, rounds):
    table.write_csv("rows.csv")
    table.write_parquet("rows.parquet")
    for source in sources.values():  # fills the compile cache
        fleetnet("predict model training.csv", source)
    print_row(f"Seconds for {len(table):,} rows", *sources, heading=True)
    for file in ("rows.csv", "rows.parquet"):
        command = f"predict model {file} --out predictions.csv"
        runs = {name: partial(fleetnet, command, source) for name, source in sources.items()}
        print_row(file, *(f"{x:.2f}" for x in best_seconds(runs, rounds).values()))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=1_000_000)
    parser.add_argument("--rounds", type=int, default=2)
    parser.add_argument("--against", type=os.path.abspath, help="the other version's src folder")
    options = parser.parse_args()
    warnings.simplefilter("ignore", fn.DataWarning)
    with tempfile.TemporaryDirectory() as scratch, chdir(scratch):
        customers(TRAINING_ROWS).write_csv("training.csv")
        fleetnet("train training.csv --out model --no-report", options.against)
        model, table = fn.load("model"), customers(options.rows).drop("leaves")
        print(f"{len(model.networks)} networks, {model.parameter_count:,} parameters\n")
        time_one_record(model, table)
        print()
        others = {"The other": Path(options.against)} if options.against else {}
        time_files(table, {"This version": None} | others, options.rounds)


if __name__ == "__main__":
    main()
