"""From each column's evidence to log-odds."""
