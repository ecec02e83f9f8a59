"""Times `predict_proba` on one row and on 100,000, against peers that hold the same weights.

onnxruntime is timed with one thread and with all, and keeps its better time.
"""

import argparse
import tempfile
import warnings
from functools import partial
from pathlib import Path

import numpy as np
import onnxruntime
import torch
from sklearn import neural_network

import fleetnet as fn
from benchmarks.interleave import best_seconds, print_row

NETWORKS = [(32, 64, 64, 4), (784, 100, 10), (128, 256, 256, 256, 4)]
PEERS = "onnxruntime", "PyTorch", "NumPy"
ROWS = 100_000


def onnx_predictor(model, threads):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    with tempfile.TemporaryDirectory() as folder:
        fn.export_onnx(model, Path(folder, "model.onnx"))
        session = onnxruntime.InferenceSession(Path(folder, "model.onnx"), options)
    return lambda X: session.run(["probabilities"], {"X": X})[0]


def torch_predictor(model):
    *hidden, (W_out, b_out) = [tuple(map(torch.from_numpy, pair)) for pair in model.weights]

    @torch.inference_mode()
    def predict(X):
        x = torch.from_numpy(X)
        for W, b in hidden:
            x = torch.addmm(b, x, W).relu_()
        return torch.addmm(b_out, x, W_out).softmax(1).numpy()

    return predict


def numpy_predictor(model):
    weights = model.weights

    def predict(x):
        for index, (W, b) in enumerate(weights):
            x = (np.maximum(x, 0, out=x) if index else x) @ W
            x += b
        x = np.exp(x - x.max(axis=1, keepdims=True))
        return x / x.sum(axis=1, keepdims=True)

    return predict


def predictors(units, X):
    y = np.arange(1000) % units[-1]
    ours, theirs = (
        kind(units[1:-1], max_iter=1, random_state=0).fit(X[:1000], y)
        for kind in (fn.MLPClassifier, neural_network.MLPClassifier)
    )
    model = ours.model_
    return {
        "fleetnet": model.predict_proba,
        "onnxruntime": onnx_predictor(model, 0),
        "onnxruntime, one thread": onnx_predictor(model, 1),
        "PyTorch": torch_predictor(model),
        "NumPy": numpy_predictor(model),
        "estimator": ours.predict_proba,
        "scikit-learn": theirs.predict_proba,
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=4)
    rounds = parser.parse_args().rounds
    warnings.simplefilter("ignore")
    print("Microseconds for a call, on dense float32 rows.\n")
    columns = "fleetnet", *PEERS, "estimator", "scikit-learn"
    print_row("Network", "Rows", *columns, "Best peer / ours", "Estimators", heading=True)
    for units in NETWORKS:
        X = np.random.default_rng(0).standard_normal((ROWS, units[0]), np.float32)
        rivals = predictors(units, X)
        for rows, calls in ((X[:1], 500), (X, 1)):
            for predict in rivals.values():
                expected = rivals["NumPy"](rows[:5000])
                np.testing.assert_allclose(predict(rows[:5000]), expected, atol=0.01)
            seconds = best_seconds({k: partial(f, rows) for k, f in rivals.items()}, rounds, calls)
            seconds["onnxruntime"] = min(x for k, x in seconds.items() if k.startswith("onnx"))
            print_row(
                "-".join(map(str, units)),
                f"{len(rows):,}",
                *(f"{1e6 * seconds[name]:,.{int(calls > 1)}f}" for name in columns),
                f"{min(seconds[peer] for peer in PEERS) / seconds['fleetnet']:.2f}",
                f"{seconds['scikit-learn'] / seconds['estimator']:.1f}",
            )


if __name__ == "__main__":
    main()
