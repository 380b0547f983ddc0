"""Collects a batch, and hands it to the scan or to a compiled kernel."""
