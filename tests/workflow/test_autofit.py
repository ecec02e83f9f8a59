"""`autofit` is the command: the same bits, scores, notices and files."""

import inspect
import re
from dataclasses import asdict, fields
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest
import samples
from PIL import Image

import fleetnet as fn
from fleetnet.workflow.options import FolderOptions, ReadOptions, SplitOptions


@pytest.fixture
def table(homes):
    with Path("homes.csv").open("a") as file:
        file.write("H999,01/01/2024,agent 1,50,Ayr,\n")
    return "homes.csv --group agent --bags 2", {"group": "agent", "bags": 2}, "without a target"


@pytest.fixture
def pictures():
    random = np.random.default_rng(0)
    for number in range(30):
        Path("pictures", "ab"[number % 2]).mkdir(parents=True, exist_ok=True)
        pixels = random.integers(100, size=(20, 20, 3), dtype="u1") + 150 * np.uint8(number % 2)
        Image.fromarray(pixels).save(f"pictures/{'ab'[number % 2]}/{number}.png")
    Path("pictures/a/notes.txt").write_text("not a picture")
    return "pictures --image-size 16 --test 0.3", {"image_size": 16, "test": 0.3}, "notes.txt"


@pytest.fixture
def arrays(blobs):
    np.savez("blobs.npz", X=blobs[0], y=blobs[1], x_test=blobs[0][:5])
    return "blobs.npz --hidden 8 --split-seed 3", {"hidden": 8, "split_seed": 3}, "no targets"


def contents(folder):
    return {path.name: path.read_bytes() for path in Path(folder).iterdir()}


@pytest.mark.parametrize("kind", ["table", "pictures", "arrays"])
def test_python_and_the_command_agree(kind, fleetnet, request):
    line, options, noticed = request.getfixturevalue(kind)
    command = fleetnet(f"train {line} --epochs 3 --seed 2 --out command --json")
    with pytest.warns(fn.DataWarning) as warned:
        result = fn.autofit(line.split()[0], epochs=3, seed=2, **options)
    result.save("python")

    assert contents("python") == contents("command")
    assert len(contents("python")) == 4
    scores = {name: estimate.value for name, estimate in result.test.estimates.items()}
    assert scores.items() <= command.json["test"].items()
    assert noticed in str(result.notices[0])
    assert list(map(asdict, result.notices)) == command.json["notices"]
    warned = [each for each in warned if each.category is fn.DataWarning]
    assert [each.message.args[0] for each in warned] == result.notices
    assert {each.filename for each in warned} == {__file__}
    for notice in result.notices:
        assert str(notice) in command.err
    assert noticed in Path("python/report.html").read_text("utf-8")


def test_a_table_may_be_a_path_a_frame_or_inputs_and_targets(homes):
    options = {"epochs": 2, "bags": 1, "ignore": "sold"}
    frame = pd.read_csv("homes.csv")
    expected = fn.autofit(Path("homes.csv"), "price", **options).test.estimates
    X, y = frame.drop(columns="price"), frame["price"]
    for given in [(frame, "price"), (pl.DataFrame(homes),), (X, y), ((X, y),)]:
        assert fn.autofit(*given, **options).test.estimates == expected
    assert [path.name for path in Path().iterdir()] == ["homes.csv"]


def test_bytes_in_memory_are_read_as_those_of_a_file_are():
    X = np.random.default_rng(0).integers(256, size=(40, 6, 6), dtype="u1")
    y = np.arange(40) % 2
    np.savez("bytes.npz", X=X, y=y)
    model = fn.autofit((X, y), epochs=1, test=0).model
    assert model.to_bytes() == fn.autofit("bytes.npz", epochs=1, test=0).model.to_bytes()
    np.testing.assert_array_equal(model.outputs(X), model.outputs(X / np.float32(255)))
    with pytest.raises(fn.InputError, match="far smaller"):
        model.predict(X.astype(float))


def test_training_on_from_a_result_tests_on_the_same_rows(blobs):
    first = fn.autofit(blobs, epochs=1, split_seed=7, test=0.3)
    second = fn.autofit(blobs, start=first, epochs=1)
    assert second.parts.test.rows.tolist() == first.parts.test.rows.tolist()
    assert "never saw" in repr(second)
    assert "may have seen" in repr(fn.autofit(blobs, start=first.model, epochs=1))


def test_messages_name_keywords_in_python_and_flags_in_the_command(fleetnet, blobs):
    fn.autofit("blobs.npz", epochs=1, out="run", report=False)
    with pytest.raises(fn.InputError, match="Add `overwrite=True`") as raised:
        fn.autofit("blobs.npz", out="run")
    assert "--" not in str(raised.value)
    assert "Add --overwrite to" in fleetnet("train blobs.npz --out run", 1).err


def test_no_library_message_names_a_flag():
    package = Path(fn.__file__).parent
    for file in set(package.rglob("*.py")) - set(package.glob("cli/*")):
        assert not re.search(r"\s--[a-z]{2}", file.read_text("utf-8")), file


def test_every_flag_of_train_is_a_keyword():
    named = inspect.signature(fn.autofit).parameters
    for options in ReadOptions, SplitOptions, FolderOptions:
        assert {field.name for field in fields(options)} <= set(named)


def test_a_notebook_shows_the_score_and_keeps_text_as_text():
    frame = {"x": np.arange(60.0) % 7, "<b>": np.arange(60) % 2, "y": np.arange(60) % 2}
    result = fn.autofit(frame, epochs=1, bags=1)
    page = result._repr_html_()
    assert result.test.headline.format(result.test.headline.value) in page
    assert "&lt;b&gt;" in page


@pytest.mark.parametrize(("preset", "shape"), [("convnet", (8, 8)), ("table", (5,))])
def test_the_presets_are_those_of_the_command_and_studies_take_them(preset, shape, brief_races):
    X, y = samples.classes(60, shape)
    rule = getattr(fn.presets, preset)
    chosen = fn.autofit((X, y), test=0, valid=0).model
    samples.assert_same_bits(fn.train(rule, X, y), chosen)
    assert fn.cross_validate(rule, X, y, folds=2).recipe == rule(X, y)
