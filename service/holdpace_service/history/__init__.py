"""The series of the default branch."""
