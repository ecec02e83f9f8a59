"""Times all that `fleetnet train` does besides training: imports, reading, scores and the report.

Each figure is a whole process's time less the seconds that it reports for training, from the
fastest of a few runs. The first may have to fill the compile cache. Other flags go to the command.
"""

import argparse
import compileall
import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

import fleetnet


def write_table(path: Path, rows: int, columns: int, has_classes: bool) -> None:
    """A fifth of the columns are categories, and the first few columns decide the target."""
    random = np.random.default_rng(0)
    X = random.normal(size=(rows, columns)).round(3)
    y = X[:, 0] * X[:, 1] + np.sin(2 * X[:, 2]) + (X[:, 4] > 0) + 0.3 * random.normal(size=rows)
    cells = X.astype(str)
    cells[:, 4::5] = np.array(list("abcde"))[np.digitize(X[:, 4::5], [-1, 0, 0.5, 1])]
    target = np.where(y > 1, "yes", "no") if has_classes else y.round(3)
    header = ",".join([*(f"x{place}" for place in range(columns)), "y"])
    np.savetxt(path, np.column_stack([cells, target]), "%s", ",", header=header, comments="")


def time_run(table: Path, flags: list[str]) -> tuple[float, float, int]:
    """The seconds outside training and in it, and the model's parameters."""
    command = [sys.executable, "-m", "fleetnet", "train", table, "--json", "--overwrite", *flags]
    start = time.perf_counter()
    done = subprocess.run(
        [*command, "--out", table.parent / "run"], check=True, capture_output=True
    )
    whole, result = time.perf_counter() - start, json.loads(done.stdout)
    return whole - result["seconds"], result["seconds"], result["parameters"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("--rows", type=int, default=1000)
    parser.add_argument("--columns", type=int, nargs="+", default=[10, 50])
    parser.add_argument("--repeats", type=int, default=3)
    options, flags = parser.parse_known_args()
    compileall.compile_dir(Path(fleetnet.__file__).parent, quiet=1)  # as pip does on installing
    print(f"{'':<24}{'parameters':>12}{'training':>10}{'the rest':>10}")
    with tempfile.TemporaryDirectory() as folder:
        table = Path(folder, "table.csv")
        for columns in options.columns:
            for kind in ("classes", "regression"):
                write_table(table, options.rows, columns, kind == "classes")
                rest, training, size = min(time_run(table, flags) for _ in range(options.repeats))
                name = f"{columns} columns, {kind}"
                print(f"{name:<24}{size:>12,}{training:>8.1f} s{rest:>8.2f} s", flush=True)


if __name__ == "__main__":
    main()
