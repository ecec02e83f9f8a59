"""Writes run folders, finished and interrupted, with their data and the answers that they led to.

Every later version must go on from these, so never write them again. When the format changes, run
this in that format's new folder.
"""

import json
import shlex
from contextlib import redirect_stdout
from io import StringIO
from pathlib import Path
from unittest import mock

import numpy as np

import fleetnet as fn
from fleetnet.cli import main
from fleetnet.training.loop import Run

COMMON = "--hidden 4 --epochs 6 --no-report --json --threads 1"
RUNS = {
    "copies": "copies.npz --augment Noise(0.1) --class-weight balanced",
    "curves": "curves.npz --stop none",
    "sales": "sales.csv --time day --bags 2 --set layers.0.bins=3",
}


def write_data():
    """Repeated rows, nearly constant columns, counts and time: what later versions treat anew."""
    random = np.random.default_rng(0)
    X = random.normal(5, 3, (40, 3)).round(1)
    np.savez("copies.npz", X=np.tile(X, (2, 1)), y=np.tile(X[:, 0] + X[:, 1] > 13, 2))
    centres = random.uniform(0.3, 0.7, 60)
    curves = np.exp(-(((np.linspace(0, 1, 40) - centres[:, None]) / 0.15) ** 2))
    np.savez("curves.npz", X=curves.astype(np.float32), y=np.floor(400 * (centres - 0.3) ** 4))
    days = np.datetime64("2024-01-01") + np.arange(60)
    lines = [f"{day},{'ab'[n % 2]},{n + 9.5 * (n % 2)}" for n, day in enumerate(days)]
    Path("sales.csv").write_text("\n".join(["day,shop,sales", *lines, ""]))


def command(line):
    with redirect_stdout(StringIO()) as printed:
        main(shlex.split(line))
    return printed.getvalue()


def interrupt(run, *details, end=Run.end_epoch):
    if run.epoch == 3:
        raise KeyboardInterrupt
    end(run, *details)


if __name__ == "__main__":
    write_data()
    answers = {}
    for name, flags in RUNS.items():
        line = f"train {flags} {COMMON}"
        test = json.loads(command(f"{line} --out {name}"))["test"]
        weights = fn.load(f"{name}/model.safetensors").weights
        with mock.patch.object(Run, "end_epoch", interrupt):
            command(f"{line} --out {name}-interrupted")
        last = weights[-1][0].ravel().tolist()
        answers[name] = {"command": line, "test_loss": test["loss"], "last_weights": last}
    Path("runs.json").write_text(json.dumps(answers) + "\n")
