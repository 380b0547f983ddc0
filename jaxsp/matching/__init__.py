"""The Matcher estimator, its explanations and its file."""
