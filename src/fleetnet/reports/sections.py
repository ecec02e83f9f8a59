"""The parts of a report that describe training and the trained model."""

from functools import partial
from math import prod

from fleetnet import plots
from fleetnet.engine import Array, Shape
from fleetnet.methods.convolution import Conv1D, Conv2D, Convolutional
from fleetnet.methods.layers import Activated, Dense, Layer
from fleetnet.methods.residual import flattened
from fleetnet.model.model import Model
from fleetnet.plots.curves import Measure
from fleetnet.plots.pictures import is_picture
from fleetnet.reports.members import members
from fleetnet.reports.page import Listing, Plot, Section, TableFigure
from fleetnet.studies.results import CrossValidation

_MOST_SQUARES = 64 * 64
_SQUARES_KEY = "A square's area is a weight's size; white is positive and black negative."


def about(model: Model, curves: Model | CrossValidation, whose: str = "") -> list[Section]:
    """Weights can be read over pictures, so they lead there. One of many networks says little."""

    def title(subject: str) -> str:
        return f"{whose} {subject}".strip().capitalize()

    fold = " in fold 1" * (isinstance(curves, CrossValidation) and model is curves.models[0])
    if len(model.members) > 1:
        return [members(title(f"model{fold}"), model)]
    story = [_training(title("training"), curves, model), _recipe(title("recipe"), model)]
    if takes_pictures(model):
        return [_weights(title(f"weights{fold}"), model), *story]
    return [*story, _weights(title(f"weights{fold}"), model)] if len(model.networks) == 1 else story


def _training(title: str, result: Model | CrossValidation, model: Model) -> Section:
    if not len(model.history):
        return Section(title, [])
    kept = "the best epoch's" if model.members[0].recipe.early_stopping else "the last epoch's"
    ending = (
        f"It stopped because {model.history.stop_reason}, and"
        if result is model and len(model.histories) == 1
        else "Each network"
    )
    captions: dict[Measure, str] = {
        "loss": f"{ending} kept {kept} weights.",
        "error": "Training figures are running means, taken with any dropout or augmentation on.",
    }
    return Section(
        title,
        [
            Plot(
                measure.title(), partial(plots.training_curves, result, measure), caption, height=3
            )
            for measure, caption in captions.items()
        ],
    )


def _weights(title: str, model: Model) -> Section:
    if not (weighted := model.networks[0].weighted_layers()):
        return Section(title, [])
    *hidden, (last, outgoing) = weighted
    parts = _over_images(model, *weighted[0], "hidden" if hidden else "output")
    if not parts and (dense := [W for layer, W in hidden if isinstance(layer, Dense)]):
        parts.append(_hinton("first hidden units", dense[0]))
    if isinstance(last, Dense):
        parts.append(_hinton("output units", outgoing, model.classes if last.units > 1 else None))
    return Section(f"{title}, of network 1" if len(model.networks) > 1 else title, parts)


def _over_images(model: Model, first: Layer, W: Array, role: str) -> list[Plot]:
    shape = model.inputs.shape
    over_pixels = isinstance(first, Dense) and takes_pictures(model) and len(W) == prod(shape)
    if not over_pixels and not isinstance(first, Conv2D):
        return []
    name, count, shown = f"{role} units" if over_pixels else "filters", W.shape[-1], 48
    some = f"The strongest {shown} of {count:,}. " if count > shown else ""
    key = "grey is zero" if shape[2:] == (3,) else "red is positive and blue negative"
    images = Plot(
        name.capitalize(),
        partial(plots.weight_images, model, count=shown),
        f"{some}Each has its own scale; {key}.",
        wide=True,
        height=4 if count > 16 else 1.4,
    )
    if over_pixels and prod(shape[:2]) > _MOST_SQUARES:
        return [images, _hinton(name, W)]
    title, draw = f"Hinton diagrams of the strongest {name}", partial(plots.hinton_images, model)
    return [images, Plot(title, draw, _SQUARES_KEY, wide=True, height=2.6 if over_pixels else 1.4)]


def _hinton(name: str, W: Array, units: Array | None = None) -> Plot:
    draw, height = partial(plots.hinton, W, units=units), min(3.6, 0.7 + 0.3 * W.shape[1])
    return Plot(f"Hinton diagram of the {name}", draw, _SQUARES_KEY, wide=True, height=height)


def _recipe(title: str, model: Model) -> Section:
    outline = model.networks[0].outline(_describe)
    rows = [[name, _by(shape), f"{count:,}"] for name, shape, count in outline]
    layers = TableFigure("Layers", ["Layer", "Output", "Parameters"], rows)
    return Section(title, [layers, Listing("Settings", model.members[0].recipe.to_toml())])


def takes_pictures(model: Model) -> bool:
    takes_signals = any(isinstance(x, Conv1D) for x in flattened(model.members[0].recipe.layers))
    return model.encoder is None and not takes_signals and is_picture(model.inputs.shape)


def _describe(layer: Layer) -> str:
    if not isinstance(layer, Activated):
        return repr(layer)
    size = f" {_by(layer.window)}" if isinstance(layer, Convolutional) else ""
    return f"{type(layer).__name__}{size}, {layer.activation}{', frozen' * layer.frozen}"


def _by(shape: Shape) -> str:
    return " \N{MULTIPLICATION SIGN} ".join(map(str, shape))
