"""Correctness gates speed: outputs against a reference, and the hunt for races."""
