"""The suite: which cases to measure, and how."""
