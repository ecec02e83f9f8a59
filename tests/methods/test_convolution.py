from dataclasses import replace

import numpy as np
import pytest
import samples
from torch_twin import F, assert_matches_torch, torch

import fleetnet as fn


@pytest.mark.parametrize(
    ("shape", "layers"),
    [
        ((20,), [fn.Conv1D(4, 3, "tanh")]),
        ((9, 3), [fn.Conv1D(5, 1, "tanh"), fn.Conv1D(17, 9, "tanh")]),
        ((21, 2), [fn.Conv1D(3, 4, "tanh", padding="same"), fn.Conv1D(4, 5, "tanh", 2, 3)]),
        ((16, 3), [fn.Conv1D(3, 3, "tanh", padding=1), fn.Conv1D(2, 2, "tanh", stride=3)]),
        ((30, 40), [fn.Conv1D(48, 3, "tanh", padding=1), fn.Conv1D(32, 5, "tanh")]),
    ],
)
def test_steps_over_signals_equal_pytorchs(shape, layers):
    X, y = samples.classes(shape=shape)
    recipe = fn.Recipe([*layers, fn.Dense(3, "softmax")], optimizer=fn.SGD(0.05), dtype="float64")
    recipe = replace(recipe, batch_size="full", epochs=4, standardize=False)
    start = fn.train(recipe, X, y).weights
    model = fn.train(recipe, X, y, weights=start)

    *filters, head = ([torch.tensor(x, requires_grad=True) for x in pair] for pair in start)
    parameters = [x for pair in (*filters, head) for x in pair]
    rule = torch.optim.SGD(parameters, 0.05)
    for _ in range(4):
        x = torch.tensor(X).reshape(*X.shape[:2], -1).transpose(1, 2)
        for layer, (W, b) in zip(layers, filters, strict=True):
            x = F.conv1d(
                F.pad(x, layer.pads), W.permute(2, 1, 0).contiguous(), b, layer.stride
            ).tanh()
        rule.zero_grad()
        logits = x.transpose(1, 2).flatten(1) @ head[0] + head[1]
        F.cross_entropy(logits, torch.tensor(y)).backward()
        rule.step()
    expected = samples.flat([[x.detach().numpy() for x in parameters]])
    assert np.abs(expected - samples.flat(start)).max() > 1e-3
    np.testing.assert_allclose(samples.flat(model.weights), expected, rtol=0, atol=1e-9)


@pytest.mark.parametrize(
    ("shape", "message"), [((4, 4, 2), "Conv1D needs signals"), ((4, 2), "signals of 4 steps")]
)
def test_misuse_is_explained(shape, message):
    with pytest.raises(fn.InputError, match=message):
        fn.train(fn.Recipe([fn.Conv1D(2, 5), fn.Output()]), *samples.classes(shape=shape))


@pytest.mark.parametrize(("size", "shape"), [(3, (12, 15, 3)), (3, (6, 3, 3)), (5, (11, 8, 3))])
def test_wide_filters_over_images_equal_pytorchs(size, shape):
    """Wide enough that Winograd's transforms are used."""
    hidden = [fn.Conv2D(filters, size, "tanh", padding="same") for filters in (32, 41)]
    layers = [*hidden, fn.Dense(3, "softmax")]
    recipe = fn.Recipe(layers, optimizer=fn.SGD(0.02), batch_size=16, epochs=2)
    assert_matches_torch(recipe, *samples.classes(shape=shape))
