"""The child process that loads, checks and times a case."""
