"""Taking in runs: storing them, indexing them, and queueing the work that follows."""
