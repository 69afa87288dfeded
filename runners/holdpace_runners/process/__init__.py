"""Supervising child processes: time limits, bounded output, wrappers, and no survivors."""
