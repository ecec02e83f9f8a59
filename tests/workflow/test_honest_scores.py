"""Under the defaults, no score is flattered and no model is stale without the user being told."""

import re
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from scipy.sparse import csr_array

import fleetnet as fn
from fleetnet.notices import collecting
from fleetnet.training.problem import prepare_problem

QUICK = {"bags": 2, "hidden": 32}
random = np.random.default_rng(0)
COINS = np.tile(random.normal(size=(200, 12)), (4, 1)), np.tile(random.integers(2, size=200), 4)


def frame_of(X, **more):
    return pl.DataFrame({f"x{place}": column for place, column in enumerate(X.T)} | more)


def verdict_in(folder):
    page = Path(folder, "report.html").read_text("utf-8")
    return re.search(r'class="verdict .*\s*<h2>(.*)</h2>', page)[1].lower()


@pytest.mark.parametrize("kind", ["array", "images", "sparse", "table"])
def test_copies_of_a_row_stay_on_one_side_of_every_split(kind):
    X, y = COINS
    recipe = fn.Recipe([fn.Output()], bags=3, epochs=1)
    if kind == "table":  # neither an identifier nor an ignored column makes a row new
        X = frame_of(X, id=[f"R{n}" for n in range(800)], batch=np.arange(800) % 7)
        recipe = recipe.with_settings(encoding=fn.Encoding(ignore="batch"))
    X = {"images": lambda: X.reshape(-1, 3, 4), "sparse": lambda: csr_array(X)}.get(
        kind, lambda: X
    )()
    splits = [bag[:2] for bag in prepare_problem(recipe, fn.Dataset.of(X, y)).bags]
    splits = [(a.rows, b.rows) for a, b in splits]
    splits += [(f.train_rows, f.rows) for f in fn.cross_validate(recipe, X, y, folds=2).folds]
    if kind != "table":
        splits.append(fn.split_rows(y, X=X)[::2])
    for kept, held in splits:
        assert not set(kept % 200) & set(held % 200)
        assert len(kept) + len(held) == 800
        assert y[held].mean() == pytest.approx(y.mean(), abs=0.02)


def test_repeated_coin_tosses_score_as_coin_tosses(fleetnet):
    frame_of(COINS[0], y=COINS[1]).write_csv("coins.csv")
    results = fleetnet("train coins.csv --bags 2 --stop none --no-report --json").json
    assert results["test"]["accuracy"] < 0.7


@pytest.mark.parametrize(
    ("X", "y"),
    [
        (BITS := random.integers(2, size=(300, 3)), BITS[:, 0]),
        (BITS := random.integers(2, size=(900, 8)), BITS[:, 0] ^ BITS[:, 1]),
        (np.eye(50)[np.arange(500) % 50], random.normal(size=500)),
    ],
    ids=["few rows", "a full grid", "new measurements"],
)
def test_rows_that_repeat_naturally_split_as_any_others(X, y):
    assert fn.split_rows(y, X=X).test.tolist() == fn.split_rows(y).test.tolist()


def test_test_rows_from_elsewhere_that_repeat_training_rows_get_a_notice():
    X, y = (part[:200] for part in COINS)
    result = fn.autofit((X[:150], y[:150]), test=(X[120:], y[120:]), epochs=1, out="run")
    assert "30 of the 80 test rows repeat" in str(result.notices[0])
    assert verdict_in("run") == "suspect"
    apart = fn.autofit((X[:150], y[:150]), test=(X[150:], y[150:]), epochs=1)
    assert not apart.notices


LABELS, AMOUNTS = random.integers(3, size=400), random.lognormal(size=400)


@pytest.mark.parametrize(
    ("y", "copy"),
    [
        (LABELS, LABELS),
        (LABELS, np.array(["c", "a", "b"])[LABELS]),
        (LABELS, np.where(np.arange(400) < 2, 0, LABELS)),
        (LABELS > 0, np.where(LABELS > 0, AMOUNTS, np.nan)),
        (AMOUNTS, np.round(100 * AMOUNTS)),
        (AMOUNTS, -np.log(AMOUNTS)),
    ],
    ids=["same", "renamed", "nearly", "by its gaps", "in cents", "its logarithm"],
)
def test_a_column_that_copies_the_target_is_named(y, copy, notices):
    X = frame_of(
        COINS[0][:400, :2] + np.arange(400)[:, None] / 1e3,
        hint=y + random.normal(size=400),
        told=copy,
    )
    fn.train(fn.presets.TABLE.with_settings(bags=1, epochs=1), X, y)
    assert [(notice.kind, notice.column) for notice in notices] == [("leak", "told")]


def test_a_leak_is_not_judged_fine(brief_races, fleetnet):
    np.savez("leak.npz", X=np.c_[random.normal(size=400), LABELS], y=LABELS)
    for command in "train", "cv --folds 2":
        assert "1: this column" in fleetnet(f"{command} leak.npz --out run --overwrite").err
        assert verdict_in("run") == "suspect"
    X, y = np.load("leak.npz").values()
    model = fn.train(fn.Recipe([fn.Output()], epochs=1), X, y)
    fn.write_report(model, "run/report.html", train=(X, y))
    assert verdict_in("run") == "suspect"


DAYS = np.datetime64("2020-01-01") + np.arange(800)
TREND = pl.DataFrame({"day": DAYS, "sales": np.arange(100.0, 900)})


def test_with_time_the_latest_rows_are_learnt_too(fleetnet):
    X, y = TREND.select("day"), TREND["sales"]
    regressor = fn.TabularRegressor(bags=2, random_state=0).fit(X, y, time=DAYS)
    assert regressor.predict(X[-1:])[0] == pytest.approx(899, abs=12)
    TREND.write_csv("trend.csv")
    for number, command in enumerate(["train --bags 1", "sweep --bags 1 --vary l2=0"]):
        fleetnet(f"{command} trend.csv --time day --test 0 --no-report --out {number}")
        assert fn.load(f"{number}").predict(X[-1:])[0] == pytest.approx(899, abs=15)
    fleetnet("train trend.csv --time day --test 0 --no-report --recipe 0/recipe.toml --out again")
    assert fn.load("again").to_bytes() == fn.load("0").to_bytes()


@pytest.mark.parametrize(("shift", "drifts"), [(0, False), (1.5, True)])
def test_the_verdict_says_when_the_data_drifts(shift, drifts):
    x, noise = np.random.default_rng(1).normal(size=(2, 800))
    y = 2 * x + 0.5 * noise + shift * (np.arange(800) >= 640)
    result = fn.autofit({"day": DAYS, "x": x, "y": y}, time="day", out="run", **QUICK)
    assert (verdict_in("run") == "drifting") == drifts
    assert any("too low" in notice.message for notice in result.notices) == drifts


def test_class_weights_move_the_decision_and_not_the_probabilities():
    X = np.random.default_rng(2).normal(size=(4000, 2))
    chance = 1 / (1 + np.exp(2.4 - 1.5 * X[:, 0]))
    y = np.random.default_rng(3).random(4000) < chance
    result = fn.autofit(
        frame_of(X, y=y), class_weight="balanced", epochs=10, metric="recall", **QUICK
    )
    model = fn.Model.from_bytes(result.model.to_bytes())
    probabilities, decided = model.predict_proba(frame_of(X))[:, 1], model.predict(frame_of(X))
    assert np.abs(probabilities - chance).mean() < 0.03
    assert np.mean(decided == (probabilities > y.mean())) > 0.98
    rows = result.parts.test.rows
    assert result.test.headline.value == pytest.approx(decided[rows][y[rows]].mean())
    assert result.test.estimates["accuracy"].baseline == pytest.approx(1 - y[rows].mean())


@pytest.mark.parametrize("standardize", [False, True])
@pytest.mark.parametrize("rows", [1, 3000])
def test_values_far_outside_training_s_range_are_counted(rows, standardize, notices):
    X, y = COINS[0][:200, :3], COINS[1][:200]
    recipe = fn.Recipe([fn.Output()], epochs=1, standardize=standardize)
    model = fn.Model.from_bytes(fn.train(recipe, frame_of(X), y).to_bytes())
    usual = np.resize(X, (rows, 3))
    model.predict(1.2 * usual)
    assert not notices
    odd = usual.copy()
    odd[::3, 1] = 60
    model.predict(odd)
    assert [(notice.kind, notice.column) for notice in notices] == [("drift", "x1")]
    assert notices[0].message.startswith(f"{len(odd[::3]):,} of")
    with collecting() as later:
        model.predict(usual[: rows // 2 + 1])
    assert not later
    with pytest.raises(fn.InputError, match="holds nan"):
        model.predict(usual * np.nan)


def test_class_weights_are_divided_out_in_averages_and_in_onnx(tmp_path):
    onnxruntime = pytest.importorskip("onnxruntime")
    X, y = COINS[0][:200].astype(np.float32), COINS[1][:200]
    recipes = (fn.Recipe([fn.Output()], epochs=1, class_weight={1: weight}) for weight in (3, 1))
    models = [fn.train(recipe, X, y) for recipe in recipes]
    alike = fn.average([models[1], models[0]], weights=[0.5, 0.5]).predict_proba(X)
    np.testing.assert_allclose(alike, np.mean([m.predict_proba(X) for m in models], 0), atol=1e-6)
    fn.export_onnx(models[0], tmp_path / "model.onnx")
    labels, chances = onnxruntime.InferenceSession(tmp_path / "model.onnx").run(None, {"X": X})
    np.testing.assert_allclose(chances, models[0].predict_proba(X), atol=1e-6)
    assert labels.tolist() == models[0].predict(X).tolist()
