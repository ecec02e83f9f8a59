"""Run folders and checkpoints that earlier versions wrote go on as they would have then."""

import json
import shutil
from pathlib import Path
from unittest import mock

import numpy as np
import pytest

import fleetnet as fn
from fleetnet.training.loop import Run

STORED = Path(__file__).parent / "stored"
CASES = [
    pytest.param(record.parent, name, answers, id=f"{record.parents[1].name}-{name}")
    for record in sorted(STORED.glob("*/folders/runs.json"))
    for name, answers in json.loads(record.read_text()).items()
]
each_run = pytest.mark.parametrize(("stored", "name", "answers"), CASES)


@pytest.fixture(autouse=True)
def _in_a_copy(stored, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(stored, tmp_path / "copy"))


@each_run
def test_an_interrupted_run_ends_as_it_would_have(name, answers, fleetnet):
    def interrupt(run, *details, end=Run.end_epoch):
        if run.epoch == 5:
            raise KeyboardInterrupt
        end(run, *details)

    line = f"{answers['command']} --resume --out {name}-interrupted"
    with mock.patch.object(Run, "end_epoch", interrupt):
        fleetnet(line, status=130)
    assert fleetnet(line).json["test"]["loss"] == pytest.approx(answers["test_loss"], rel=1e-3)
    weights = fn.load(f"{name}-interrupted").weights[-1][0]
    np.testing.assert_allclose(weights.ravel(), answers["last_weights"], atol=1e-4)


@each_run
def test_a_finished_run_is_tested_on_the_rows_that_it_held_out(name, answers, fleetnet):
    data = answers["command"].split()[1]
    results = fleetnet(f"prune {name} {data} --keep 0.9 --epochs 0 --no-report --json").json
    assert results["before"]["loss"] == pytest.approx(answers["test_loss"], rel=1e-4)
    assert "may have seen" not in results["before"]["scored_on"]
    assert "trained on" in fleetnet(f"evaluate {name} {data}").out
    assert fn.Recipe.load(f"{name}/recipe.toml") == fn.load(name).recipe
