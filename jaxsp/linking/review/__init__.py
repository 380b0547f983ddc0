"""Figures and a page about a result."""
