"""CPUs, forks, switches, budgets, progress bars, and helpers for pytrees and shard_map."""
