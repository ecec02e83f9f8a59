"""Times each command from the start of its process, with the compile cache warm."""

import argparse
import os
import subprocess
import sys
import tempfile
from contextlib import chdir
from time import perf_counter

import numpy as np
import polars as pl

from benchmarks.interleave import print_row

ON_IMAGES = [
    "train mnist --out digits",
    "predict digits mnist --out digits.csv",
    "evaluate digits mnist",
    "export digits digits.onnx",
    "prune digits mnist --keep 0.25",
    "sweep mnist --hidden 100 --vary learning_rate=0.01,0.003,0.001,0.0003",
]
ON_A_TABLE = ["train {rows}.csv --out {rows}", "predict {rows} {rows}.csv --out p{rows}.csv"]


def write_table(path, rows):
    """Forty numbers with a few gaps, nine categories, and a label that depends on both kinds."""
    random = np.random.default_rng(0)
    numbers, kinds = random.normal(size=(40, rows)), random.zipf(1.5, (9, rows)) % 200
    score = numbers[0] * numbers[1] + np.sin(numbers[2:6]).sum(axis=0) + kinds[0] % 3 - 1
    numbers[:5][random.random((5, rows)) < 0.05] = np.nan
    table = pl.DataFrame({f"number {i}": x for i, x in enumerate(numbers)}, nan_to_null=True)
    table = table.with_columns(
        **{f"kind {i}": "k" + pl.Series(x).cast(pl.String) for i, x in enumerate(kinds)},
        label=pl.Series(np.where(score + random.logistic(size=rows) > 0, "yes", "no")),
    )
    table.write_csv(path, float_precision=4)


def run(command):
    """Its seconds, and the peak megabytes of its process on Linux."""
    began, words = perf_counter(), [sys.executable, "-m", "fleetnet", *command.split()]
    process = subprocess.Popen(words, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"`fleetnet {command}` failed.")
    return perf_counter() - began, usage.ru_maxrss * 1024 / 1e6


def report(commands):
    for command in commands:
        seconds, megabytes = run(command)
        print_row(f"`{command}`", f"{seconds:.1f}", f"{megabytes:,.0f}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, nargs="+", default=[1000, 30_000])
    sizes = parser.parse_args().rows
    write_table("warm.csv", 300)
    for command in (
        "train warm.csv",
        "train mnist --epochs 1 --out warm",
        "prune warm mnist --keep 0.5",
    ):
        run(command)
    print_row("Command", "Seconds", "Peak MB", heading=True)
    report(ON_IMAGES)
    for rows in sizes:
        write_table(f"{rows}.csv", rows)
        report(command.format(rows=rows) for command in ON_A_TABLE)
    report([f"cv {sizes[0]}.csv --folds 5"])


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch, chdir(scratch):
        main()
