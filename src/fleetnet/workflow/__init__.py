"""From a source of data to a result and its folder. Python and the commands both call this."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach(__name__, ["presets"])
