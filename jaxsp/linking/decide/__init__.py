"""From probabilities and labels to links and clusters."""
