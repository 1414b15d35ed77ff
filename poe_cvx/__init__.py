"""Learn similarity from human comparisons, with a proof of optimality."""

import lazy_loader

__version__ = "0.2.0"

# __init__.pyi declares the public API. Each name is imported on first use, so that the command starts without numpy.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
