"""Structured prediction and learnable string edit distance in JAX."""

import lazy_loader

__version__ = "0.1.0"

# JAX and scikit-learn each take seconds to import, so the public names, which __init__.pyi lists,
# are imported on first use.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
