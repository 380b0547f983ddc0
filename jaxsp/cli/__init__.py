"""Argument parsing, table files and printing."""
