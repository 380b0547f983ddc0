"""Each module here is one experiment: ``python -m experiments.NAME``. The packages support them."""
