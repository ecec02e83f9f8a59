"""Every setting survives TOML, the command line's syntax and the model file."""

from dataclasses import replace

import numpy as np
import pytest
import samples

import fleetnet as fn
from fleetnet.methods import settings

BASE = fn.Recipe([fn.Output()], optimizer=fn.SGD(0.1), epochs=1)
ACTIVATIONS = ["linear", "sigmoid", "tanh", "relu", "leaky_relu", "elu", "gelu", "silu", "exp"]
LAYERS = [
    *(fn.Dense(3, name) for name in ACTIVATIONS),
    fn.Dense(3, fn.LeakyReLU(0.2)),
    fn.Dropout(0.25),
    fn.Conv2D(2, 3, "relu", stride=2, padding=1),
    fn.Conv2D(2, 2, padding="same"),
    fn.MaxPool(2),
    fn.AvgPool(2),
]
SCHEDULES = [
    fn.StepDecay(0.1, 0.5, 2),
    fn.HoldThenInverse(0.1, 2),
    fn.HoldThenExponential(0.1, 2, 0.9),
    fn.InverseTime(0.1, 3),
    fn.LinearRamp(0.1, 0.2, 1, 4),
    fn.Cosine(0.1, warmup=0.5),
    fn.PerEpoch([0.1, 0.05]),
]
CHOICES = {
    "layers": [[layer, fn.Output()] for layer in LAYERS],
    "loss": [
        *("cross_entropy", "binary_cross_entropy", "poisson", "quadratic", "absolute"),
        *(fn.Huber(0.5), fn.Quantile(0.9)),
    ],
    "optimizer": [
        *(fn.SGD(schedule) for schedule in SCHEDULES),
        fn.SGD(0.1, SCHEDULES[4], nesterov=True, damped=True),
        fn.Adam(0.01, 0.8, 0.95, 1e-6),
        fn.AdamW(weight_decay=0.1),
        fn.Adagrad(epsilon=1e-3),
        fn.Adadelta(rho=0.5),
        fn.RMSprop(alpha=0.9),
        fn.LBFGS(memory=3),
    ],
    "init": [fn.Gaussian(0.1, -0.1), fn.Uniform(0.1), fn.Sparse(0.5, fn.He()), fn.Glorot()],
    "stop": [[fn.EarlyStopping(3, "error"), fn.SmallGradient(1e-5), fn.SmallUpdate(1e-7)]],
    "augment": [[fn.Shift(1), fn.Affine(5), fn.Elastic(8, 2), fn.Flip(True), fn.Noise(0.2)]],
    "batch_size": [1, "full"],
    "class_weight": ["balanced", {0: 2.0}],
    "shuffle": [False],
    "l1": [1e-4],
    "l2": [1e-4],
    "max_norm": [2],
    "standardize": [True, False],
    "dtype": ["float64"],
    "seed": [2**63 - 1],
    "label_smoothing": [0.1],
}


@pytest.mark.parametrize(
    ("name", "value"), [(name, x) for name, values in CHOICES.items() for x in values], ids=str
)
def test_round_trips(name, value, tmp_path):
    recipe = replace(BASE, **{name: value})
    assert fn.Recipe.from_toml(recipe.to_toml()) == recipe
    assert BASE.with_settings({name: settings.parse(repr(value))}) == recipe

    X, y = samples.classes(rows=12, shape=(4, 4))
    model = fn.train(recipe, X, y, valid=(X, y), executor="numpy")
    model.save(tmp_path / "model")
    loaded = fn.load(tmp_path / "model")
    assert loaded.recipe == model.recipe
    assert loaded.task.__class__ is model.task.__class__
    samples.assert_same_bits(loaded, model)
    if name == "layers":
        np.testing.assert_array_equal(loaded.predict_proba(X), model.predict_proba(X))


def test_a_plain_function_is_saved_as_its_values():
    recipe = replace(BASE, optimizer=fn.SGD(lambda t: 1 / t), epochs=2)
    assert fn.Recipe.from_toml(recipe.to_toml()).optimizer == fn.SGD(fn.PerEpoch([1, 0.5]))


@pytest.mark.parametrize(
    ("text", "value"),
    [
        (" 1e-3", 0.001),
        ("-2", -2),
        ("full", "full"),
        ("[true, false, none]", [True, False, None]),
        ("dense(3, relu)", fn.Dense(3, "relu")),
        ("sgd(step_decay(1, 0.5, every=2))", fn.SGD(fn.StepDecay(1, 0.5, 2))),
    ],
)
def test_parsing(text, value):
    assert settings.parse(text) == value


@pytest.mark.parametrize(
    "text", ["", "SGD(0.1", "1 / 3", "SGD(**{})", "math.exp(1)", "exec('1')", "-" * 9999 + "1"]
)
def test_parsing_refuses_all_but_values(text):
    with pytest.raises(fn.InputError):
        settings.parse(text)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("Dense()", "Dense needs a value for units"),
        ("Dense(0)", "Dense's units cannot be 0: it should be greater than or equal to 1"),
        ("Dense(2.5)", "Dense's units cannot be 2.5"),
        ("Dense(3, rellu)", "no activation named 'rellu'. Did you mean ReLU?"),
        ("Dense(3, activation)", "no activation named 'activation'. The choices are Linear, "),
        ("Dropout(1)", "Dropout's rate cannot be 1: it should be less than 1"),
        ("SGD(-0.1)", "SGD's learning_rate cannot be -0.1"),
        ("SGD(1e999)", "SGD's learning_rate cannot be inf"),
        ("SGD(0.1, momentun=0.9)", "SGD has no setting 'momentun'. Did you mean momentum?"),
        ("Adan()", "Did you mean Adam?"),
        ("LBFGS(1)", "LBFGS got too many values. Name them: it has memory, "),
        ("LinearRamp(0.5, 0.9, 5, 5)", "end (5) must come after its start"),
        ("EarlyStopping(3, accuracy)", "it should be 'loss' or 'error'"),
        ("Layer()", "no setting named 'Layer'"),
        ("Pool()", "no setting named 'Pool'"),
    ],
)
def test_a_mistake_gets_one_message_that_says_what_to_change(text, message):
    with pytest.raises(fn.InputError) as raised:
        settings.parse(text)
    assert message in str(raised.value)
    assert "\n" not in str(raised.value)


@pytest.mark.parametrize("table", ["[optimizer]", "[optimizer]\nlearning_rate = 0.1", "[[stop]]"])
def test_a_table_must_name_its_kind(table):
    with pytest.raises(fn.InputError, match="add a line such as kind ="):
        fn.Recipe.from_toml(f'layers = [{{kind = "Output"}}]\n{table}')


@pytest.mark.parametrize(
    ("path", "message"),
    [
        ("optimizer.learning_rat", "Did you mean learning_rate"),
        ("layers.1.units", "not a position in a list of 1"),
        ("layers.--1", "not a position"),
        ("epochs.x", "set it as a whole"),
    ],
)
def test_a_wrong_path_is_explained(path, message):
    with pytest.raises(fn.InputError, match=message):
        BASE.with_settings({path: 1})
