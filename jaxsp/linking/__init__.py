"""Whole tables: candidates, scores over several columns, decisions and review."""
