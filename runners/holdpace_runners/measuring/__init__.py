"""Measuring: each sample in a fresh process, each case apart from the others."""
