"""From a recipe and arrays to a model: plans, the epoch loop, the model and its file."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach(__name__, ["presets"])
