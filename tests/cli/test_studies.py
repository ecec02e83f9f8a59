import csv
import re
from pathlib import Path

import numpy as np
import pytest

import fleetnet as fn

QUICK = "--hidden 8 --epochs 5 --stop none"


def read_csv(path):
    return list(csv.DictReader(Path(path).read_text().splitlines()))


def test_cv_gives_what_the_library_does(fleetnet, blobs):
    fn.Recipe([fn.Output()], epochs=1, optimizer=fn.SGD(0)).save("idle.toml")
    line = f"cv blobs.npz {QUICK} --folds 4 --against idle.toml --sizes 50,1.0 --out cv --json"
    results = fleetnet(line).json
    expected = fn.cross_validate(fn.Recipe.load("cv/recipe.toml"), *blobs, folds=4)
    assert (results["scores"], results["mean"]) == (expected.scores.tolist(), expected.mean)
    assert results["comparison"]["difference"] == pytest.approx(
        results["mean"] - results["against"]["mean"]
    )
    assert results["learning_curve"]["sizes"] == [50, 225]
    rows = read_csv("cv/out_of_fold.csv")
    assert [int(row["prediction"]) for row in rows] == expected.predictions.tolist()
    assert Path("cv/report.html").exists()


def test_cv_of_a_table_in_time_order(fleetnet, homes):
    line = "cv homes.csv --time sold --folds 3 --bags 1 --epochs 2 --metric r2 --no-report"
    assert "Mean r2" in fleetnet(line).out
    rows = read_csv("runs/homes-cv/out_of_fold.csv")
    assert [float(row["target"]) for row in rows] == [home["price"] for home in homes[50:]]


def test_a_sweep_tests_only_its_winner_and_resumes(fleetnet, blobs):
    line = f"sweep blobs.npz {QUICK} --optimizer sgd --restarts 2 --out sweep --json"
    results = fleetnet(f"{line} --vary optimizer.learning_rate=0,0.5,1e9").json
    assert results["best"]["settings"] == {"optimizer.learning_rate": 0.5}
    assert [trial["score"] is None for trial in results["trials"]] == [False] * 4 + [True] * 2
    assert sum(trial["test"] is not None for trial in results["trials"]) == 1
    assert read_csv("sweep/trials.csv")[0]["optimizer.learning_rate"] == "0.5"
    assert Path("sweep/report.html").exists()

    again = fleetnet(
        "train blobs.npz --recipe sweep/recipe.toml --valid 0.2 --json --no-report"
    ).json
    assert again["test"]["log_loss"] == pytest.approx(results["test"]["log_loss"])
    wider = fleetnet(f"{line} --vary learning_rate=0.5,0.1 --resume --test-all --no-report").json
    assert wider["reused"] == 2 and all(trial["test"] for trial in wider["trials"])


def test_depths_at_one_budget_by_folds_and_random_draws(fleetnet, blobs):
    line = f"sweep blobs.npz {QUICK} --no-report"
    assert "2 stratified folds" in fleetnet(f"{line} --vary depth=2 --parameters 193 --folds 2").out
    assert fn.load("runs/blobs-sweep/model.safetensors").parameter_count == 193  # 4-10-10-3
    line += " --vary 'l2=Between(1e-5, 0.1, log=true)' --vary augment=none,noise --draws 3 --json"
    penalties = {trial["settings"]["l2"] for trial in fleetnet(line).json["trials"]}
    assert len(penalties) == 3 and all(1e-5 <= l2 <= 0.1 for l2 in penalties)


def test_a_sweep_s_test_interval_allows_for_groups(fleetnet, homes):
    flags = "homes.csv --group agent --bags 1 --epochs 2 --valid 0.2 --no-report --json"
    swept, trained = fleetnet(f"sweep {flags} --vary l2=0").json, fleetnet(f"train {flags}").json
    assert swept["test"]["interval"] == pytest.approx(trained["test"]["interval"])


def test_prune_scores_on_the_rows_that_train_held_out(fleetnet, blobs):
    line = "train blobs.npz --hidden 100 --epochs 5 --split-seed 4 --test 0.3 --no-report --json"
    trained = fleetnet(line).json
    results = fleetnet("prune runs/blobs blobs.npz --keep 0.2 --out small --json").json
    assert results["before"]["loss"] == trained["test"]["loss"]
    assert "may have seen" not in results["after"]["scored_on"]
    other = fleetnet(
        "train blobs.npz --from small --split-seed 5 --epochs 1 --out other --no-report"
    )
    assert "may have seen" in other.out and "never saw" not in other.out
    assert (
        "may have seen"
        in fleetnet("prune other blobs.npz --keep 0.1 --epochs 0 --no-report --out last").out
    )
    assert results["after"]["bytes"] < results["before"]["bytes"]
    assert sum(np.count_nonzero(W) for W, _ in fn.load("small/model.safetensors").weights) == 140
    fleetnet("prune runs/blobs blobs.npz --keep 0.2 --by units --epochs 0 --no-report")
    assert fn.load("runs/blobs-pruned/model.safetensors").weights[0][0].shape == (4, 20)


def test_export_runs_in_onnxruntime(fleetnet, blobs):
    onnxruntime = pytest.importorskip("onnxruntime")
    fleetnet(f"train blobs.npz {QUICK} --no-report")
    fleetnet("export runs/blobs model.onnx")
    session, X = onnxruntime.InferenceSession("model.onnx"), blobs[0]
    labels = session.run(None, {session.get_inputs()[0].name: X})[0]
    assert labels.tolist() == fn.load("runs/blobs/model.safetensors").predict(X).tolist()


@pytest.mark.parametrize(
    "command",
    [
        "train",
        "cv --folds 2",
        "sweep --restarts 2",
        "sweep --restarts 2 --test 0",
        "sweep --restarts 2 --test 0 --folds 2",
    ],
)
def test_a_report_numbers_mistakes_as_the_file_does(fleetnet, command):
    # Each target is ten times its row's number, and every fifth row has none.
    lines = [f"{row % 7 / 2},{10 * row if row % 5 else ''}" for row in range(100)]
    Path("tens.csv").write_text("\n".join(["x,tens", *lines]))
    fleetnet(f"{command} tens.csv {QUICK} --bags 1 --out run")
    page = Path("run/report.html").read_text(encoding="utf-8")
    table = page.partition("<h3>Worst mistakes</h3>")[2].partition("</figure>")[0]
    cells = re.findall("<td[^>]*>(.*?)</td>", table)
    assert len(cells) == 50
    assert [10 * int(row) for row in cells[::5]] == [float(true) for true in cells[1::5]]
    assert [int(row) % 7 / 2 for row in cells[::5]] == [float(x) for x in cells[4::5]]
    assert "Target tens" in " ".join(re.sub("<[^>]+>", " ", page).split())
