"""The default model as a library with a plain C interface, built when jaxsp is installed."""
