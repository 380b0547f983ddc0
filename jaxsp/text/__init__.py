"""Strings to arrays. NumPy only."""
