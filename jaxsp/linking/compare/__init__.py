"""Each column's evidence for pairs of records."""
