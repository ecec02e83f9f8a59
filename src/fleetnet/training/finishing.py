"""What a model learns once its networks are trained."""

from collections.abc import Callable

from fleetnet.data.dataset import Dataset
from fleetnet.model.model import Model
from fleetnet.training.out_of_fold import OutOfFold


def finished(
    model: Model, data: Dataset, out_of_fold: Callable[[], OutOfFold | None], threads: int
) -> Model:
    """`data` is the training rows. `out_of_fold` is a function, as it takes a pass over them."""
    return model
