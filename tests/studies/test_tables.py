import numpy as np
import pandas as pd
import polars as pl
import pytest

import fleetnet as fn
from fleetnet.workflow.presets import TABLE

RANDOM = np.random.default_rng(0)
COLUMNS = {"size": RANDOM.normal(size=240), "colour": RANDOM.choice(["red", "blue"], 240).tolist()}
Y = np.where((COLUMNS["size"] > 0) == (np.array(COLUMNS["colour"]) == "red"), "yes", "no")
RECIPE = TABLE.with_settings({"bags": 1, "epochs": 30})


def test_a_folds_encoding_comes_from_its_training_rows_alone():
    frame = pl.DataFrame(COLUMNS)
    result = fn.cross_validate(RECIPE, frame, Y, folds=3)
    assert result.mean > 0.85
    fold = result.folds[0]
    alone = fn.train(RECIPE, frame[fold.train_rows], Y[fold.train_rows])
    np.testing.assert_array_equal(fold.model.predict_proba(frame), alone.predict_proba(frame))
    mean = np.mean([model.predict_proba(frame) for model in result.models], axis=0)
    np.testing.assert_allclose(result.model.predict_proba(frame), mean, atol=1e-6)


@pytest.mark.parametrize("form", [pd.DataFrame, pl.DataFrame])
def test_a_sweep_over_a_frame_resumes_and_its_winner_can_be_pruned(form, tmp_path):
    def run(columns):
        vary = {"depth": [1, 2], "parameters": [3000]}
        return fn.sweep(RECIPE, vary, form(columns), Y, test=(form(columns), Y), out=tmp_path)

    first = run(COLUMNS)
    assert [t.model.parameter_count for t in first.trials] == pytest.approx([3000] * 2, rel=0.03)
    assert run(COLUMNS).reused == 2
    assert run(COLUMNS | {"colour": COLUMNS["colour"][::-1]}).reused == 0
    for by in "weights", "units":
        pruned = fn.prune(first.best.model, form(COLUMNS), Y, keep=0.5, by=by, rounds=1)
        assert pruned.parameter_count < 2000
        assert pruned.evaluate(form(COLUMNS), Y).accuracy > 0.85
