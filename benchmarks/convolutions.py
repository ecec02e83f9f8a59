"""Times convolutional networks beside their peers: a training step, or prediction.

All start from the same weights, and must agree on the first epoch's loss or on the predictions.
"""

import argparse
import secrets
import warnings
from dataclasses import replace
from functools import partial
from statistics import geometric_mean

import numpy as np

import fleetnet as fn
from benchmarks.convnet_peers import Jax, PyTorch
from benchmarks.convnets import FIXED, STEPS, random_convnet
from benchmarks.interleave import best_seconds, print_row
from benchmarks.peers import Fleetnet
from fleetnet.threads import available_cores

PEERS = {"PyTorch": PyTorch, "JAX": Jax}
PREDICTED_ROWS = 960


def time_training(net, peers, rounds):
    """Milliseconds for a step."""
    given = net, net.weights(), *net.rows(), available_cores()
    ours, others = Fleetnet(*given), {name: PEERS[name](*given) for name in peers}
    ours.epoch()
    for peer in others.values():
        np.testing.assert_allclose(ours.run.history.train_loss[0], peer.epoch(), rtol=0.02)
    epochs = {"fleetnet": ours.epoch} | {name: peer.epoch for name, peer in others.items()}
    first = best_seconds(epochs, 1)
    # A peer that is far behind the other is not timed again.
    bar = 1.5 * min(first[name] for name in peers)
    close = {name: f for name, f in epochs.items() if first[name] < bar or name == "fleetnet"}
    later = best_seconds(close, rounds - 1)
    ours.close()
    return {name: 1e3 * min(x, later.get(name, x)) / STEPS for name, x in first.items()}


def time_prediction(net, rounds):
    """Milliseconds for `PREDICTED_ROWS` rows. onnxruntime gets batches, which it runs faster."""
    import onnxruntime
    from scipy.special import softmax

    weights, (X, y) = net.weights(), net.rows(PREDICTED_ROWS)
    still = replace(net.recipe(epochs=1), optimizer=fn.SGD(0))
    model = fn.train(still, X[:10], y[:10], weights=weights)
    model.networks[0].weights = weights  # undoes the change in the running statistics
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = available_cores()
    exported = PyTorch(net, weights, X, y, available_cores()).to_onnx()
    session, planes = (
        onnxruntime.InferenceSession(exported, options),
        X.transpose(0, 3, 1, 2).copy(),
    )

    def theirs(size):
        batches = np.split(planes, len(X) // size)
        return softmax(np.vstack([session.run(None, {"X": x})[0] for x in batches]), axis=1)

    np.testing.assert_allclose(model.predict_proba(X), theirs(32), atol=0.01)
    rivals = {"fleetnet": partial(model.predict_proba, X)}
    seconds = best_seconds(rivals | {size: partial(theirs, size) for size in (8, 32)}, rounds)
    return {"fleetnet": 1e3 * seconds.pop("fleetnet"), "onnxruntime": 1e3 * min(seconds.values())}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("task", nargs="?", default="training", choices=["training", "prediction"])
    parser.add_argument("--only", nargs="+", type=int, help="some networks' places, from 0")
    parser.add_argument("--peers", nargs="+", default=[*PEERS], choices=[*PEERS])
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--count", type=int, default=12, help="how many random networks")
    parser.add_argument("--seed", type=int, default=secrets.randbelow(10**6))
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    if options.task == "training":
        random = np.random.default_rng(options.seed)
        nets = FIXED + [random_convnet(random) for _ in range(options.count)]
        peers, measure = options.peers, partial(time_training, peers=options.peers)
        print(f"Milliseconds for a step. Random networks come from the seed {options.seed}.\n")
    else:
        nets, peers, measure = FIXED, ["onnxruntime"], time_prediction
        print(f"Milliseconds for {PREDICTED_ROWS} rows.\n")
    print_row("Network", "fleetnet", *peers, "Ratio", heading=True)
    ratios = []
    for net in [nets[place] for place in options.only] if options.only else nets:
        times = measure(net, rounds=options.rounds)
        ratios.append(min(times[peer] for peer in peers) / times["fleetnet"])
        cells = (f"{x:,.{int(x < 100)}f}" for x in times.values())
        print_row(net.name, *cells, f"{ratios[-1]:.2f}")
    print(f"\nGeometric mean {geometric_mean(ratios):.2f}x, least {min(ratios):.2f}x.")


if __name__ == "__main__":
    main()
