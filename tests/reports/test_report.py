import os
import shutil
import subprocess
import sys

import matplotlib
import numpy as np
import polars as pl
import pytest
from PIL import Image
from report_pages import Page
from sklearn.metrics import precision_recall_fscore_support

import fleetnet as fn
from fleetnet.evaluation.importance import permutation_importance
from fleetnet.model.encoding import Encoding

RANDOM = np.random.default_rng(0)
AWKWARD = np.array(["<script>alert(1)</script>", r"$\oops{$ & 猫", "_a\x00'\"b"])
NUMBERS = np.arange(150) % 3
IMAGES = (RANDOM.random((3, 5, 5))[NUMBERS] + RANDOM.normal(size=(150, 5, 5))).astype(np.float32)
TRAIN, TEST = (IMAGES[:90], AWKWARD[NUMBERS[:90]]), (IMAGES[90:], AWKWARD[NUMBERS[90:]])
RECIPE = fn.Recipe(
    [fn.Dense(8, "relu"), fn.Output()], optimizer=fn.SGD(0.1), batch_size=30, epochs=6
)


@pytest.fixture(scope="module")
def model():
    return fn.train(RECIPE, *TRAIN, valid=TEST)


@pytest.fixture(scope="module")
def run_path(model, tmp_path_factory):
    path = tmp_path_factory.mktemp("run") / "report.html"
    with matplotlib.rc_context({"text.usetex": True}):  # a user's style must not reach the page
        fn.write_report(model, path, test=TEST, title=AWKWARD[0], facts={AWKWARD[0]: AWKWARD[0]})
    return path


def test_a_run_leads_with_its_score_and_shows_every_part(model, run_path):
    page, accuracy = Page(run_path), np.mean(model.predict(TEST[0]) == TEST[1])
    assert f"Accuracy on 60 test rows {accuracy:.2%} 95% interval" in page.text
    assert "a constant scores 33.33%" in page.text
    assert list(page.drawings) == [
        *("Confusion matrix", "Reliability", "Worst mistakes", "Hidden units"),
        *("Hinton diagrams of the strongest hidden units", "Hinton diagram of the output units"),
        *("Loss", "Error"),
    ]


def test_scores_by_class_are_scikit_learns(model, run_path):
    wanted = np.transpose(
        precision_recall_fscore_support(TEST[1], model.predict(TEST[0]), average=None)
    )
    assert [row[1:] for row in Page(run_path).table("By class")] == [
        [*(f"{share:.1%}" for share in row[:3]), f"{row[3]:.0f}"] for row in wanted
    ]


def test_users_text_stays_text_and_nothing_is_fetched(run_path):
    page = Page(run_path)
    assert AWKWARD[0] in page.text
    assert not {tag for tag, _ in page.tags} & {"script", "link", "iframe", "a"}
    assert all(details.get("src", "data:").startswith("data:") for _, details in page.tags)
    assert AWKWARD[1] in page.drawings["Confusion matrix"].itertext()


@pytest.mark.skipif(not shutil.which("chromium"), reason="needs Chromium")
def test_chromium_draws_the_page(run_path, tmp_path):
    flags = [
        *("--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync"),
        *("--disable-background-networking", "--disable-component-update"),
        *("--window-size=1200,3400", f"--screenshot={tmp_path / 'page.png'}"),
        f"--user-data-dir={tmp_path / 'profile'}",
    ]
    if hasattr(os, "geteuid") and os.geteuid() == 0:
        flags.append("--no-sandbox")  # Chromium refuses to start as root without it
    subprocess.run(
        ["chromium", *flags, run_path.as_uri()], check=True, capture_output=True, timeout=200
    )
    with Image.open(tmp_path / "page.png") as picture:
        pixels = np.asarray(picture.convert("RGB"), int)
    validation_curve = (abs(pixels - (0xDD, 0x6B, 0x20)) < 12).all(axis=2)
    assert validation_curve[1500:, :600].sum() > 200  # the loss
    assert validation_curve[1500:, 600:].sum() > 200  # and beside it, the error


def test_a_score_from_validation_rows_or_from_none_says_so(report, model):
    assert "on 60 validation rows" in (text := report(model, valid=TEST).text)
    assert "flattered" in text
    assert "there is no score" in report(model).text


def test_a_cross_validation_shows_each_fold(report):
    result = fn.cross_validate(RECIPE, *TRAIN, folds=3, threads=1)
    page = report(result, train=TRAIN)
    assert "{:.2%} 95% interval {:.2%} to {:.2%}".format(result.mean, *result.interval) in page.text
    assert [row[-1] for row in page.table("By fold")] == [f"{s:.2%}" for s in result.scores]
    assert {"Scores", "Worst mistakes"} <= set(page.drawings)


def test_a_sweep_ranks_its_trials_and_admits_to_testing_them_all(report):
    vary = {"optimizer.learning_rate": [0.1, 1e30], "layers.0.activation": ["relu", "linear"]}
    result = fn.sweep(RECIPE, vary, *TRAIN, test=TEST, test_all=True, threads=1)
    page = report(result, train=TRAIN, test=TEST)
    assert f"on 60 test rows {result.test.headline.value:.2%}" in page.text
    assert "Every trial was scored on the test rows" in page.text
    scores = [row[3] for row in page.table("Every trial, best first")]
    assert scores == [f"{trial.score:.2%}" for trial in result.ranked[:2]] + ["diverged"] * 2
    assert {f"Score against {path}" for path in vary} <= set(page.drawings)


def test_a_sweep_without_test_rows_warns_that_its_winner_is_flattered(report):
    result = fn.sweep(RECIPE, {"l2": [0, 0.1]}, *TRAIN, folds=2, restarts=2, threads=1)
    assert "These rows chose the winner" in report(result).text


def test_several_labels_are_scored_one_by_one(report):
    X, y = IMAGES.reshape(150, -1), (IMAGES[:, 0, :4] > 0.5).astype(int)
    model = fn.train(RECIPE, X, y, executor="numpy")
    recalls = precision_recall_fscore_support(y, model.predict(X), average=None)[1]
    table = report(model, test=(X, y)).table("By label")
    assert [row[2] for row in table] == [f"{recall:.1%}" for recall in recalls]


def test_a_table_regression_lists_its_worst_rows_and_its_columns(report):
    size, noise = RANDOM.normal(size=(2, 300))
    X, y = pl.DataFrame({"noise": noise, "$size$": size}), 100 * size
    model = fn.train(RECIPE.with_settings({"encoding": Encoding()}), X, y, executor="numpy")
    y[7] += 1000
    page = report(model, test=(X, y), rows=5000 + np.arange(300))
    assert page.table("Worst mistakes")[0][0] == "5007"
    assert "Residuals" in page.drawings
    words = list(page.drawings["Permutation importance"].itertext())
    assert words.index("$size$") < words.index("noise")


def test_importance_is_the_rise_that_a_linear_model_implies():
    X, slopes = RANDOM.normal(size=(2000, 3)), np.array([3.0, 1.0, 0.0])
    recipe = fn.Recipe([fn.Dense(1)], optimizer=fn.SGD(0.1), epochs=10)
    model, untouched = fn.train(recipe, X, X @ slopes, executor="numpy"), X.copy()
    rises = permutation_importance(model, X, X @ slopes)
    # The difference of two independent values has twice their variance.
    found = [rise.mean() for rise in rises.values()]
    np.testing.assert_allclose(found, slopes * np.sqrt(2), rtol=0.05, atol=0.01)
    np.testing.assert_array_equal(X, untouched)


def test_a_report_needs_neither_pyplot_nor_scikit_learn():
    code = "import sys, fleetnet.reports.report; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"matplotlib.pyplot", "sklearn", "scipy.stats", "pyarrow"} & set(loaded)


def test_bad_arguments_leave_an_earlier_report_as_it_was(model, tmp_path):
    (path := tmp_path / "report.html").write_text("earlier")
    with pytest.raises(fn.InputError, match="not Recipe"):
        fn.write_report(RECIPE, path)
    with pytest.raises(fn.InputError, match="test must be a pair"):
        fn.write_report(model, path, test=IMAGES)
    assert path.read_text() == "earlier"


def test_a_sweep_by_folds_without_validation_curves_shows_its_training_curves(report):
    train = IMAGES, IMAGES[:, 0, 0]
    result = fn.sweep(RECIPE, {"calibrate": [False, True]}, *train, folds=2)
    assert {"Training loss", "Training error"} <= set(report(result, train=train).drawings)
    ax = fn.plots.sweep_curves(result, ax=matplotlib.figure.Figure().add_subplot())
    assert list(ax.lines[0].get_ydata()) == result.best.validation.models[0].history.train_loss
