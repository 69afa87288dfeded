"""Regressions on the default branch, from found to closed."""
