"""`Rain` as a transform of other libraries. Each library is imported only with its transform."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
