"""Archives, atomic writes and input checks."""
