"""Users' tables, ids and labels."""
