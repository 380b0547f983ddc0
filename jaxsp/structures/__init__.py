"""Structures other than the edit lattice, one to a file, on the same semirings.

A structure is a `Structure` that registers two functions, as `chain.py` does: `check_structure`,
which turns it into a `Chart`, and `constrained`. Both classes take `pytree_dataclass`. The chart
has one recurrence, from which `chart.py` derives every algorithm.
"""
