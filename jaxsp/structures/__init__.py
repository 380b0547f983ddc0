"""Structures other than the edit lattice, on the same semirings."""
