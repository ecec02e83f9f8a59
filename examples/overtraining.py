"""Over-trains a network on 1,000 MNIST images, and shows what five remedies do about it."""

import argparse
from pathlib import Path

from matplotlib.figure import Figure

import fleetnet as fn
from fleetnet import plots

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--epochs", type=int, default=200)
parser.add_argument("--out", type=Path, default="overtraining.png")
options = parser.parse_args()

mnist = fn.datasets.load("mnist")
X, y = (part[:1000] for part in mnist.train)
valid = tuple(part[:2000] for part in mnist.valid)
recipe = fn.Recipe(
    layers=[fn.Dense(300, "relu"), fn.Dense(10, "softmax")],
    optimizer=fn.Adam(0.002),
    batch_size=50,
    epochs=options.epochs,
)
remedies = {
    "None": {},
    "Early stopping": {"stop": [fn.EarlyStopping(20)]},
    "L1": {"l1": [1e-5, 3e-5, 1e-4]},
    "L2": {"l2": [1e-4, 1e-3, 3e-3]},
    "Dropout": {"input_dropout": [0.2, 0.5], "dropout": [0.5]},
    "Augmentation": {"augment": [fn.Affine(), fn.Elastic()]},
}

figure = Figure(figsize=(14, 8), layout="constrained")
print(f"{'Remedy':<16}{'Training error':>16}{'Test error':>12}{'Test loss':>11}")
for (name, vary), ax in zip(remedies.items(), figure.subplots(2, 3).flat, strict=True):
    # Each remedy's strength is chosen on the validation rows.
    best = fn.sweep(recipe, vary, X, y, valid=valid, test=mnist.test, metric="log_loss").best
    error, loss = 1 - best.test.estimates["accuracy"].value, best.test.headline.value
    chosen = best.label if vary else ""
    print(
        f"{name:<16}{best.model.evaluate(X, y).error:>16.1%}{error:>12.1%}{loss:>11.3f}  {chosen}"
    )
    plots.training_curves(best.model, ax=ax).set(yscale="linear", ylim=(0, 1))
    ax.set_title(name, pad=28)
figure.savefig(options.out)
print(f"The curves are in {options.out}.")
