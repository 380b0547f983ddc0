"""The loop that every learner runs, and L-BFGS for NumPy and JAX alike."""
