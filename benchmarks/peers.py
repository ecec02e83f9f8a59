"""The same training in each library. All start from the same weights and shuffle every epoch.

Each trainer has `epoch()`, which also works out the running loss, and `outputs(X)`.
"""

import queue
import threading
from dataclasses import replace
from functools import partial
from itertools import count

import numpy as np

import fleetnet as fn
from fleetnet.model.prediction import Predictor


class Fleetnet:
    """One call of `train`, held between epochs by a callback."""

    def __init__(self, case, weights, X, y, cores, precision="full"):
        self.case, self.X, self.y = case, X, y
        self.orders, self.ended = queue.SimpleQueue(), queue.SimpleQueue()
        recipe = case.recipe(epochs=10**6, precision=precision)
        train = partial(fn.train, recipe, X, y, threads=cores)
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

        if case.front or case.dropout:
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


def _up_to_logits(case):
    *hidden, last = case.recipe().layers
    return [*hidden, replace(last, activation="linear")]


def _by_layer(weights):
    """The arrays of every layer that has some, in order, and each filter as one of two axes."""
    return (x[None] if x.ndim == 3 else x for group in weights for x in group)


class PyTorch:
    """Eager, with fused optimisers and channels last. Signals are images of one row."""

    def __init__(self, case, weights, X, y, cores):
        import torch

        torch.set_num_threads(cores)
        torch.set_flush_denormal(True)
        self.torch, self.case, self.parameters, self.training = torch, case, [], True
        self.net = self._chain(_up_to_logits(case), _by_layer(weights))
        rule = partial(torch.optim.SGD, lr=case.sgd_rate) if case.sgd_rate else torch.optim.Adam
        self.optimizer = rule(self.parameters, fused=True)
        self.X, self.y = self._tensor(X), torch.from_numpy(y)

    def _chain(self, layers, arrays):
        steps = []
        for layer in layers:
            steps.append(self._layer(layer, arrays))
            if (name := getattr(layer, "activation", "linear")) != "linear":
                steps.append(getattr(self.torch, f"{name}_"))

        def chain(x):
            for step in steps:
                x = step(x)
            return x

        return chain

    def _layer(self, layer, arrays):
        torch, F = self.torch, self.torch.nn.functional
        match layer:
            case fn.Residual():
                branch = self._chain(layer.layers, arrays)
                return lambda x: branch(x) + x
            case fn.MaxPool():
                return partial(F.max_pool2d, kernel_size=layer.size)
            case fn.Dropout():
                return lambda x: F.dropout(x, layer.rate, self.training)
        W, b = torch.tensor(next(arrays)), torch.tensor(next(arrays))
        if W.ndim == 4:
            W = W.permute(3, 2, 0, 1).clone(memory_format=torch.channels_last)
        elif W.ndim == 2:
            W = W.T.contiguous()
        self.parameters += [W.requires_grad_(), b.requires_grad_()]
        match layer:
            case fn.LayerNorm():
                return lambda x: F.layer_norm(x, W.shape, W, b)
            case fn.BatchNorm():
                running = torch.tensor(next(arrays)), torch.tensor(next(arrays))
                return lambda x: F.batch_norm(x, *running, W, b, self.training)
            case fn.Dense():
                return lambda x: F.linear(x if x.ndim == 2 else x.movedim(1, -1).flatten(1), W, b)
        padding = [before for before, _ in layer.margins]
        return lambda x: F.conv2d(x, W, b, layer.stride, padding)

    def _tensor(self, X):
        if not self.case.convolutional:
            return self.torch.from_numpy(X)
        images = X.reshape(len(X), *self.case.front[0].image_shape(X.shape[1:]))
        return self.torch.from_numpy(images).movedim(-1, 1)

    def loss(self, X, y):
        if self.case.classes:
            return self.torch.nn.functional.cross_entropy(self.net(X), y)
        return 0.5 * self.torch.nn.functional.mse_loss(self.net(X)[:, 0], y)

    def epoch(self):
        self.training = True
        total = 0
        for rows in self.torch.randperm(len(self.X)).split(self.case.batch_size):
            self.optimizer.zero_grad()
            loss = self.loss(self.X.index_select(0, rows), self.y.index_select(0, rows))
            loss.backward()
            self.optimizer.step()
            total += loss.item()

    def outputs(self, X):
        self.training = False
        return self.net(self._tensor(X)).detach().numpy()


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
        is_trained = [tensor.declared.is_trained for tensor in case.network().tensors]
        arrays = list(zip(_by_layer(weights), is_trained, strict=True))
        weights, running = ([x for x, kind in arrays if kind is own] for own in (True, False))
        moments = [] if case.sgd_rate else [jax.tree.map(np.zeros_like, weights) for _ in "mv"]
        self.state = jax.device_put((weights, running, moments, np.int32(0)))
        self._scan = jax.jit(self._scan, donate_argnums=0)

    def _forward(self, weights, running, x, step=None):
        """The logits, and the new running statistics. `step` is None in prediction."""
        jax, weights, running, updated, draws = self.jax, iter(weights), iter(running), [], count()

        def normalized(x, mean, variance):
            return (x - mean) * jax.lax.rsqrt(variance + 1e-5) * next(weights) + next(weights)

        def apply(layer, x):
            match layer:
                case fn.Dense():
                    return x.reshape(len(x), -1) @ next(weights) + next(weights)
                case fn.Residual():
                    return chain(layer.layers, x) + x
                case fn.LayerNorm():
                    return normalized(x, x.mean(-1, keepdims=True), x.var(-1, keepdims=True))
                case fn.BatchNorm() if step is None:
                    return normalized(x, next(running), next(running))
                case fn.BatchNorm():
                    mean, variance = x.mean(0), x.var(0)
                    for new in (mean, variance * len(x) / (len(x) - 1)):
                        updated.append(0.9 * next(running) + 0.1 * new)
                    return normalized(x, mean, variance)
                case fn.Dropout() if step is None:
                    return x
                case fn.Dropout():
                    key = jax.random.fold_in(jax.random.key(step, impl="rbg"), next(draws))
                    return x * jax.random.bernoulli(key, 1 - layer.rate, x.shape) / (1 - layer.rate)
                case fn.MaxPool():
                    rows, height, width, filters = x.shape
                    return x.reshape(rows, height // 2, 2, width // 2, 2, filters).max(axis=(2, 4))
            strides, layout = [layer.stride] * 2, ("NHWC", "HWIO", "NHWC")
            return jax.lax.conv_general_dilated(
                x, next(weights), strides, layer.margins, dimension_numbers=layout
            ) + next(weights)

        def chain(layers, x):
            for layer in layers:
                x = apply(layer, x)
                if (name := getattr(layer, "activation", "linear")) != "linear":
                    x = getattr(jax.nn, name)(x)
            return x

        if self.case.convolutional:
            x = x.reshape(len(x), *self.case.front[0].image_shape(x.shape[1:]))
        return chain(_up_to_logits(self.case), x), updated

    def _loss(self, weights, running, x, y, step):
        nn, (z, running) = self.jax.nn, self._forward(weights, running, x, step)
        if not self.case.classes:
            return 0.5 * ((z[:, 0] - y) ** 2).mean(), running
        return -(nn.log_softmax(z) * nn.one_hot(y, z.shape[1], dtype=z.dtype)).sum(
            1
        ).mean(), running

    def _scan(self, state, X, y, batches):
        jax, each = self.jax, self.jax.tree.map

        def step(state, rows):
            weights, running, moments, t = state
            both = jax.value_and_grad(self._loss, has_aux=True)
            (loss, running), slopes = both(weights, running, X[rows], y[rows], t)
            if self.case.sgd_rate:
                weights = each(lambda w, g: w - self.case.sgd_rate * g, weights, slopes)
                return (weights, running, moments, t + 1), loss
            means = each(lambda m, g: 0.9 * m + 0.1 * g, moments[0], slopes)
            squares = each(lambda v, g: 0.999 * v + 0.001 * g * g, moments[1], slopes)
            taken = (t + 1).astype(X.dtype)
            rate, scale = 0.001 / (1 - 0.9**taken), (1 - 0.999**taken) ** -0.5
            weights = each(
                lambda w, m, v: w - rate * m / (jax.numpy.sqrt(v) * scale + 1e-8),
                weights,
                means,
                squares,
            )
            return (weights, running, [means, squares], t + 1), loss

        return jax.lax.scan(step, state, batches) if batches.ndim == 2 else step(state, batches)

    def epoch(self):
        order = self.random.permutation(len(self.X)).astype(np.int32)
        batches = order.reshape(-1, self.case.batch_size)
        for rows in batches if self.case.convolutional else [batches]:
            self.state, losses = self._scan(self.state, self.X, self.y, rows)
        np.asarray(losses).mean()

    def outputs(self, X):
        return np.asarray(self.jax.jit(self._forward)(*self.state[:2], X)[0])


TRAINERS = {
    "fleetnet": Fleetnet,
    "int16": partial(Fleetnet, precision="int16"),
    "JAX": Jax,
    "PyTorch": PyTorch,
    "torch.compile": TorchCompile,
    "scikit-learn": ScikitLearn,
}
