"""A recipe without an encoding reads a frame by position, so its columns must keep their order."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
import samples

import fleetnet as fn

X, Y = samples.classes(60, (3,))
FRAME = pd.DataFrame(X, columns=["a", "b", "c"])
SWAPPED = FRAME[["a", "c", "b"]]
RECIPE = fn.Recipe([fn.Dense(8, "tanh"), fn.Output()], optimizer=fn.Adam(0.05), epochs=20)
MODELS = {
    "train": lambda: fn.train(RECIPE, FRAME, Y),
    "pickle": lambda: pickle.loads(pickle.dumps(fn.train(RECIPE, FRAME, Y))),
    "cross_validate": lambda: fn.cross_validate(RECIPE, FRAME, Y, folds=2).model,
    "sweep": lambda: fn.sweep(RECIPE, {}, FRAME, Y).best.model,
    "prune": lambda: fn.prune(fn.train(RECIPE, FRAME, Y), FRAME, Y, keep=0.9),
}
CALLS = {
    "valid": lambda model: fn.train(RECIPE, FRAME, Y, valid=(SWAPPED, Y)),
    "test": lambda model: fn.sweep(RECIPE, {}, FRAME, Y, test=(SWAPPED, Y)),
    "training on": lambda model: fn.train(RECIPE, SWAPPED, Y, weights=model),
    "prune": lambda model: fn.prune(model, SWAPPED, Y, keep=0.5),
    "average": lambda model: fn.average([model, fn.train(RECIPE, SWAPPED, Y)]),
}


@pytest.mark.parametrize("source", MODELS)
def test_a_model_takes_its_own_columns_or_nameless_ones(source):
    model = MODELS[source]()
    for same in (FRAME, pd.DataFrame(X), pl.DataFrame(X), pl.DataFrame(X, ["a", "b", "c"])):
        np.testing.assert_array_equal(model.predict_proba(same), model.predict_proba(X))
    with pytest.raises(fn.InputError, match="Column 1 of X is 'c', but in training it was 'b'"):
        model.predict(SWAPPED)


def test_the_file_keeps_the_names(tmp_path):
    MODELS["train"]().save(tmp_path / "model.safetensors")
    with pytest.raises(fn.InputError, match="same columns"):
        fn.load(tmp_path / "model.safetensors").predict(SWAPPED)


@pytest.mark.parametrize("call", CALLS)
def test_other_frames_must_have_the_same_order(call):
    with pytest.raises(fn.InputError, match="same columns"):
        CALLS[call](MODELS["train"]())


def test_a_recipe_with_an_encoding_is_compared_with_one_without():
    encoded = RECIPE.with_settings({"encoding": fn.Encoding(ignore="c")})
    comparison = fn.compare(encoded, RECIPE, FRAME, Y, folds=2)
    for recipe, result in (encoded, comparison.first), (RECIPE, comparison.second):
        alone = fn.cross_validate(recipe, FRAME, Y, folds=2)
        np.testing.assert_array_equal(result.probabilities, alone.probabilities)
