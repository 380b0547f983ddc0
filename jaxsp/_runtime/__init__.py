"""CPUs, forks, switches, budgets, progress bars and lazy imports."""
