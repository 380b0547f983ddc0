"""How one script or system respells another: a generative edit model, and its evidence."""
