"""The classic MNIST study: six learning rates, Hinton diagrams, and one to five hidden layers."""

import argparse
from pathlib import Path

import fleetnet as fn
from fleetnet import plots

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--rows", type=int, default=50_000, help="how many images to train on")
parser.add_argument("--epochs", type=int, default=30)
parser.add_argument("--out", type=Path, default="classic-study", help="a stopped run resumes here")
options = parser.parse_args()

mnist = fn.datasets.load("mnist")
X, y = (part[: options.rows] for part in mnist.train)
recipe = fn.Recipe(
    layers=[fn.Dense(100, "sigmoid"), fn.Dense(10, "softmax")],
    optimizer=fn.SGD(0.5),
    init=fn.Uniform(0.1),
    batch_size=100,
    epochs=options.epochs,
)


def study(name, vary):
    # The classic tables give every trial's test accuracy. Validation still picks the winner.
    held_out = {"valid": mnist.valid, "test": mnist.test}
    result = fn.sweep(recipe, vary, X, y, **held_out, test_all=True, out=options.out)
    print(f"\n{name:<36}{'Width':>6}{'Validation':>12}{'Test':>8}")
    for trial in result.trials:
        width, test = trial.recipe.layers[0].units, trial.test.headline.value
        print(f"{trial.label:<36}{width:>6}{trial.score:>12.1%}{test:>8.1%}")
    fn.write_report(result, options.out / f"{name.lower()}.html", train=(X, y), **held_out)
    return result


rates = study("Rates", {"optimizer.learning_rate": [0.5, 0.2, 0.1, 0.05, 0.01, 0.005]})
plots.hinton_images(rates.best.model).figure.savefig(options.out / "hidden-units.png")
plots.hinton(rates.best.model.weights[1][0]).figure.savefig(options.out / "output-units.png")
study("Depths", {"depth": [1, 2, 3, 4, 5], "parameters": [636_010]})
print(f"\nThe reports and the Hinton diagrams are in {options.out}.")
