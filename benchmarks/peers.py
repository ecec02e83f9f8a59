"""The same training in each library. All start from the same weights and shuffle every epoch.

Each trainer has `epoch()`, which also works out the running loss, and `outputs(X)`.
"""

import queue
import threading
from functools import partial

import numpy as np

import fleetnet as fn
from fleetnet.model.prediction import Predictor


class Fleetnet:
    """One call of `train`, held between epochs by a callback."""

    def __init__(self, case, weights, X, y, cores):
        self.case, self.X, self.y = case, X, y
        self.orders, self.ended = queue.SimpleQueue(), queue.SimpleQueue()
        train = partial(fn.train, case.recipe(epochs=10**6), X, y, threads=cores)
        options = {"weights": weights, "callbacks": [self._wait]}
        self.thread = threading.Thread(target=train, kwargs=options, daemon=True)

    def _wait(self, run):
        self.ended.put(run)
        if not self.orders.get():
            raise SystemExit  # ends this thread

    def epoch(self):
        if self.thread.is_alive():
            self.orders.put(True)
        else:
            self.thread.start()
        self.run = self.ended.get()

    def outputs(self, X):
        objective, network = self.run.method.objective, self.run.network
        return Predictor([network], objective.inputs)(objective.inputs.matrix(X))

    def close(self):
        self.orders.put(False)


class ScikitLearn:
    def __init__(self, case, weights, X, y, cores):
        from sklearn import config_context
        from sklearn.neural_network import MLPClassifier, MLPRegressor

        if case.convolutional or case.dropout:
            raise NotImplementedError
        rule = {"solver": "sgd", "momentum": 0, "learning_rate_init": case.sgd_rate}
        self.model = (MLPClassifier if case.classes else MLPRegressor)(
            hidden_layer_sizes=case.hidden,
            activation=case.activation.replace("sigmoid", "logistic"),
            batch_size=case.batch_size,
            alpha=0,
            random_state=np.random.RandomState(0),
            **(rule if case.sgd_rate else {}),
        )
        classes = {"classes": range(case.classes)} if case.classes else {}
        self.model.partial_fit(X[: case.batch_size], y[: case.batch_size], **classes)
        for layer, (W, b) in enumerate(weights):
            self.model.coefs_[layer][:], self.model.intercepts_[layer][:] = W, b
        del self.model._optimizer
        self.epoch = config_context(assume_finite=True)(partial(self.model.partial_fit, X, y))
        self.outputs = self.model.predict_proba if case.classes else self.model.predict


class PyTorch:
    """Eager, with fused optimisers and channels last."""

    def __init__(self, case, weights, X, y, cores):
        import torch
        from torch import nn

        torch.set_num_threads(cores)
        torch.set_flush_denormal(True)
        self.torch, self.case = torch, case
        layers = []
        for index, (W, b) in enumerate(weights):
            if W.ndim == 4:
                layer = nn.Conv2d(*W.shape[2:], len(W), padding=2 * (index == 0))
                W, after = W.transpose(3, 2, 0, 1), [nn.ReLU(True), nn.MaxPool2d(2)]
            else:
                if index and weights[index - 1][0].ndim == 4:
                    W = W.reshape(25, 16, -1).swapaxes(0, 1).reshape(W.shape)
                    layers.append(nn.Flatten())
                layer, W = nn.Linear(*W.shape), W.T
                after = [nn.ReLU(True) if case.activation == "relu" else nn.Sigmoid()]
                after += [nn.Dropout(case.dropout)] if case.dropout else []
            layer.weight.data, layer.bias.data = torch.tensor(W.copy()), torch.tensor(b)
            layers += [layer, *(after if index < len(weights) - 1 else [])]
        self.net = nn.Sequential(*layers).to(memory_format=torch.channels_last)
        rule = partial(torch.optim.SGD, lr=case.sgd_rate) if case.sgd_rate else torch.optim.Adam
        self.optimizer = rule(self.net.parameters(), fused=True)
        self.X, self.y = self._tensor(X), torch.from_numpy(y)

    def _tensor(self, X):
        return self.torch.from_numpy(X[:, None] if self.case.convolutional else X)

    def loss(self, X, y):
        if self.case.classes:
            return self.torch.nn.functional.cross_entropy(self.net(X), y)
        return 0.5 * self.torch.nn.functional.mse_loss(self.net(X)[:, 0], y)

    def epoch(self):
        self.net.train()
        total = 0
        for rows in self.torch.randperm(len(self.X)).split(self.case.batch_size):
            self.optimizer.zero_grad()
            loss = self.loss(self.X.index_select(0, rows), self.y.index_select(0, rows))
            loss.backward()
            self.optimizer.step()
            total += loss.item()

    def outputs(self, X):
        return self.net.eval()(self._tensor(X)).detach().numpy()


class TorchCompile(PyTorch):
    def __init__(self, case, weights, X, y, cores):
        super().__init__(case, weights, X, y, cores)
        self.torch.compiler.reset()
        self.loss = self.torch.compile(self.loss, dynamic=False)


class Jax:
    """The whole epoch is one compiled `lax.scan`, except with convolutions, which it slows."""

    def __init__(self, case, weights, X, y, cores):
        import jax

        jax.config.update("jax_enable_x64", case.dtype == "float64")
        self.jax, self.case, self.random = jax, case, np.random.default_rng(0)
        self.X, self.y = jax.device_put((X, y))
        moments = [] if case.sgd_rate else [jax.tree.map(np.zeros_like, weights) for _ in "mv"]
        self.state = jax.device_put((weights, moments, np.int32(0)))
        self._scan = jax.jit(self._scan, donate_argnums=0)

    def _forward(self, weights, x, key=None):
        jax, case = self.jax, self.case
        x = x[..., None] if case.convolutional else x
        for index, (W, b) in enumerate(weights[:-1]):
            if W.ndim == 4:
                padding, layout = "VALID" if index else "SAME", ("NHWC", "HWIO", "NHWC")
                x = jax.lax.conv_general_dilated(x, W, (1, 1), padding, dimension_numbers=layout)
                count, height, width, filters = x.shape
                x = jax.nn.relu(x + b).reshape(count, height // 2, 2, width // 2, 2, filters)
                x = x.max(axis=(2, 4))
                continue
            x = getattr(jax.nn, case.activation)(x.reshape(len(x), -1) @ W + b)
            if case.dropout and key is not None:
                kept = jax.random.bernoulli(
                    jax.random.fold_in(key, index), 1 - case.dropout, x.shape
                )
                x = x * kept / (1 - case.dropout)
        return x @ weights[-1][0] + weights[-1][1]

    def _loss(self, weights, x, y, step):
        jax = self.jax
        z = self._forward(
            weights, x, jax.random.key(step, impl="rbg") if self.case.dropout else None
        )
        if not self.case.classes:
            return 0.5 * ((z[:, 0] - y) ** 2).mean()
        return -(jax.nn.log_softmax(z) * jax.nn.one_hot(y, z.shape[1], dtype=z.dtype)).sum(1).mean()

    def _scan(self, state, X, y, batches):
        jax, each = self.jax, self.jax.tree.map

        def step(state, rows):
            weights, moments, t = state
            loss, slopes = jax.value_and_grad(self._loss)(weights, X[rows], y[rows], t)
            if self.case.sgd_rate:
                weights = each(lambda w, g: w - self.case.sgd_rate * g, weights, slopes)
                return (weights, moments, t + 1), loss
            means = each(lambda m, g: 0.9 * m + 0.1 * g, moments[0], slopes)
            squares = each(lambda v, g: 0.999 * v + 0.001 * g * g, moments[1], slopes)
            count = (t + 1).astype(X.dtype)
            rate, scale = 0.001 / (1 - 0.9**count), (1 - 0.999**count) ** -0.5
            weights = each(
                lambda w, m, v: w - rate * m / (jax.numpy.sqrt(v) * scale + 1e-8),
                weights,
                means,
                squares,
            )
            return (weights, [means, squares], t + 1), loss

        return jax.lax.scan(step, state, batches) if batches.ndim == 2 else step(state, batches)

    def epoch(self):
        order = self.random.permutation(len(self.X)).astype(np.int32)
        batches = order.reshape(-1, self.case.batch_size)
        for rows in batches if self.case.convolutional else [batches]:
            self.state, losses = self._scan(self.state, self.X, self.y, rows)
        np.asarray(losses).mean()

    def outputs(self, X):
        return np.asarray(self.jax.jit(self._forward)(self.state[0], X))


TRAINERS = {
    "fleetnet": Fleetnet,
    "JAX": Jax,
    "PyTorch": PyTorch,
    "torch.compile": TorchCompile,
    "scikit-learn": ScikitLearn,
}
