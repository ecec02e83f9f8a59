"""Weights, several targets, quantiles and exposures, through the commands."""

import tomllib
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import fleetnet as fn

QUICK = "--bags 1 --hidden none --learning-rate 0.03 --epochs 25 --no-report"
RNG = np.random.default_rng(0)
X = RNG.uniform(size=300)
IS_TRUSTED = np.arange(300) % 2 == 0
WEIGHTED = pd.DataFrame(
    {"x": X, "y": X + np.where(IS_TRUSTED, 0, 10), "w": np.where(IS_TRUSTED, 1, 0.001)}
)


def weighted_rmse(predicted, rows):
    return np.average((predicted - rows.y) ** 2, weights=rows.w) ** 0.5


def test_weights_count_in_training_and_scores_and_are_remembered(fleetnet):
    WEIGHTED.to_csv("a.csv", index=False)
    trained = fleetnet(f"train a.csv --weight w {QUICK} --json").json
    assert trained["features"] == ["x"] and trained["test"]["rmse"] < 0.5
    assert tomllib.loads(Path("runs/a/split.toml").read_text())["flags"]["weight"] == "w"
    scored = fleetnet("evaluate runs/a a.csv --weight w --json").json
    predicted = fn.load("runs/a").predict(WEIGHTED[["x"]])
    assert scored["rmse"] == pytest.approx(weighted_rmse(predicted, WEIGHTED))
    pruned = fleetnet("prune runs/a a.csv --keep 1 --epochs 0 --no-report --json").json
    assert pruned["after"]["rmse"] == pytest.approx(trained["test"]["rmse"])
    assert fleetnet(f"cv a.csv --weight w --folds 2 {QUICK} --json").json["rmse"] < 0.5

    WEIGHTED.assign(w=WEIGHTED.w.where(X > 0.1)).to_csv("b.csv", index=False)
    assert "Every row needs a weight" in fleetnet("train b.csv --weight w", 1).err


@pytest.mark.parametrize("data", [WEIGHTED[["x", "y"]], (X[:, None], WEIGHTED.y)])
def test_the_constant_learns_from_the_weights_too(data):
    result = fn.autofit(data, weight=WEIGHTED.w, bags=1, hidden=[], epochs=25, learning_rate=0.03)
    train, test = (WEIGHTED.iloc[part.rows] for part in (result.parts.train, result.parts.test))
    constant = np.average(train.y, weights=train.w)
    assert result.test.headline.baseline == pytest.approx(weighted_rmse(constant, test))


def test_several_targets_are_scored_and_predicted_by_name(fleetnet):
    rows = pd.DataFrame({"up": np.where(X > 0.9, np.nan, 9 * X), "x": X, "a, b": X, "down": -X})
    rows.loc[::3, "down"] = np.nan
    rows.to_csv("a.csv", index=False)
    trained = fleetnet(f"train a.csv --target up,down {QUICK} --json").json
    assert trained["features"] == ["x", "a, b"]
    assert min(trained["test"][f"r2[{name}]"] for name in ("up", "down")) > 0.9
    rows[::-1][rows.columns[::-1]].to_csv("b.csv", index=False)
    assert fleetnet("evaluate runs/a b.csv --json").json["r2[down]"] > 0.9
    predicted = pd.DataFrame(fleetnet("predict runs/a a.csv").csv).astype(float)
    assert list(predicted) == ["prediction_up", "prediction_down"]
    assert predicted.prediction_down.to_numpy() == pytest.approx(-X, abs=0.15)

    quick = {"bags": 1, "hidden": [], "epochs": 5, "learning_rate": 0.03}
    assert fn.autofit("a.csv", "a, b", **quick).model.task.outputs == 1
    assert fn.autofit(rows, ["a, b", "up"], **quick).model.task.names == ("a, b", "up")


def test_quantiles_are_predicted_by_name(fleetnet):
    WEIGHTED[["x", "y"]].to_csv("a.csv", index=False)
    trained = fleetnet(f"train a.csv --loss Quantile([0.25,0.75]) {QUICK} --json").json
    assert trained["test"]["metric"] == "pinball"
    assert list(fleetnet("predict runs/a a.csv").csv[0]) == ["prediction_q0.25", "prediction_q0.75"]


def test_an_exposure_multiplies_the_predictions_even_of_claims_that_look_like_classes(fleetnet):
    years = RNG.uniform(0.1, 1, 300)
    rows = pd.DataFrame(
        {"x": X, "years insured": years, "claim": 1 * (RNG.random(300) < years * X)}
    )
    rows.to_csv("a.csv", index=False)
    trained = fleetnet(f"train a.csv --exposure 1 {QUICK} --json").json
    assert (trained["task"], trained["features"]) == ("regression", ["x"])
    Path("b.csv").write_text("years insured,x\n1,0.5\n3,0.5\n")
    once, thrice = (float(row["prediction"]) for row in fleetnet("predict runs/a b.csv").csv)
    assert thrice == pytest.approx(3 * once) and once == pytest.approx(0.5, abs=0.25)
