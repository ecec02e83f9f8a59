"""Residual blocks and normalisation in shorthands, sweeps, summaries and pruning."""

import numpy as np
import pytest
import samples

import fleetnet as fn
from fleetnet.methods.settings import parse, written
from fleetnet.model.network import Network
from fleetnet.reports import sections
from fleetnet.studies.search_space import apply, choices

X, Y = samples.classes()
BLOCK = "Residual([LayerNorm(), Dense(8, relu), Dense(4)])"
BLOCKS = f"Dense(4), {BLOCK}, {BLOCK}, LayerNorm(relu)"
WIDER = "Residual([LayerNorm(), Dense(12, relu), Dense(6)])"
NORMED = "Dense(4), BatchNorm(relu)"


def recipe(hidden):
    return fn.Recipe(parse(f"[{hidden}, Dense(3, softmax)]"), epochs=2, dtype="float64")


def network(recipe):
    return Network(recipe.layers, (7,), recipe.dtype)


@pytest.mark.parametrize(
    ("before", "change", "after"),
    [
        (BLOCKS, {"depth": 1}, f"Dense(4), {BLOCK}, LayerNorm(relu)"),
        (BLOCKS, {"width": 6}, f"Dense(6), {WIDER}, {WIDER}, LayerNorm(relu)"),
        (BLOCK, {"width": 6}, f"Dense(6), {WIDER}"),
        # 48 in the first layer, 12 + 84 + 78 in the block, 12 in the norm and 21 in the last.
        (BLOCKS, {"depth": 1, "parameters": 255}, f"Dense(6), {WIDER}, LayerNorm(relu)"),
        (BLOCKS, {"activation": "gelu"}, BLOCKS.replace("relu", "gelu")),
        (
            BLOCK,
            {"dropout": 0.1},
            "Residual([LayerNorm(), Dense(8, relu), Dropout(0.1), Dense(4), Dropout(0.1)])",
        ),
        (NORMED, {"depth": 2}, f"{NORMED}, {NORMED}"),
        (NORMED, {"activation": "tanh", "dropout": 0.1}, "Dense(4), BatchNorm(tanh), Dropout(0.1)"),
        (BLOCK, {"layers.0.layers.1.units": 9}, BLOCK.replace("8", "9")),
    ],
    ids=str,
)
def test_shorthands(before, change, after):
    assert written(apply(recipe(before), change, network).layers) == written(recipe(after).layers)


def test_blocks_need_one_width():
    with pytest.raises(fn.InputError, match=r"one width, not \[4, 5\]"):
        recipe(BLOCKS).with_settings(hidden=[4, 5])


@pytest.mark.parametrize("path", ["dropout", "input_dropout", "l2", "momentum", "layers.1.rate"])
def test_a_real_setting_is_drawn_between_whole_ends(path):
    drawn = {choice[path] for choice in choices({path: fn.Between(0, 1)}, 20, seed=0)}
    assert len(drawn) == 20
    assert 0 < min(drawn) < max(drawn) < 1


@pytest.mark.parametrize("path", ["width", "hidden", "batch_size", "layers.0.units"])
def test_a_whole_setting_is_drawn_whole_between_real_ends(path):
    drawn = {choice[path] for choice in choices({path: fn.Between(0.5, 3.0)}, 40, seed=0)}
    assert sorted(map(repr, drawn)) == ["1", "2", "3"]


def test_the_summary_and_the_report_go_inside_blocks():
    model = fn.train(recipe("BatchNorm(), Residual([Dense(4)], [Dense(4, frozen=true)])"), X, Y)
    lines = model.summary().splitlines()[1:]
    assert [line.split()[-1] for line in lines] == ["14", "0", "32", "0", "15", "61"]
    assert lines[3].startswith("| shortcut: Dense(units=4, activation='linear', frozen=True)")
    names = [row[0] for row in sections._recipe("Recipe", model).parts[0].rows]
    assert names[1:4] == [
        "Residual, linear",
        "| Dense, linear",
        "| shortcut: Dense, linear, frozen",
    ]
    assert len(sections._weights("Weights", model).parts) == 2


@pytest.mark.parametrize(
    ("hidden", "path", "shape"),
    [
        ("Dense(6), BatchNorm(relu)", "2", (7,)),
        (
            "Dense(5), Residual([BatchNorm(), Residual([Dense(6, relu), Dense(5)])])",
            "1.layers.1.layers.1",
            (7,),
        ),
        ("Conv1D(6, 3), BatchNorm(relu), GlobalAvgPool()", "3", (9, 2)),
    ],
)
def test_units_that_nothing_reads_are_pruned_without_a_change(hidden, path, shape):
    X, y = samples.classes(shape=shape)
    model = fn.train(recipe(hidden), X, y)
    model.networks[0].at(path)[0].values[::2] = 0
    pruned = fn.prune(model, X, y, keep=0.5, by="units", rounds=1, epochs=0)
    assert len(pruned.networks[0].at(path)[0].values) == 3
    np.testing.assert_allclose(pruned.outputs(X), model.outputs(X), atol=1e-12)


def test_pruning_spares_frozen_layers_and_units_that_a_layer_norm_mixes():
    model = fn.train(recipe("Dense(6, frozen=true), Dense(6), LayerNorm()"), X, Y)
    pruned = fn.prune(model, X, Y, keep=0.5, epochs=1)
    np.testing.assert_array_equal(pruned.weights[0][0], model.weights[0][0])
    assert model.parameter_count - pruned.parameter_count == (36 + 18) / 2
    with pytest.raises(fn.InputError, match="no hidden units"):
        fn.prune(model, X, Y, keep=0.5, by="units")
