import numpy as np
import polars as pl
import pytest

import fleetnet as fn
from fleetnet.evaluation.importance import influential_columns


@pytest.fixture(scope="module")
def wide():
    """A linear model of 150 columns, of which three matter. One of those is nearly all zero."""
    random = np.random.default_rng(0)
    X = random.normal(size=(600, 150))
    X[:, 90] = np.arange(600) % 25 == 0
    y = 2 * X[:, 7] - 3 * X[:, 140] + 10 * X[:, 90]
    data = fn.Dataset.of(pl.DataFrame(X, [f"x{place}" for place in range(150)]), y)
    recipe = fn.Recipe([fn.Output()], optimizer="lbfgs", epochs=60, encoding=fn.Encoding())
    return fn.train(recipe, data), data


def test_a_few_rows_for_each_column_find_those_that_matter(wide):
    assert set(influential_columns(*wide, 3, 600)) == {"x7", "x90", "x140"}


def test_chosen_columns_get_the_importance_that_they_have_among_all(wide):
    every = fn.permutation_importance(*wide, repeats=1)
    some = fn.permutation_importance(*wide, repeats=1, columns=["x7"])
    np.testing.assert_equal(some, {"x7": every["x7"]})
    with pytest.raises(fn.InputError, match="no column 'seven'"):
        fn.permutation_importance(*wide, columns=["seven"])


def test_the_report_says_when_it_has_screened_the_columns(wide, tmp_path, monkeypatch):
    monkeypatch.setattr("fleetnet.reports.columns._WORK", 0)
    fn.write_report(wide[0], tmp_path / "report.html", test=wide[1])
    assert "Of 150 columns, these moved" in (tmp_path / "report.html").read_text("utf-8")
