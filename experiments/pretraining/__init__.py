"""Training of the weights that jaxsp ships."""
