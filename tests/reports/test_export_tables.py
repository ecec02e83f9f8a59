"""A table model's ONNX file, given each column as the manual says, answers as the model does."""

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import fleetnet as fn

onnx = pytest.importorskip("onnx")
onnxruntime = pytest.importorskip("onnxruntime")
pytestmark = pytest.mark.filterwarnings("ignore::fleetnet.DataWarning")

RANDOM = np.random.default_rng(0)
ROWS = 600
X = RANDOM.normal(size=ROWS)
TOWNS = ["Oslo", " Ростов-на-Дону", "São  Paulo", "5 m²", "", "Na"]
EMBEDDED = (fn.Embedding(bins=7),)


def trained(table, y=X > 0, layers=EMBEDDED, **settings):
    settings = {"encoding": fn.Encoding(), "epochs": 2} | settings
    recipe = fn.Recipe([*layers, fn.Output()], optimizer=fn.Adam(0.02), **settings)
    return fn.train(recipe, pl.DataFrame(table), y, executor="numpy")


def as_input(column):
    if column.dtype == pl.String:
        return np.array(column.fill_null("").to_list(), object)
    if column.dtype == pl.Time:
        return column.cast(pl.Int64).to_numpy() / 1e9
    return (
        column.dt.epoch("us").to_numpy() / 1e6
        if column.dtype.is_temporal()
        else column.cast(float).to_numpy()
    )


@pytest.fixture
def agrees(tmp_path):
    def check(model, table):
        table = pl.DataFrame(table)
        fn.export_onnx(model, tmp_path / "model.onnx")
        onnx.checker.check_model(tmp_path / "model.onnx", full_check=True)
        session = onnxruntime.InferenceSession(tmp_path / "model.onnx")
        for rows in (table, table[:1]):
            inputs = {x.name: as_input(rows[x.name]) for x in session.get_inputs()}
            predicted, *probabilities = session.run(None, inputs)
            assert predicted.shape == model.predict(rows).shape
            if probabilities:
                assert_allclose(probabilities[0], model.predict_proba(rows), atol=1e-5)
                assert_array_equal(predicted, model.predict(rows))
            else:
                assert_allclose(predicted, model.predict(rows), rtol=1e-5, atol=1e-5)

    return check


@pytest.mark.parametrize("layers", [EMBEDDED, ()], ids=["embedded", "one-hot"])
def test_numbers_booleans_and_categories(agrees, layers):
    table = {
        "offset": 1e12 + X,
        "mostly zero": np.where(X > 1, X, np.where(X < -1, np.nan, 0)),
        "member": X > 0.3,
        "town": RANDOM.choice(TOWNS, ROWS),
        "size": RANDOM.choice(["low", "medium", "high"], ROWS),
        "code": RANDOM.choice(["02134", "7", "90210"], ROWS),
    }
    model = trained(table, layers=layers, encoding=fn.Encoding(categorical="code"))
    agrees(model, table)
    awkward = {
        "offset": [np.nan, np.inf, -1e300, 0, 1e12, 2e12, 1e12 + 1, 1e12 - 1],
        "mostly zero": [0, -0.0, 1e-200, -1, -np.inf, 1, 2, 99],
        "member": [1, 0, np.nan, 2, 0.5, 1, 0, 1],
        "town": ["OSLO ", "SÃO PAULO", "Sa\u0303o Paulo", "NA", "na", "Paris", None, "?"],
        "size": ["Low", "HIGH", "huge", "", "medium", "nan", " low", "null"],
        "code": ["2134", "2134.0", "007", "7.0", "8", "", "x", "90210"],
    }
    agrees(model, pl.DataFrame(awkward, strict=False))


@pytest.mark.parametrize("zone", [None, "UTC", "America/New_York", "Australia/Lord_Howe"])
def test_dates_and_times_on_any_clock(agrees, zone):
    def table(seconds):
        moments = pl.from_epoch(pl.Series(seconds), "s")
        moments = moments.dt.convert_time_zone(zone) if zone else moments
        return pl.DataFrame({"when": moments, "opens": moments.dt.time()})

    model = trained(table(RANDOM.integers(1.5e9, 1.7e9, ROWS)))
    days = np.array(["1904-02-27", "2000-02-27", "2021-03-13", "2021-11-06", "2024-12-30"], "M8[s]")
    around = np.add.outer(days.astype(int), np.arange(0, 4 * 86_400, 1800)).ravel()
    agrees(model, table([*around.tolist(), *RANDOM.integers(-2e9, 4e9, 2000).tolist(), None]))


def test_the_calendar_is_numpys():
    from fleetnet.export.onnx_numbers import PARTS

    days = np.arange("1599", "2402", dtype="M8[D]")
    for part, unit in (("day of the month", "M8[M]"), ("day of the year", "M8[Y]")):
        found = PARTS[part](days.astype("M8[s]").astype(float) + 86_399)
        assert_array_equal(found, (days - days.astype(unit)).astype(int))


def test_target_statistics_and_pairs(agrees):
    shop, day = RANDOM.integers(120, size=4000), RANDOM.integers(3, size=4000)
    y = RANDOM.normal(size=(120, 3))[shop, day]
    table = {"shop": [f"Shop {n}" for n in shop], "day": [f"d{n}" for n in day]}
    model = trained(table, y, epochs=1)
    assert {"Lookup", "Pair"} <= {type(x.feature).__name__ for x in model.encoder.placed}
    agrees(model, {"shop": [*table["shop"], "new", "Shop 1"], "day": [*table["day"], "d1", ""]})


@pytest.mark.parametrize("settings", [{"class_weight": "balanced"}, {"threshold": 0.2}], ids=str)
def test_decisions(agrees, settings):
    table = {"x": X + RANDOM.normal(size=ROWS)}
    agrees(trained(table, np.where(X > 1, "rare", "usual"), **settings), table)


def test_unlike_members_with_encodings_of_their_own_go_on_beyond_their_range(agrees):
    table, y = {"x": X, "town": RANDOM.choice(TOWNS, ROWS)}, 4 + X.clip(-4)
    counts = trained(table, y, layers=(), loss=fn.Poisson(), encoding=fn.Encoding(ignore="town"))
    model = fn.average([trained(table, y, bags=2, epochs=9, standardize=True), counts], [9, 1])
    far = table | {"x": 9 * X}
    assert model.predict(far).max() > 1.5 * y.max()
    agrees(model, far)


def test_quantiles_are_sorted_and_stay_above_the_floor(agrees):
    loss, table = fn.Quantile([0.49, 0.5, 0.51]), {"x": X}
    model = trained(table, np.maximum(X, 0), loss=loss, epochs=1)
    assert (np.diff(model.outputs(table)) < 0).any() and model.predict(table).min() == 0
    agrees(model, table)


def test_several_counts_with_an_exposure(agrees):
    table = {"x": X, "years": RANDOM.uniform(1, 9, ROWS)}
    y = RANDOM.poisson(np.outer(np.exp(X) * table["years"], [1, 3]))
    agrees(trained(table, y, exposure="years"), table)


@pytest.mark.parametrize(("offset", "dtype"), [(0, np.float32), (1e9, np.float64)])
def test_an_array_that_was_read_as_a_table_stays_one_input(tmp_path, offset, dtype):
    rows = np.c_[np.ones(ROWS), offset + X, X > 1].astype(dtype)
    recipe = fn.Recipe([*EMBEDDED, fn.Output()], encoding=fn.Encoding(), epochs=1)
    model = fn.train(recipe, rows, X > 0, executor="numpy")
    fn.export_onnx(model, tmp_path / "model.onnx")
    rows[0, 1] = np.nan
    _, found = onnxruntime.InferenceSession(tmp_path / "model.onnx").run(None, {"X": rows})
    assert_allclose(found, model.predict_proba(rows), atol=1e-5)


def test_what_cannot_be_exported_is_refused_by_its_name(tmp_path):
    remarks = [f"{'good' if x > 0 else 'bad'} room number {n} at last" for n, x in enumerate(X)]
    codes = {"code": np.arange(ROWS) % 7 * 1.5}
    as_categories = trained(codes, encoding=fn.Encoding(categorical="code"))
    models = {
        "remark": trained({"remark": remarks}, encoding=fn.Encoding(text="remark")),
        "prediction": trained({"prediction": X}),
        "code": fn.average([trained(codes), as_categories]),
    }
    for name, model in models.items():
        with pytest.raises(fn.InputError, match=f"The column '{name}'"):
            fn.export_onnx(model, tmp_path / "model.onnx")
    assert not list(tmp_path.iterdir())
