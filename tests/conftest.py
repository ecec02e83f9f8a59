import csv
import io
import json
import os
import shlex
import signal
from typing import NamedTuple

import numpy as np
import pytest

from fleetnet.cli import main
from fleetnet.notices import collecting


def pytest_configure():
    """A shell starts its background jobs deaf to Ctrl-C, which some tests send."""
    signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture
def many_cores(monkeypatch):
    """Lets a test start more threads than this machine could run at once."""
    monkeypatch.setattr("fleetnet.engine.compiled.program.usable_cores", lambda: 16)


@pytest.fixture
def brief_races(monkeypatch):
    """A default portfolio then tries only a design or two."""
    monkeypatch.setattr("fleetnet.training.portfolio.usual_work", lambda rows, columns: 0.6)


def pytest_make_parametrize_id(val, argname):
    """Gzipped bytes hold the time, so in a test's name they would differ from worker to worker."""
    return argname if isinstance(val, bytes) else None


@pytest.fixture
def notices():
    """The notices that the test has caused so far."""
    with collecting() as collected:
        yield collected


class Outcome(NamedTuple):
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)

    @property
    def csv(self):
        return list(csv.DictReader(io.StringIO(self.out, newline="")))


@pytest.fixture
def fleetnet(capsys):
    """Runs a command line, and checks its exit status."""

    def run(line, status=0):
        found = main(shlex.split(line.replace(os.sep, "/")))  # shlex drops backslashes
        outcome = Outcome(*capsys.readouterr())
        assert found == status, outcome.err
        return outcome

    return run


@pytest.fixture
def blobs():
    """Three classes that lie apart, in blobs.npz, in units that need standardising."""
    y = np.arange(300) % 3
    X = (np.random.default_rng(0).normal(size=(300, 4)) + 5 * np.eye(4)[y]) * 1000 + 1e6
    np.savez("blobs.npz", X=X, y=y)
    return X, y


@pytest.fixture
def homes():
    """homes.csv, whose price follows from its area and town."""
    rng = np.random.default_rng(0)
    rows = [
        {
            "id": f"H{number:03}",
            "sold": f"{number % 28 + 1:02}/{number // 28 + 1:02}/2024",
            "agent": f"agent {number % 10}",
            "area": (area := round(rng.uniform(40, 200), 1)),
            "town": (town := ["Ayr", "Bath"][rng.integers(2)]),
            "price": round(2000 * area + 90_000 * (town == "Bath")),
        }
        for number in range(200)
    ]
    with open("homes.csv", "w", newline="") as file:  # noqa: PTH123
        writer = csv.DictWriter(file, rows[0])
        writer.writeheader()
        writer.writerows(rows)
    return rows
