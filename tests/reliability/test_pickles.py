"""A pickle names nothing of fleetnet but its public names, and so outlives moves of its modules."""

import pickle
import pickletools
from copy import deepcopy

import pandas as pd
import samples

import fleetnet as fn

X, Y = samples.classes()
RECIPE = fn.Recipe(
    [fn.Dense(4, fn.LeakyReLU(0.2)), fn.Output()], optimizer=fn.SGD(fn.Cosine(0.1)), epochs=1
)


class Halved(fn.Activation):
    def function(self, z):
        return z / 2

    def slope(self, z, y):
        return 0.5


def names_in(thing):
    texts = (
        text for _, text, _ in pickletools.genops(pickle.dumps(thing)) if isinstance(text, str)
    )
    return {text for text in texts if text.startswith("fleetnet")}


def test_a_model_is_its_file():
    model = fn.train(RECIPE, X, Y)
    assert names_in(model) == {"fleetnet:Model.from_bytes"}
    assert model.to_bytes() in pickle.dumps(model)
    assert pickle.loads(pickle.dumps(model)).to_bytes() == model.to_bytes()


def test_a_recipe_is_calls_of_public_names():
    names = {"Recipe", "Dense", "LeakyReLU", "Output", "SGD", "Cosine"}
    assert names_in(RECIPE) == {f"fleetnet:{name}" for name in names}
    assert pickle.loads(pickle.dumps(RECIPE)) == RECIPE


def test_labels_that_no_file_holds_and_the_users_own_classes_come_along():
    labels = pd.date_range("2020", periods=3, tz="Asia/Tokyo")[Y]
    model = fn.train(RECIPE.with_settings(activation=Halved()), X, labels)
    assert Halved in model.__reduce__()[1][1]
    assert deepcopy(model).predict(X).tolist() == model.predict(X).tolist()
