"""Importing many runs at once, and exporting a project so that it imports back whole."""
