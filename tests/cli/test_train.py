import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import fleetnet as fn

QUICK = "--hidden 8 --epochs 20 --no-report"


def test_mnist_with_no_options():
    script = """if True:
        import sys
        from fleetnet.cli import main
        assert main(["train", "mnist", "--json"]) == 0
        assert not {"sklearn", "pyarrow", "pandas", "scipy.stats"} & set(sys.modules)
    """
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, check=False)
    assert done.returncode == 0, done.stderr.decode()
    results = json.loads(done.stdout)
    assert (results["task"], results["rows"]) == ("classification", 70_000)
    assert results["test"]["accuracy"] >= 0.982
    X, y = fn.datasets.load("mnist").test
    predicted = fn.load("runs/mnist/model.safetensors").predict(X)
    assert results["test"]["accuracy"] == pytest.approx(np.mean(predicted == y))
    written = {path.name for path in Path("runs/mnist").iterdir()}
    assert written == {"model.safetensors", "recipe.toml", "report.html", "split.toml"}


def test_the_saved_recipe_repeats_the_run(fleetnet, blobs):
    first = fleetnet(f"train blobs.npz {QUICK} --seed 3 --dropout 0.1")
    assert "[Dense(8, relu), Dropout(0.1), Output()]" in first.err
    assert "60 test rows held out at random" in first.out
    fleetnet("train blobs.npz --recipe runs/blobs/recipe.toml --no-report")
    models = [Path(f"runs/{name}/model.safetensors") for name in ("blobs", "blobs-2")]
    assert models[0].read_bytes() == models[1].read_bytes()


def test_the_headline_comes_from_rows_that_training_never_saw(fleetnet):
    rng = np.random.default_rng(0)
    np.savez("noise.npz", X=rng.normal(size=(500, 60)), y=rng.integers(2, size=500))
    results = fleetnet("train noise.npz --stop none --epochs 40 --no-report --json").json
    assert fn.load("runs/noise/model.safetensors").history.train_error[-1] == 0
    assert results["test"]["accuracy"] < 0.65


def test_predict_and_evaluate_agree_with_the_model(fleetnet, blobs):
    X, y = blobs
    assert fleetnet(f"train blobs.npz {QUICK} --json").json["valid"]["accuracy"] > 0.9
    model, rows = (
        fn.load("runs/blobs/model.safetensors"),
        fleetnet("predict runs/blobs blobs.npz").csv,
    )
    assert list(rows[0]) == ["prediction", "probability_0", "probability_1", "probability_2"]
    table = np.array([list(row.values()) for row in rows], np.float32)
    np.testing.assert_array_equal(
        table, np.column_stack([model.predict(X), model.predict_proba(X)])
    )
    results = fleetnet("evaluate runs/blobs blobs.npz --json").json
    assert results["accuracy"] == pytest.approx(np.mean(table[:, 0] == y))
    assert results["loss"] == pytest.approx(-np.log(table[np.arange(300), y + 1]).mean(), rel=1e-4)

    np.savetxt("three.csv", X[:3], delimiter=",")
    assert fleetnet("predict runs/blobs three.csv").csv == rows[:3]
    assert "would replace" in fleetnet("predict runs/blobs three.csv --out three.csv", 1).err


def test_several_outputs(fleetnet, blobs):
    X, _ = blobs
    np.savez("two.npz", X=X, y=X[:, :2] / 7)
    results = fleetnet("train two.npz --epochs 20 --no-report --json").json
    assert results["test"]["rmse"] < results["test"]["baseline"] / 2
    assert list(fleetnet("predict runs/two two.npz").csv[0]) == ["prediction_0", "prediction_1"]


def test_other_test_rows_are_checked_before_training(fleetnet, blobs):
    X, y = blobs
    np.savez("later.npz", X=X[:30], y=y[:30])
    results = fleetnet(f"train blobs.npz --test later.npz {QUICK} --json").json
    assert (results["rows"], results["test"]["scored_on"]) == (330, "30 test rows of later.npz")
    assert "itself" in fleetnet("train blobs.npz --test ./blobs.npz", 1).err
    for arrays, advice in [({"X": X, "y": y + 1}, "label 3"), ({"X": X[:, :3], "y": y}, "shape")]:
        np.savez("later.npz", **arrays)
        refusal = fleetnet("train blobs.npz --test later.npz", 1).err
        assert advice in refusal and "epoch" not in refusal


def test_training_on_starts_from_the_saved_weights(fleetnet, blobs):
    fleetnet(f"train blobs.npz {QUICK} --out first")
    fleetnet("train blobs.npz --from first --learning-rate 0 --epochs 1 --out second --no-report")
    first, second = (fn.load(f"{name}/model.safetensors") for name in ("first", "second"))
    np.testing.assert_array_equal(first.weights[0][0], second.weights[0][0])
    assert len(second.history) == 1


def test_pictures_from_folder_to_named_predictions(fleetnet):
    rng = np.random.default_rng(0)
    for label, colour in {"1": (200, 30, 30), "2": (30, 30, 200)}.items():
        Path("pictures", label).mkdir(parents=True)
        for number in range(15):
            Image.new("RGB", rng.integers(18, 30, 2).tolist(), colour).save(
                f"pictures/{label}/{number}.jpg"
            )
    assert fleetnet("train pictures --epochs 10 --no-report --json").json["test"]["accuracy"] == 1
    Image.new("RGB", (300, 100), (180, 40, 40)).save("=new.png")
    [row] = fleetnet("predict runs/pictures =new.png").csv
    assert (row["file"], row["prediction"]) == ("'=new.png", "1")

    model = fn.load("runs/pictures/model.safetensors")
    np.savez("numbered.npz", X=np.full((2, *model.inputs.shape), (30, 30, 200), "u1"), y=[2, 2])
    assert fleetnet("evaluate runs/pictures numbered.npz --json").json["accuracy"] == 1


def test_letters_from_1_to_26_give_26_outputs_and_bright_floats_are_scaled(fleetnet):
    y = np.arange(260) % 26 + 1
    np.savez("letters.npz", X=255 * np.eye(30)[y].reshape(-1, 5, 6), y=y)
    fleetnet("train letters.npz --epochs 1 --no-report")
    model = fn.load("runs/letters/model.safetensors")
    assert (model.classes.tolist(), model.recipe.standardize) == (list(range(1, 27)), True)


def test_images_in_other_units_than_training_s_are_not_answered_silently(fleetnet):
    X, y = np.random.default_rng(0).integers(256, size=(40, 6, 6)), np.arange(40) % 2
    np.savez("raw.npz", X=X.astype(float), y=y)
    np.savez("flat.npz", X=X.reshape(40, -1).astype(np.uint8), y=y)
    np.savez("bytes.npz", X=X.astype(np.uint8), y=y)
    Image.fromarray(X[0].astype(np.uint8)).save("one.png")
    for name in "raw", "flat", "bytes":
        fleetnet(f"train {name}.npz {QUICK} --out {name}")
        assert "units" not in fleetnet(f"evaluate {name} {name}.npz").err
    for line in "predict raw one.png", "evaluate flat bytes.npz", "train raw.npz --test bytes.npz":
        assert "training's were far larger" in fleetnet(line, status=1).err
    assert "far smaller" in fleetnet("train bytes.npz --test raw.npz", status=1).err
    assert "far smaller" in fleetnet("predict bytes raw.npz", status=1).err


def test_evaluate_says_when_it_is_given_the_training_data(fleetnet, blobs, homes):
    X, y = blobs
    np.savez("others.npz", X=X + 1, y=y)
    for data in "homes.csv", "blobs.npz":
        fleetnet(f"train {data} {QUICK} --bags 1 --out run --overwrite")
        assert "trained on" in fleetnet(f"evaluate run {data}").out
    assert "trained on" not in fleetnet("evaluate run others.npz").out
    assert "trained on" in fleetnet("train others.npz --from run --test blobs.npz --no-report").out


def test_predictions_are_not_saved_under_another_format_s_name(fleetnet, blobs):
    fleetnet(f"train blobs.npz {QUICK} --out run")
    assert "--out p.csv" in fleetnet("predict run blobs.npz --out p.xlsx", status=1).err
    assert not Path("p.xlsx").exists()
