"""Fitting the model to tables and labels."""
