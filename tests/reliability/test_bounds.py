"""Compiled code stays inside its arrays, whatever comes through the public interface.

Each buffer lies between guard values, which are NaN if read and are checked for writes, and then
between pages that cannot be touched at all: a stray access there ends the test run at once.
"""

import ctypes
import mmap
import os
import sys
from contextlib import contextmanager
from dataclasses import replace

import numpy as np
import pytest
import samples
from hypothesis import HealthCheck, Phase, assume, given, settings
from hypothesis import strategies as st
from scipy import sparse

import fleetnet as fn
from fleetnet.engine import arrays

pytestmark = [
    pytest.mark.skipif(os.name != "posix", reason="needs mprotect"),
    pytest.mark.usefixtures("many_cores"),
]
seeded = settings(
    derandomize=True,
    database=None,
    phases=[Phase.generate],
    deadline=None,
    suppress_health_check=list(HealthCheck),
)
GUARD, PAGE = 0xFF, mmap.PAGESIZE


class Fences:
    def __init__(self):
        self._guards = []

    def empty(self, size, after=0, at_start=False):
        """`size` bytes that end `after` bytes before a forbidden page, or start just past one."""
        length = -(-(size + after + 64) // PAGE) * PAGE
        pages = mmap.mmap(-1, length + 2 * PAGE)
        usable = np.frombuffer(pages, np.uint8, length, offset=PAGE)
        for page in (usable.ctypes.data - PAGE, usable.ctypes.data + length):
            assert ctypes.CDLL(None).mprotect(ctypes.c_void_p(page), ctypes.c_size_t(PAGE), 0) == 0
        start = 0 if at_start else length - after - size
        usable[:start] = usable[start + size :] = GUARD
        self._guards += [usable[:start], usable[start + size :]]
        return usable[start : start + size]

    def like(self, model):
        """An array of zeros in the layout of one that the engine made."""
        size = model.strides[0] * len(model) if model.ndim == 2 else model.nbytes
        memory = self.empty(size, after=arrays.SLACK + -size % arrays.CACHE_LINE)
        return np.ndarray(model.shape, model.dtype, memory, strides=model.strides)

    def copy(self, array, order="C", at_start=False):
        """A caller's array, with nothing to spare at one end."""
        memory = self.empty(array.nbytes, at_start=at_start)
        fenced = np.ndarray(array.shape, array.dtype, memory, order=order)
        fenced[...] = array
        fenced.flags.writeable = False
        return fenced

    def check(self):
        assert all((guard == GUARD).all() for guard in self._guards)


@contextmanager
def fenced_engine():
    fences, allocate, made = Fences(), arrays.allocate, []

    def fenced_allocate(*arguments):
        made.append(arguments)
        return fences.like(allocate(*arguments))

    with pytest.MonkeyPatch.context() as patch:
        for name, module in list(sys.modules.items()):
            if name.startswith("fleetnet.") and vars(module).get("allocate") is allocate:
                patch.setattr(module, "allocate", fenced_allocate)
        yield fences
    assert made
    fences.check()


def results(recipe, X, y, weights, threads):
    model = fn.train(recipe, X, y, valid=(X, y), sample_weight=weights, threads=threads)
    return np.r_[samples.flat(model.weights), model.outputs(X, threads=threads).ravel()]


def assert_fences_change_nothing(recipe, X, y, threads, order="C", at_start=False):
    weights = np.arange(1.0, len(y) + 1)
    expected = results(recipe, X, y, weights, threads)
    with fenced_engine() as fences:
        if sparse.issparse(X):
            X = X.copy()
            X.data, X.indices, X.indptr = (fences.copy(x) for x in (X.data, X.indices, X.indptr))
        else:
            X = fences.copy(X, order, at_start)
        y, weights = (fences.copy(x, order, at_start) for x in (y, weights))
        np.testing.assert_array_equal(results(recipe, X, y, weights, threads), expected)


sizes = st.sampled_from([1, 2, 3, 7, 15, 16, 17, 31, 33, 63, 64, 65, 100, 128, 129, 300])
threads = st.integers(1, 4)
recipes = st.builds(
    fn.Recipe,
    layers=st.just([fn.Output()]),
    optimizer=st.sampled_from([fn.SGD(1e-4), fn.Adam(1e-4)]),
    batch_size=sizes | st.just("full"),
    epochs=st.just(1),
    dtype=st.sampled_from(["float32", "float64"]),
)
dense_layers = st.lists(
    st.builds(fn.Dense, units=sizes, activation=st.just("relu")) | st.just(fn.Dropout(0.5)),
    max_size=3,
)


@settings(seeded, max_examples=60)
@given(recipes, dense_layers, st.tuples(sizes, sizes, sizes), threads, st.data())
def test_dense_networks(recipe, hidden, shape, threads, data):
    rows, inputs, outputs = shape
    X, y = samples.numbers(rows, inputs, outputs)
    X = np.maximum(3 * X - data.draw(st.sampled_from([0, 4])), 0)  # zeros may be skipped
    X = X.astype(data.draw(st.sampled_from([np.uint8, np.float32, np.float64])))
    if data.draw(st.booleans()):
        recipe = replace(recipe, layers=[*hidden, fn.Dense(outputs)])
    else:
        recipe = replace(recipe, layers=[*hidden, fn.Dense(outputs + 1, "softmax")])
        y = y.argmax(axis=1)
    order, at_start = data.draw(st.sampled_from("CF")), data.draw(st.booleans())
    assert_fences_change_nothing(recipe, X, y, threads, order, at_start)


@settings(seeded, max_examples=15)
@given(recipes, st.tuples(sizes, sizes), sizes, st.sampled_from([0.01, 0.3, 1]), threads)
def test_sparse_inputs(recipe, shape, units, density, threads):
    X = sparse.random_array(shape, density=density, format="csr", rng=0)
    recipe = replace(recipe, layers=[fn.Dense(units, "relu"), fn.Dense(3, "softmax")])
    assert_fences_change_nothing(recipe, X, np.arange(shape[0]) % 3, threads)


@settings(seeded, max_examples=10)
@given(recipes, sizes, st.sampled_from([1, 3, 8, 17]), st.sampled_from([0, 1, 6]), threads)
def test_embeddings(recipe, rows, size, bins, threads):
    X = np.random.default_rng(0).choice([-9, -1, 0, 0.3, 2, 3, 50], (rows, 3))
    layers = [fn.Embedding(size, bins, categories=(3, 0, 3)), fn.Dense(3, "softmax")]
    assert_fences_change_nothing(replace(recipe, layers=layers), X, np.arange(rows) % 3, threads)


small = st.integers(1, 3)
convolutions = st.builds(
    fn.Conv2D,
    filters=st.sampled_from([1, 3, 16, 17, 40]),
    size=small,
    activation=st.just("relu"),
    stride=small,
    padding=st.integers(0, 3),
)
image_layers = st.lists(convolutions | st.just(fn.MaxPool()) | st.just(fn.AvgPool()), max_size=3)
warps = st.sampled_from(
    [
        *([], [fn.Shift()], [fn.Affine(), fn.Elastic()]),
        *([fn.Shift(2**62)], [fn.Affine(shift=3e9)], [fn.Elastic(1e30, 1e-3)]),
    ]
)


@settings(seeded, max_examples=30)
@given(recipes, image_layers, warps, st.tuples(*[st.integers(1, 17)] * 3, small), threads)
def test_images(recipe, hidden, augment, shape, threads):
    layers = [*hidden, fn.Dense(3, "softmax")]
    recipe = replace(recipe, layers=layers, augment=augment, dtype="float32")
    X, y = samples.classes(shape[0], shape[1:])
    try:
        assert_fences_change_nothing(recipe, X, y, threads)
    except fn.InputError as error:
        assume("does not fit images" not in str(error))
        raise


@pytest.mark.parametrize("threads", [1, 3])
def test_winograds_convolutions(threads):
    hidden = [fn.Conv2D(filters, 3, "relu", padding=1) for filters in (33, 50, 47)]
    recipe = fn.Recipe([*hidden, fn.Output()], batch_size=9, epochs=1)
    assert_fences_change_nothing(recipe, *samples.classes(20, (11, 15, 2)), threads)


@pytest.mark.parametrize(
    ("part", "place", "value"),
    [
        ("indices", 3, 7),
        ("indices", 3, -1),
        ("indptr", 3, 10**6),
        ("indptr", 3, -5),
        ("indptr", -1, 999),
    ],
)
def test_a_corrupt_sparse_matrix_is_refused(part, place, value):
    X, y = samples.classes()
    X = sparse.csr_array(X)
    model = fn.train(fn.Recipe([fn.Output()], epochs=1), X, y)
    getattr(X, part)[place] = value
    with pytest.raises(fn.InputError):
        fn.train(model.recipe, X, y)
    with pytest.raises(fn.InputError):
        model.predict(X)


def test_the_fences_notice_a_stray_write():
    with pytest.raises(AssertionError), fenced_engine():
        vector = arrays.allocate((5,), np.float32)
        np.lib.stride_tricks.as_strided(vector, (6,))[5] = 0
