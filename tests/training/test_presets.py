import inspect
import subprocess
import sys
from dataclasses import fields

import fleetnet as fn


def test_the_presets_can_be_the_first_name_that_a_script_uses():
    subprocess.run([sys.executable, "-c", "import fleetnet; fleetnet.presets.TABLE"], check=True)


def test_help_shows_the_real_signatures():
    assert str(inspect.signature(fn.Dense)).startswith("(units, activation='linear'")
    assert list(inspect.signature(fn.Recipe).parameters) == [x.name for x in fields(fn.Recipe)]


def test_with_settings_takes_shorthands_and_keywords_in_any_order():
    recipe = fn.Recipe([fn.Dense(9, "relu"), fn.Output()])
    changed = recipe.with_settings(
        {"learning_rate": 0.5, "layers.1.units": 3}, optimizer="sgd", hidden=[5, 4]
    )
    layers = [fn.Dense(5, "relu"), fn.Dense(3, "relu"), fn.Output()]
    assert changed == fn.Recipe(layers, optimizer=fn.SGD(0.5))
