import dataclasses
import shlex
import subprocess
import sys

import numpy as np
import pytest

import fleetnet as fn
from fleetnet.cli.app import _app
from fleetnet.methods import settings
from fleetnet.methods.settings import written
from fleetnet.model.network import layer_shapes
from fleetnet.workflow.presets import TABLE

BASE = fn.Recipe([fn.Dense(9, "relu"), fn.Output()], augment=[fn.Shift()])


def recipe_from(flags, base=BASE):
    _, bound, _ = _app().parse_args(["train", "data", *shlex.split(flags)])
    return base.with_settings(bound.arguments["flags"].choice.settings)


def test_every_field_of_a_recipe_has_a_flag_that_reads_what_a_run_prints():
    recipe = dataclasses.replace(
        TABLE.with_settings(bags=8),
        layers=[fn.Conv2D(2, 3, fn.LeakyReLU(0.2), padding="same"), fn.AvgPool(), fn.Output()],
        loss=fn.Huber(2),
        optimizer=fn.SGD(fn.StepDecay(0.1, 0.5, 2), fn.LinearRamp(0.5, 0.9, 1, 3), damped=True),
        init=fn.Sparse(0.8, fn.Uniform(0.1)),
        batch_size="full",
        l1=1e-5,
        max_norm=2,
        stop=[fn.EarlyStopping(3, "error"), fn.SmallUpdate(1e-3)],
        augment=[fn.Elastic(sigma=3), fn.Flip()],
        dtype="float64",
        class_weight={"a b": 2},
        standardize=True,
    ).with_settings({"encoding.ignore": ["none", "a b"]})
    flags = []
    for name, value in settings.field_values(recipe).items():
        flag = "column-encoding" if name == "encoding" else name.replace("_", "-")
        switch = f"--{flag}" if value else f"--no-{flag}"
        flags += [switch] if isinstance(value, bool) else [f"--{flag}", written(value)]
    assert recipe_from(shlex.join(flags)) == recipe


@pytest.mark.parametrize(
    ("flags", "changes"),
    [
        (
            "--hidden 5,4 --activation tanh",
            {"layers": [fn.Dense(5, "tanh"), fn.Dense(4, "tanh"), fn.Output()]},
        ),
        ("--hidden none", {"layers": [fn.Output()]}),
        (
            "--dropout 0.5 --input-dropout 0.2",
            {"layers": [fn.Dropout(0.2), fn.Dense(9, "relu"), fn.Dropout(0.5), fn.Output()]},
        ),
        (
            "--set optimizer.nesterov=true --momentum 0.9 --optimizer sgd --learning-rate 0.5",
            {"optimizer": fn.SGD(0.5, 0.9, nesterov=True)},
        ),
        ("--optimizer lbfgs --augment none", {"optimizer": fn.LBFGS(), "augment": ()}),
        ("--augment flip,Shift(3)", {"augment": [fn.Flip(), fn.Shift(3)]}),
        ("--set batch-size=7 --no-shuffle", {"batch_size": 7, "shuffle": False}),
    ],
)
def test_shorthands(flags, changes):
    assert recipe_from(flags) == dataclasses.replace(BASE, **changes)


def test_new_widths_keep_the_front_and_the_dropout():
    front, drop = fn.Conv2D(2, 3), fn.Dropout(0.1)
    base = fn.Recipe([front, fn.Dense(9, "elu"), drop, fn.Output()])
    expected = (front, fn.Dense(5, "elu"), drop, fn.Dense(4, "elu"), drop, fn.Output())
    assert recipe_from("--hidden 5,4", base).layers == expected


@pytest.mark.parametrize("shape", [(1, 1), (8, 8), (28, 28), (3, 200), (64, 48, 3), (224, 224, 3)])
@pytest.mark.parametrize("rows", [2, 2000])
def test_the_convnet_fits_any_images(shape, rows):
    X = np.broadcast_to(np.float32(0.5), (rows, *shape))
    layers = fn.presets.convnet(X, np.arange(rows) % 2).layers[:-1]
    assert max(layer_shapes(layers, shape)[-2][:2]) <= 7


@pytest.mark.parametrize(
    ("line", "advice"),
    [
        ("trian blobs.npz", "train"),
        ("train", "DATA"),
        ("train blob.npz", "no file or folder 'blob.npz'"),
        ("train blobs.npz --epoch 3", "--epochs"),
        ("train blobs.npz --epochs 0", "epochs cannot be 0"),
        ("train blobs.npz --threads 0", "--threads"),
        ("train blobs.npz --hidden ten", "units cannot be 'ten'"),
        ("train blobs.npz --hidden 10000000,10000000", "memory"),
        ("train blobs.npz --activation rleu", "ReLU"),
        ("train blobs.npz --optimizer SGD(", "Cannot read"),
        ("train blobs.npz --set epochs", "a setting and its value"),
        ("train blobs.npz --set optimizer.rate=1", "no setting 'rate'"),
        ("train blobs.npz --recipe none.toml", "none.toml"),
        ("train blobs.npz --preset convnet", "for images"),
        ("train blobs.npz --target y", "not a table"),
        ("train blobs.npz --test 1.5", "share"),
        ("train blobs.npz --metric acuracy", "accuracy"),
        ("train blobs.npz --out blobs.npz/run", "blobs.npz"),
        ("train blobs.npz --optimizer SGD(1e9)", "diverged in epoch"),
        ("predict blobs.npz blobs.npz", "not a fleetnet model"),
        ("evaluate nothing blobs.npz", "no model file"),
        ("export nothing model.safetensors", ".onnx"),
        ("cv blobs.npz --folds 1", "folds"),
    ],
)
def test_bad_input_gets_one_message_and_leaves_nothing(fleetnet, blobs, tmp_path, line, advice):
    outcome = fleetnet(line, status=1)
    assert advice in outcome.err.partition("Error: ")[2]
    assert not outcome.out
    assert [path.name for path in tmp_path.iterdir()] == ["blobs.npz"]


def test_help_imports_nothing_heavy():
    script = """if True:
        import sys
        from fleetnet.cli import main
        assert main(["--help"]) == 0 and "numpy" not in sys.modules
        for name in "train predict evaluate cv sweep prune export".split():
            assert main([name, "--help"]) == 0
        heavy = {"numba", "scipy", "sklearn", "pyarrow", "pandas", "matplotlib", "PIL", "pooch"}
        assert not heavy & set(sys.modules), heavy & set(sys.modules)
    """
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, check=False)
    assert done.returncode == 0, done.stderr.decode()
    assert b"--max-norm" in done.stdout
