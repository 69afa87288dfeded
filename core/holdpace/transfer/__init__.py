"""Uploading in bulk: many runs at once, or the export of a whole project."""
