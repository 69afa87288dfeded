"""The history: every series of the default branch, with one point for each commit."""
