"""What each column is, and its values in one spelling."""
