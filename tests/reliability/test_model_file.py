"""A model file holds plain data only, and no damage to it gets past `load`.

To fuzz for longer: FUZZ_ROUNDS=20000 pytest tests/reliability/test_model_file.py -k fuzz
"""

import copy
import json
import os
import random
from dataclasses import replace

import numpy as np
import pytest
import safetensors.numpy
import samples

import fleetnet as fn
from fleetnet.model.archive import FORMAT, pack_archive, unpack_archive

X, Y = samples.classes(shape=(4, 4))
RECIPE = fn.Recipe([fn.Dense(5, "relu"), fn.Output()], epochs=2)
ROUNDS = int(os.environ.get("FUZZ_ROUNDS", "100"))


@pytest.fixture
def path(tmp_path):
    fn.train(RECIPE, X, Y).save(tmp_path / "model")
    return tmp_path / "model"


def test_it_holds_the_weights_and_nothing_of_the_training_rows(path, tmp_path):
    stored = safetensors.numpy.load_file(path)
    assert stored.pop("inputs.0/inputs.bounds").size == 2  # the range of the pixels
    mean = X.reshape(len(X), -1).mean(axis=0)
    assert stored.pop("inputs.0/inputs.background")[0] == pytest.approx(mean, abs=1e-5)
    assert sum(array.size for array in stored.values()) == fn.load(path).parameter_count
    fn.train(RECIPE, *samples.classes(5000, shape=(4, 4))).save(tmp_path / "larger")
    assert abs((tmp_path / "larger").stat().st_size - path.stat().st_size) < 100


def test_one_recipe_gives_the_same_bytes(path, tmp_path):
    fn.train(RECIPE, X, Y).save(tmp_path / "again")
    fn.load(path).save(tmp_path / "copy")
    assert (
        (tmp_path / "again").read_bytes() == (tmp_path / "copy").read_bytes() == path.read_bytes()
    )


def test_any_flipped_bit_or_lost_end_is_noticed(path):
    whole, weights = path.read_bytes(), samples.flat(fn.load(path).weights)
    for place in range(0, len(whole), 7):
        flipped = whole[:place] + bytes([whole[place] ^ 1 << place % 8]) + whole[place + 1 :]
        for content in (flipped, whole[:place]):
            path.write_bytes(content)
            try:
                loaded = fn.load(path)
            except fn.InputError as error:
                assert str(path) in str(error)
            else:  # only the spelling of a number or of white space has changed
                assert len(content) == len(whole)
                assert (samples.flat(loaded.weights) == weights).all()


def test_other_files_are_not_models(tmp_path):
    safetensors.numpy.save_file({"W": np.zeros(3)}, tmp_path / "foreign")
    np.save(tmp_path / "pickled.npy", np.array([print], object))
    for name in ("foreign", "pickled.npy"):
        with pytest.raises(fn.InputError, match=f"{name} is not a fleetnet model"):
            fn.load(tmp_path / name)
    with pytest.raises(fn.InputError, match="There is no model file at"):
        fn.load(tmp_path / "missing")


def test_a_newer_format_asks_for_an_upgrade_whatever_else_has_changed(path):
    header = {"fleetnet": json.dumps({"format": FORMAT + 1})}
    safetensors.numpy.save_file({"new": np.zeros(3)}, path, header)
    with pytest.raises(fn.InputError, match=f"has format {FORMAT + 1}.*upgrade fleetnet"):
        fn.load(path)


def pruned():
    return fn.prune(fn.train(RECIPE, X, Y), X, Y, keep=0.5), X


def convolutional():
    layers = [fn.Conv2D(2, 2, "relu", padding=1), fn.MaxPool(), fn.Dropout(0.1), fn.Output()]
    optimizer = fn.SGD(fn.Cosine(0.1))
    recipe = replace(RECIPE, layers=layers, optimizer=optimizer, augment=[fn.Shift()])
    return fn.train(recipe, X, np.array(["a", "b", "c"])[Y]), X


def regression():
    return fn.train(replace(RECIPE, bags=2), X, X[:, 0]), X


def table():
    import polars as pl

    frame = pl.DataFrame({"size": X[:, 0, 0], "colour": np.array(["red", "tan", "blue"])[Y]})
    return fn.TabularClassifier(epochs=2, bags=1).fit(frame, Y).model_, frame


ODD_VALUES = [
    *(None, True, False, 0, 1, 2, 3, -1, 17, 2**31, 2**63, 10**30, 0.5, -0.5, 1e300, float("nan")),
    *("", "x", "full", "auto", "same", "softmax", "regression", "multilabel", "classification"),
    *(
        "Dense",
        "Output",
        "Recipe",
        "Layer",
        "AvgPool",
        "LBFGS",
        "float64",
        "O",
        "V9",
        "<U999999999",
    ),
    *([], [0], [1, 1], [[1]], ["a", 1], {}, {"kind": "Output"}, {"kind": "os.system"}),
]


def places(node):
    """Each container with each of its keys, at any depth."""
    keys = (
        list(node) if isinstance(node, dict) else range(len(node)) if isinstance(node, list) else []
    )
    return [place for key in keys for place in [(node, key), *places(node[key])]]


def mutate(header, arrays, dice):
    name = dice.choice(sorted(arrays))
    # The parts are drawn evenly, or the long lists of the history would take most of the draws.
    part = dice.choice(sorted(header))
    owner, key = dice.choice([(header, part), *places(header[part])])
    match dice.randrange(8):
        case 0:
            del owner[key]
        case 1:
            other_owner, other_key = dice.choice(places(header))
            owner[key] = copy.deepcopy(other_owner[other_key])
        case 2:
            array = arrays.pop(name)
            with np.errstate(all="ignore"):
                odd = [array.T, array[:-1], array[:1], array[None], array * np.nan, array > 0]
                arrays[dice.choice([name, name, *arrays])] = dice.choice(odd)
        case _:
            owner[key] = copy.deepcopy(dice.choice(ODD_VALUES))


@pytest.mark.parametrize("make", [pruned, convolutional, regression, table])
def test_fuzzed_metadata_is_refused_or_gives_a_working_model(make, path, monkeypatch):
    monkeypatch.setattr(os, "fsync", lambda descriptor: None)
    model, rows = make()
    model.save(path)
    original, refusals = unpack_archive(path.read_bytes(), "model", "it"), 0
    for seed in range(ROUNDS):
        dice, (header, arrays) = random.Random(seed), copy.deepcopy(original)
        for _ in range(dice.randint(1, 2)):
            mutate(header, arrays, dice)
        path.write_bytes(pack_archive("model", header, arrays))  # with a checksum that matches
        try:
            loaded = fn.load(path)
            assert len(loaded.predict(rows)) == len(rows)
            assert loaded.summary()
        except fn.InputError:
            refusals += 1
        except Exception as error:
            error.add_note(f"The seed was {seed}.")
            raise
    assert ROUNDS / 4 < refusals < ROUNDS
