"""A saved table that can be searched and changed."""
