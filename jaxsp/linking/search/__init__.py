"""Candidate pairs, from an inverted index."""
