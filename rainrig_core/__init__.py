"""RainRig: rainy datasets, made indoors. The public names, in `__all__`, load on first use."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
