"""Operators: a `TorchOp`, the clocks that time it, and its check."""
