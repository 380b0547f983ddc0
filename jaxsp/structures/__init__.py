"""Structures other than the edit lattice, one to a file, on the same semirings.

A structure subclasses `Structure` and registers its algorithms with these functions of
`jaxsp.lattice`, as `chain.py` does. The public functions then accept it.

- inference.py: `check_structure`, `total_of`, `marginals_of` and `sum_of`
- paths.py: `best_path`, `best_paths`, `random_path` and `score_of`
- expectations.py: `mean_score`
- restrictions.py: `constrained`

`check_structure` returns the form that the others take, apart from `constrained`. That form has a
``lengths_fit()`` method, and its floating-point leaves are exactly its log-weights.
"""
