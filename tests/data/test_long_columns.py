import numpy as np

from fleetnet.data.columns.features import Scale


def test_a_long_column_is_scaled_as_numpy_interpolates():
    values = np.random.default_rng(0).lognormal(size=40_000)
    values[::7] = np.nan
    scale = Scale.learn("value", values[:500])
    np.testing.assert_array_equal(scale(values), np.nan_to_num(np.interp(values, *scale.knots)))
