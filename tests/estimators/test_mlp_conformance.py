"""scikit-learn's own checks, and the tests that it ships for its MLP, run on our classes."""

import importlib.util

import pytest
from sklearn.utils.estimator_checks import (
    check_dataframe_column_names_consistency,
    parametrize_with_checks,
)

from fleetnet.estimators import MLPClassifier, MLPRegressor

pytestmark = pytest.mark.filterwarnings("ignore")

NEED_PRIVATE_ATTRIBUTES = {
    "test_gradient": "it calls `_loss_grad_lbfgs` with scikit-learn's own lists of work arrays",
}


@parametrize_with_checks([MLPClassifier(max_iter=100), MLPRegressor(max_iter=100)])
def test_estimator_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("kind", [MLPClassifier, MLPRegressor])
def test_column_names(kind):
    check_dataframe_column_names_consistency(kind.__name__, kind(max_iter=2))


@pytest.fixture(params=[0, 42])
def global_random_seed(request):
    return request.param


def _their_tests():
    """Loads a private copy of their module, while its imports find our classes."""
    spec = importlib.util.find_spec("sklearn.neural_network.tests.test_mlp")
    module = importlib.util.module_from_spec(spec)
    with pytest.MonkeyPatch.context() as patch:
        for ours in (MLPClassifier, MLPRegressor):
            patch.setattr(f"sklearn.neural_network.{ours.__name__}", ours)
        spec.loader.exec_module(module)
    assert module.MLPClassifier is MLPClassifier
    tests = {name: test for name, test in vars(module).items() if name.startswith("test_")}
    for name, reason in NEED_PRIVATE_ATTRIBUTES.items():
        tests[name] = pytest.mark.xfail(reason=reason, raises=AttributeError, strict=True)(
            tests[name]
        )
    return tests


globals().update(_their_tests())
