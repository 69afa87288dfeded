"""Storing and finding runs."""
