"""Models that turn parameters and a pair of strings into a lattice."""

import lazy_loader

# The public names, which __init__.pyi lists, are imported on first use. Linking can then read
# word_crf's weights without importing JAX.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
