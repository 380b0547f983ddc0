"""Public and generated data sets, and the protocols that split them."""
