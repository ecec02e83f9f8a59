from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

import fleetnet as fn

QUICK = {"bags": 2, "epochs": 3, "hidden": [8]}


def test_the_score_is_from_before_and_the_model_from_all_the_rows(homes):
    plain, refit = (fn.autofit("homes.csv", refit=x, **QUICK) for x in (False, True))
    whole, rows = fn.autofit("homes.csv", test=0, **QUICK), pd.read_csv("homes.csv")
    assert refit.test.headline == plain.test.headline
    assert_array_equal(refit.model.predict(rows), whole.model.predict(rows))
    assert "other 160 rows" in refit.headline and "all 200" in refit.headline


def test_later_scores_on_those_rows_are_marked(blobs, fleetnet):
    X, y = blobs
    np.savez("new.npz", X=X[:50] + 1, y=y[:50])
    fleetnet("train blobs.npz --test new.npz --refit --epochs 2 --out run")
    assert "all 350" in Path("run/report.html").read_text(encoding="utf-8")
    assert "flatter" in fleetnet("evaluate run new.npz").out
    assert "may have seen" in fleetnet("train blobs.npz --from run --test 0.2 --no-report").out


def test_early_stopping_gives_up_its_rows(homes):
    refit = fn.autofit("homes.csv", refit=True, **QUICK | {"bags": 1})
    assert not refit.model.recipe.holds_out_rows and not refit.model.history.valid_loss


def test_two_tables_are_not_joined(homes):
    with pytest.raises(fn.InputError, match="one table"):
        fn.autofit("homes.csv", test=pd.read_csv("homes.csv")[:20], refit=True)
