"""Training of the weights that jaxsp ships, and of the held-out weights that experiments test."""
