"""Projects: the unit that owns runs and tokens."""
