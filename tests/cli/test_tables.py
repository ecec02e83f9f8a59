from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import xlsxwriter

import fleetnet as fn

QUICK = "--bags 2 --hidden 32 --epochs 30 --no-report"


def write(name, rows, separator=","):
    Path(name).write_text("".join(separator.join(map(str, row)) + "\n" for row in rows), "utf-8")


def test_from_a_raw_file_to_next_month_s_predictions(fleetnet, homes):
    with Path("homes.csv").open("a") as file:
        file.write("H999,01/01/2024,agent 1,50,Ayr,\n")
    trained = fleetnet(f"train homes.csv --ignore sold,2 {QUICK} --json")
    results = trained.json
    assert (results["task"], results["rows"]) == ("regression", 201)
    assert results["features"] == ["area", "town"]
    assert max(results["valid"]["rmse"], results["test"]["rmse"]) < results["test"]["baseline"] / 4
    assert "Left out 1 row" in trained.err and "identifier" in trained.err

    rows = [["Bath", "=1+1", 100, "007"], ["Ayr", "-5", 100, ""], ["Rye", "@x", "?", "1"]]
    write("next.csv", [["town", "-note", "area", "prediction"], *rows])
    predicted = fleetnet("predict runs/homes next.csv --keep=-note,prediction")
    kept = [(row["'-note"], row["prediction_kept"]) for row in predicted.csv]
    assert kept == [("'=1+1", "007"), ("-5", ""), ("'@x", "1")]
    prices = [float(row["prediction"]) for row in predicted.csv]
    assert prices[:2] == pytest.approx([290_000, 200_000], rel=0.15) and np.isfinite(prices[2])
    assert "town: 1 cell" in predicted.err and "area: 1" in predicted.err

    write("next.csv", [["town", "size"], ["Ayr", 1]])
    assert "'area'" in fleetnet("predict runs/homes next.csv", 1).err

    fleetnet("train homes.csv --recipe runs/homes/recipe.toml --out again --no-report")
    models = [Path(folder, "model.safetensors") for folder in ("runs/homes", "again")]
    assert models[0].read_bytes() == models[1].read_bytes()


@pytest.mark.parametrize("labels", [("+1", "-1"), ("No", "Yes"), ("01", "02")])
def test_labels_come_back_as_the_file_spelt_them(fleetnet, labels):
    x = np.random.default_rng(0).normal(size=80).round(3)
    truth = [labels[int(value > 0)] for value in x]
    write("a.csv", [["\ufeffy", "x"], *zip(truth, x, strict=True)], ";")
    write("b.csv", [["x", "y"], [-1.5, labels[0]], [1.5, labels[1]]])
    assert "'y', 'x'" in fleetnet("train a.csv --target z", 1).err
    results = fleetnet(f"train a.csv --target y --test b.csv {QUICK} --json").json
    assert (results["test"]["rows"], results["test"]["accuracy"]) == (2, 1)
    rows = fleetnet("predict runs/a b.csv").csv
    assert tuple(row["prediction"] for row in rows) == labels
    assert set(rows[0]) == {"prediction", *(f"probability_{label}" for label in labels)}
    assert fleetnet("evaluate runs/a b.csv --json").json["accuracy"] == 1


def test_a_file_without_a_header(fleetnet, blobs):
    X, y = blobs
    write("a.data", [[label, *row] for label, row in zip(y, X.round(2), strict=True)], " ")
    write("b.data", X[:3].round(2), " ")
    write("c.data", [[y[0], *X[0].round(2)]], " ")
    fleetnet(f"train a.data --target 0 --test c.data --ignore 4 {QUICK}")
    assert [row["prediction"] for row in fleetnet("predict runs/a b.data").csv] == ["0", "1", "2"]


def held_out(**options):
    parts = fn.autofit("homes.csv", valid=0.1, bags=1, epochs=1, **options).parts
    return [part.rows_in_source for part in parts]


def test_time_holds_out_the_latest_dates(homes):
    _, valid, test = held_out(time="sold")
    assert valid.tolist() == list(range(140, 160))
    assert test.tolist() == list(range(160, 200))


def test_a_group_stays_on_one_side_and_is_no_input(fleetnet, homes):
    agents = [set(places % 10) for places in held_out(group="agent")]
    assert sum(map(len, agents)) == 10
    results = fleetnet(f"train homes.csv --group agent {QUICK} --json").json
    assert "agent" not in results["features"]
    assert results["test"]["scored_on"] == "40 test rows held out in whole groups of agent"


def test_flags_override_the_guesses(fleetnet):
    x = np.random.default_rng(0).integers(4, size=(60, 2))
    write("a.csv", [["rooms", "floor", "stars"], *([a, b, a + 1] for a, b in x)])
    fleetnet(f"train a.csv --task regression --categorical floor {QUICK}")
    model = fn.load("runs/a/model.safetensors")
    assert (model.task.name, model.encoder.readings["floor"]) == ("regression", "category")


def test_predict_answers_every_row_and_counts_values_out_of_range(fleetnet):
    X = np.random.default_rng(0).normal(size=(60, 2)).round(2)
    rows = [[a, b, round(a + b, 2)] for a, b in X]
    totals = ["Total", *np.sum(rows[:30], axis=0)[1:].round(2)]
    write("a.csv", [["a", "b", "y"], ["cm", "kg", "s"], *rows[:30], totals, *rows[30:]])
    trained = fleetnet(f"train a.csv {QUICK} --json")
    assert trained.json["rows"] == 60
    assert "1 row of units" in trained.err and "1 row of totals" in trained.err
    rows = [["#1", 1, 1], ["", "", ""], ["#2", 1], ["Total", 2, 1], ["#3", 600, 0]]
    write("b.csv", [["id", "a", "b"], *rows])
    predicted = fleetnet("predict runs/a b.csv --keep id")
    assert [row["id"] for row in predicted.csv] == [row[0] for row in rows]
    assert "a: 1 value far outside" in predicted.err


def test_local_hours_from_a_file_of_timestamps_alone(fleetnet):
    times = pd.date_range("2021-01-01", periods=500, freq="17h", tz="America/New_York")
    is_open = np.where((times.hour >= 9) & (times.hour < 17), "open", "shut")
    pd.DataFrame({"when": times, "y": is_open}).to_csv("a.csv", index=False)
    fleetnet(f"train a.csv {QUICK}")
    clocks = pd.to_datetime([f"2021-{m}-15 {h}:00" for m in (1, 7) for h in (7, 11, 15, 19)])
    pd.DataFrame({"when": clocks}).to_csv("b.csv", index=False)
    answers = [row["prediction"] for row in fleetnet("predict runs/a b.csv").csv]
    assert answers == ["shut", "open", "open", "shut"] * 2


def test_codes_and_lettered_classes_are_all_kept(fleetnet):
    codes, labels = ["1.1", "1.10", "01", "1", "250.0", "250.00"], [*range(1, 23), "X", "Y"]
    write(
        "a.csv", [["code", "x", "y"], *([codes[n % 6], n**0.5, labels[n % 24]] for n in range(240))]
    )
    fleetnet(f"train a.csv --categorical code --task classification {QUICK}")
    model = fn.load("runs/a/model.safetensors")
    assert (model.encoder.categories[0], len(model.classes)) == (6, 24)


def test_a_libsvm_query_stays_on_one_side():
    write("a.txt", [[n % 2, f"qid:{n // 10}", f"1:{n**0.5}"] for n in range(200)], " ")
    parts = fn.autofit("a.txt", valid=0.1, bags=1, epochs=1).parts
    assert sum(len(set(part.rows // 10)) for part in parts) == 20


def test_what_files_declare_reaches_the_model(fleetnet):
    days, sizes = pd.date_range("2021-01-01", periods=60), np.arange(60) % 7 + 1.234
    labels = ["Abc", "abc", "null", "N/A"] * 15
    header = (
        '@relation r\n@attribute\twhen\tdate "yy-MM-dd"\n@attribute y {Abc,abc,null,N/A} % 4\n@data'
    )
    write("a.arff", [[header], *zip(days.strftime("%y-%m-%d"), labels, strict=True)])
    stamps = days.strftime("%a %b %d 07:00:00 %Y")
    write("b.csv", [["PAR1", "x^2", "y"], *zip(stamps, sizes, sizes > 4, strict=True)])
    frame = {
        "grade": pd.Categorical([1, 2] * 30),
        "month": days.to_period("M"),
        "at": [[x, -x] for x in sizes],
    }
    pd.DataFrame(frame | {"y": pd.array([1, 2, None] * 20, "Int64")}).to_parquet("c.parquet")
    with xlsxwriter.Workbook("d.xlsx") as book:
        sheet = book.add_worksheet()
        sheet.merge_range("A2:A31", "North")
        sheet.merge_range("A32:A61", "South")
        sheet.write("A1", "region")
        sheet.write_column("B1", ["size", *["2,5"] * 4, *sizes[4:]])
        sheet.write_column("C1", ["y", *[0, 1] * 30])
    for name in ("a.arff", "b.csv", "c.parquet", "d.xlsx"):
        fleetnet(f"train {name} --bags 1 --epochs 1 --no-report")
    a, b, c, d = (fn.load(f"runs/{name}/model.safetensors") for name in "abcd")
    assert set(a.classes) == set(labels) and a.encoder.readings == {"when": "date"}
    assert b.encoder.readings == {"PAR1": "date", "x^2": "number"}
    assert list(c.encoder.readings.values()) == ["category", "date", "number", "number"]
    assert repr(c.classes.tolist()) == "[1, 2]"
    assert set(d.encoder.columns["region"][0].names) == {"north", "south"}
    assert d.encoder.columns["size"][0].knots[0].max() == pytest.approx(7.234)
