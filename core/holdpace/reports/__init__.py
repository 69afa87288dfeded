"""Comparisons, alerts and trends as text. `layout` decides what a report says, and each format draws it."""
