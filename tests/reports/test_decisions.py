"""The parts of a report that someone decides by: thresholds, time, mistakes, effects, rivals."""

from dataclasses import replace

import numpy as np
import polars as pl
import pytest
from matplotlib.figure import Figure
from sklearn import metrics
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import fleetnet as fn
from fleetnet.data.tasks import Classification, Regression
from fleetnet.evaluation.checks import model_validation
from fleetnet.evaluation.effects import column_effects
from fleetnet.evaluation.estimates import Estimate
from fleetnet.evaluation.predictions import Predictions
from fleetnet.reports import linear
from fleetnet.reports.answers import answers
from fleetnet.reports.linear import linear_estimates
from fleetnet.reports.verdict import verdict_on

RANDOM = np.random.default_rng(0)
SIZE, NOISE = RANDOM.normal(size=(2, 300)).round(2)
KIND = RANDOM.choice(["<b>Big</b>", "$mall$"], 300)
TABLE = pl.DataFrame({"noise": NOISE, "size": SIZE, "kind": KIND, "private": "someone@example.org"})
PRICE = 100 * SIZE + 50 * (KIND == "<b>Big</b>")
RECIPE = fn.Recipe(
    [fn.Dense(8, "relu"), fn.Output()],
    optimizer=fn.Adam(0.03),
    epochs=15,
    encoding=fn.Encoding(ignore="private"),
)


def axes():
    return Figure().add_subplot()


@pytest.fixture(scope="module")
def prices():
    return fn.train(RECIPE, TABLE, PRICE, valid=(TABLE, PRICE))


def two_classes(share, threshold):
    """Rounded probabilities, so that many tie."""
    truth = RANDOM.random(400) < share
    chances = (0.25 * truth + 0.75 * RANDOM.random(400)).round(2)
    task = Classification(2, np.array(["a", "b"]), threshold=threshold)
    outputs = np.column_stack([1 - chances, chances])
    return Predictions(task, truth.astype(int)[:, None], outputs, RANDOM.random(400))


@pytest.mark.parametrize(("share", "column"), [(0.3, 1), (0.8, 0)])
def test_curves_and_thresholds_are_scikit_learns_for_the_rare_class(share, column):
    p = two_classes(share, threshold=0.4)
    truth, scores, weighted = (
        p.targets[:, 0] == column,
        p.outputs[:, column],
        {"sample_weight": p.weights},
    )
    said = (p.outputs[:, 1] >= 0.4) == column
    precision = metrics.precision_score(truth, said, **weighted)
    recall = metrics.recall_score(truth, said, **weighted)

    _, curve, _ = fn.plots.roc_curve(p, ax=axes()).lines
    wanted = metrics.roc_curve(truth, scores, drop_intermediate=False, **weighted)[:2]
    np.testing.assert_allclose(curve.get_data(), wanted)

    _, curve, point = fn.plots.precision_recall_curve(p, ax=axes()).lines
    precisions, recalls, _ = metrics.precision_recall_curve(truth, scores, **weighted)
    np.testing.assert_allclose(curve.get_xydata()[:0:-1].T, [recalls[:-1], precisions[:-1]])
    np.testing.assert_allclose(point.get_xydata(), [[recall, precision]])

    parts = answers(p, np.arange(400))
    table = next(part for part in parts if part.title == "At each threshold")
    (row,) = (row for row in table.rows if row[0] == "0.4 (in use)")
    assert row[2:4] == [f"{precision:.1%}", f"{recall:.1%}"]


@pytest.mark.parametrize("kind", [float, "datetime64[D]", str])
def test_error_over_time_follows_the_time_and_not_the_rows(kind):
    days = RANDOM.permutation(np.repeat([10, 20, 30], 30))
    p = Predictions(Regression(1), days[:, None].astype(float), np.full((90, 1), 20.0))
    time = days.astype(kind) if kind is float else days.astype("datetime64[D]").astype(kind)
    error, _, bias, _ = fn.plots.error_over_time(p, time, ax=axes()).lines
    np.testing.assert_allclose(error.get_xydata(), [[10, 10], [20, 0], [30, 10]])
    np.testing.assert_allclose(bias.get_ydata(), [-10, 0, 10])


def test_a_tables_report_shows_cells_effects_time_and_a_linear_model(report, prices):
    spoilt = PRICE + 1000 * (np.arange(300) == 7)
    test = fn.Dataset.of(TABLE, spoilt, time=np.arange(300))
    page = report(prices, train=(TABLE, PRICE), test=test)
    row, _, _, _, *cells = page.table("Worst mistakes")[0]
    assert [row, *cells] == ["7", f"{SIZE[7]:g}", KIND[7], f"{NOISE[7]:g}"]
    assert "someone@" not in page.source and "<b>Big" not in page.source
    assert set(KIND) <= set(page.drawings["kind"].itertext())
    assert "a linear model scores" in page.text
    assert next(iter(page.drawings)) == "Error against time"
    assert list(page.drawings)[-1].startswith("Hinton")


def test_an_effect_is_the_mean_prediction_with_that_column_set(prices):
    size, kind = column_effects(prices, fn.Dataset.of(TABLE, PRICE), ["size", "kind"], 2, 300)
    for effect in (size, kind):
        changed = (TABLE.with_columns(pl.lit(x).alias(effect.column)) for x in effect.values)
        wanted = [prices.predict(table).mean() for table in changed]
        np.testing.assert_allclose(effect.means[:, 0], wanted, atol=1e-3)


@pytest.mark.parametrize("has_classes", [False, True])
def test_the_linear_model_is_as_good_as_scikit_learns(has_classes):
    X = RANDOM.normal(size=(600, 6)) @ RANDOM.normal(size=(6, 6)) * [1, 10, 100, 1, 1, 1]
    y = X[:, 0] - X[:, 3] + RANDOM.normal(size=600)
    y, rival = (y > 0, LogisticRegression()) if has_classes else (y, Ridge())
    train, test = fn.Dataset.of(X[:400], y[:400]), fn.Dataset.of(X[400:], y[400:])
    model = fn.train(fn.Recipe([fn.Output()], epochs=1), train)
    found = linear_estimates(model, train, test, fn.assess(model, test))
    rival = make_pipeline(StandardScaler(), rival).fit(*train)
    if has_classes:
        name, wanted = "log_loss", metrics.log_loss(test.y, rival.predict_proba(test.X))
    else:
        name, wanted = "rmse", metrics.root_mean_squared_error(test.y, rival.predict(test.X))
    assert found[name].value == pytest.approx(wanted, rel=0.03)


def test_a_model_that_loses_to_a_linear_one_is_not_fine(prices):
    def judged(linear):
        ours, theirs = ({"rmse": Estimate("rmse", x, 100, False)} for x in (10, linear))
        blend = replace(fn.average([prices, prices]), portfolio_recipe=RECIPE)
        return verdict_on([blend], ours, theirs)

    assert judged(8).kind == "outdone"
    assert judged(9.9).kind == "fine" and "linear model does as well" in judged(9.9).reason
    assert "linear" not in judged(12).reason


def test_unlike_members_are_listed_and_their_losses_are_not_mixed(report, prices):
    recipe = replace(RECIPE, layers=[fn.Output()], loss="absolute", epochs=3, bags=2)
    other = fn.train(recipe, TABLE, PRICE)
    model = fn.average([prices, other], [3, 1])
    rows = report(model).table("Members")
    assert [[row[k] for k in (1, 2, 4, 5, 7)] for row in rows] == [
        ["1 \N{MULTIPLICATION SIGN} 8 relu", "Quadratic", "1", "15", "75%"],
        ["none", "Absolute", "2", "3", "25%"],
    ]
    errors = prices.history.valid_error[-1], np.mean([h.valid_error[-1] for h in other.histories])
    wanted = prices.history.valid_loss[-1], 0.75 * errors[0] + 0.25 * errors[1]
    assert model_validation(model) == pytest.approx(wanted)


def test_intervals_are_checked_on_the_test_rows(report, prices):
    weights = RANDOM.random(300)
    page = report(prices, test=(TABLE, noisy := PRICE + 5 * NOISE[::-1], weights))
    low, high = prices.predict_interval(TABLE, 0.9)
    inside = np.average((low <= noisy) & (noisy <= high), weights=weights)
    assert page.table("Prediction intervals")[1][:2] == ["90%", f"{inside:.1%}"]


def test_each_quantile_is_checked_on_the_test_rows(report):
    model = fn.train(replace(RECIPE, loss=fn.Quantile((0.1, 0.5, 0.9)), epochs=3), TABLE, PRICE)
    shares = (PRICE[:, None] <= model.predict(TABLE)).mean(axis=0)
    rows = report(model, test=(TABLE, PRICE)).table("Quantiles")
    assert [row[1] for row in rows] == [f"{share:.1%}" for share in shares]


def test_targets_with_gaps_are_scored_one_by_one(report):
    y = pl.DataFrame({"price": PRICE, "size": np.where(NOISE > 0, SIZE / 1000, np.nan)})
    model = fn.train(replace(RECIPE, epochs=3), TABLE, y)
    page = report(model, test=(TABLE, y))
    wanted = np.nanmean((model.predict(TABLE)[:, 1] - y["size"].to_numpy()) ** 2) ** 0.5
    assert ["size", "RMSE", f"{wanted:.4g}"] in [row[:3] for row in page.table("Scores")]
    assert "nan" not in {cell for row in page.table("Worst mistakes") for cell in row}


@pytest.mark.parametrize(("factor", "drifts"), [(1, False), (5, True)])
def test_counts_drift_only_if_their_rates_do(factor, drifts):
    def counts(years, factor):
        rates = factor * np.exp(SIZE / 2)
        return TABLE.with_columns(years=years, claims=RANDOM.poisson(years * rates))

    recipe = replace(RECIPE, exposure="years", bags=2)
    later = counts(RANDOM.uniform(20, 40, 300), factor)
    result = fn.autofit(counts(RANDOM.uniform(1, 3, 300), 1), "claims", recipe=recipe, test=later)
    assert any("The data drifts" in str(notice) for notice in result.notices) == drifts


def test_the_linear_model_of_a_large_table_has_no_column_for_each_category(monkeypatch):
    prices = fn.train(RECIPE.with_settings(layers=[fn.Embedding(), fn.Output()]), TABLE, PRICE)
    rows, trained = fn.Dataset.of(TABLE, PRICE).converted(is_table=True), []

    def train(recipe, data):
        model = fn.train(recipe, data)
        trained.append((data.count, any(model.encoder.categories)))
        return model

    found = fn.assess(prices, rows)
    for name, value in {"train": train, "_MOST_ROWS": 250, "_MOST_ONE_HOT": 0}.items():
        monkeypatch.setattr(linear, name, value)
    narrow = linear.linear_estimates(prices, rows, rows, found)["rmse"].value
    assert narrow < 0.01 * PRICE.std()  # the prices are linear in the columns
    assert trained == [(250, True)]
