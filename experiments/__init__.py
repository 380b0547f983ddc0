"""Each module with a ``main`` is one experiment. They use only jaxsp's public API."""
