"""What the history shows: changes, drift, and how well the rules would have done on it."""
