"""The sweeps in plain JAX. They are the definition that every kernel is tested against."""
