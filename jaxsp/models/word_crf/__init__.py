"""The default matcher's model. Its weights can be read without importing JAX."""
