"""The cases that the experiments time."""
