from dataclasses import replace

import numpy as np
import pytest
import samples

import fleetnet as fn
from fleetnet.engine.compiled.processor import HAS_FAST_INT16


@pytest.mark.parametrize("batch_size", [100, 1100])
def test_int16_training_stays_close_to_float32_and_ignores_the_threads(batch_size):
    layers = [fn.Dense(96, "tanh"), fn.Output()]
    recipe = fn.Recipe(layers, optimizer=fn.SGD(0.1), batch_size=batch_size, epochs=2)
    data = samples.classes(rows=1200, shape=(100,))
    full = fn.train(recipe, *data).weights[0][0]
    alone, shared = (
        fn.train(replace(recipe, precision="int16"), *data, threads=n).weights[0][0] for n in (1, 2)
    )
    np.testing.assert_allclose(alone, full, atol=1e-4)
    np.testing.assert_array_equal(alone, shared)
    assert (alone != full).any() == HAS_FAST_INT16
