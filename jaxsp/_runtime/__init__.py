"""CPUs, forks, switches, budgets and progress bars."""
