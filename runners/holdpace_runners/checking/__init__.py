"""The checks that a case must pass for its speed to count: outputs against a reference, and the race hunt."""
